"""The settings of `run`, and all that a pipeline needs gathered in one value."""

import math
import os
from dataclasses import dataclass, replace
from typing import Any, Self

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.declare import (
    SWITCH,
    Group,
    Kind,
    choice,
    duration,
    integer,
    number,
    refuse_unknown,
    setting,
)
from stream_bandit.settings.fields import ROLES, FieldSettings
from stream_bandit.settings.join import JoinSettings
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit.settings.topics import TopicSettings
from stream_bandit.times import parse_duration

_HORIZON_IN_WINDOWS = 100


def path_of(metavar: str, what: str) -> Kind:
    def parse(value: Any) -> str:
        if not isinstance(value, str | os.PathLike) or not value:
            raise InputError(f"is {quote(value)}, expected the path of {what}")
        return str(os.fspath(value))

    return Kind(metavar, parse)


@dataclass(frozen=True, kw_only=True)
class RunSettings(Group):
    stage: str = setting(
        choice("both", "decoder", "learner"), "both", "Which stages this worker runs."
    )
    publish_every: float = setting(duration(), "500ms", "The shortest time between two snapshots.")
    publish_budget: float = setting(
        number("a number above zero", lambda value: value > 0),
        2,
        "Megabytes a second that snapshots may take; a large model is published less often.",
    )
    history: float = setting(
        duration(zero=False), "7d", "How long past versions are kept, to roll back to."
    )
    history_every: float = setting(
        duration(zero=False), "10m", "The time between kept versions. It is less after a start."
    )
    history_budget: float = setting(
        number("a number above zero", lambda value: value > 0),
        2000,
        "Megabytes that kept versions may take in all; a large model is kept less often.",
    )
    gate: bool = setting(
        SWITCH, False, "Hold back a version whose off-policy estimate is clearly worse."
    )
    gate_examples: int = setting(
        integer(100, 100_000), 1000, "The fewest new examples on which the gate judges a version."
    )
    log_every: float = setting(duration(zero=False), "10s", "The time between progress lines.")
    accept_loss: bool = setting(
        SWITCH, False, "Go on although Kafka deleted input records before they were read."
    )
    warm_start: str | None = setting(
        path_of("POLICY", "a policy file"),
        None,
        "A policy file to start from. Events that it has learned, or skipped, are left out.",
    )


PIPELINE_GROUPS = (
    BanditSettings,
    JoinSettings,
    FieldSettings,
    TopicSettings,
    RunSettings,
    SchemaSettings,
)


@dataclass(frozen=True)
class PipelineSettings:
    bandit: BanditSettings
    join: JoinSettings
    fields: FieldSettings
    topics: TopicSettings
    run: RunSettings
    schemas: SchemaSettings

    def __post_init__(self) -> None:
        if self.frozen and self.run.gate:
            raise InputError("gate needs later examples to judge on, so it needs a finite delay")

    @classmethod
    def of(cls, **keywords: Any) -> Self:
        """Sort keywords into their groups, and let the join's timing set the policy's."""
        refuse_unknown(keywords, *PIPELINE_GROUPS)
        fields, bandit = FieldSettings.pick(keywords), BanditSettings.pick(keywords)
        join = JoinSettings.pick({"combine": "sum", **keywords} if fields.adds_up else keywords)
        horizon = bandit.horizon or max(parse_duration("7d"), _HORIZON_IN_WINDOWS * join.window)
        return cls(
            replace(bandit, delay=max(bandit.delay, join.wait), horizon=horizon),
            join,
            fields,
            TopicSettings.pick(keywords),
            RunSettings.pick(keywords),
            SchemaSettings.pick(keywords),
        )

    @property
    def frozen(self) -> bool:
        """Whether the policy is to learn the history and no more."""
        return math.isinf(self.bandit.delay)

    @property
    def due_age(self) -> float:
        """The age at which an impression is learned."""
        return self.join.wait if self.frozen else self.bandit.delay

    def inputs(self) -> dict[str, Any]:
        """What is read, and how."""
        return {
            **{f"{kind}s_topic": self.topics.source(kind) for kind in ROLES},
            **self.fields.meaning(),
        }

    def meaning(self) -> dict[str, Any]:
        """The settings that give the learned sums their meaning."""
        return {
            **self.bandit.meaning(),
            **self.join.meaning(),
            **self.inputs(),
        }
