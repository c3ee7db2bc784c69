"""From a caller's settings to the learners to back-test, and what to say of each."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from stream_bandit.errors import InputError, quote
from stream_bandit.evaluation.survey import Survey
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.declare import parse_pairs, refuse_unknown
from stream_bandit.settings.join import JoinSettings
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.times import format_duration

WAIT_SETTINGS = {"window", "grace"}
LEARNER_SETTINGS = {setting.name for setting in BanditSettings.declared()} | WAIT_SETTINGS


@dataclass(frozen=True)
class Backtest:
    settings: BanditSettings
    lag: float  # the age at which a row is learned

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """The learner of `run`, but a delay given without a window counts as given."""
        own = {name: value for name, value in keywords.items() if name in LEARNER_SETTINGS}
        as_run = PipelineSettings.of(**own)
        settings = as_run.bandit
        if "delay" in own and not own.keys() & WAIT_SETTINGS:
            settings = replace(settings, delay=own["delay"])
        return cls(settings, as_run.join.wait if as_run.frozen else settings.delay)

    def check(self, survey: Survey) -> None:
        if 0 < survey.timed_rows < survey.rows:
            raise InputError(
                f"{survey.rows - survey.timed_rows:,} of {survey.rows:,} rows have no time, "
                "so the back-test cannot order them; give --time none to take the log's order"
            )
        if (timed := self.settings.needs_times) and not survey.timed:
            raise InputError(f"the log has no time column for {timed}; name it with --time")

    def notes(self, survey: Survey, learned: int) -> list[str]:
        age = format_duration(self.lag)
        if not survey.timed:
            return [
                "Back-test: the log has no times, so each decision knew only the rows before it, "
                "and the delay set only the optimism."
            ]
        notes = [f"Back-test: each decision knew only the rows more than {age} older."]
        if math.isinf(self.settings.delay):
            notes.append("With delay inf the learner is fully pessimistic, and waits one window.")
        if not learned:
            notes.append(f"The learner learned nothing, since no row became {age} old in time.")
        return notes


def variants_of(compare: Iterable[str | Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Each set of changed settings under its name.

    >>> variants_of(["strategy=ucb,half-life=1d", {"floor": 0.1}]).keys()
    dict_keys(['strategy=ucb,half_life=1d', 'floor=0.1'])
    """
    variants = {}
    for given in [compare] if isinstance(compare, str | Mapping) else compare:
        try:
            pairs = parse_pairs(_dashless(given) if isinstance(given, str) else given)
            refuse_unknown(pairs, BanditSettings, JoinSettings)
            for name in pairs.keys() - LEARNER_SETTINGS:
                raise InputError(f"{name} has no effect on a joined log")
            Backtest.of(pairs)
        except InputError as error:
            raise InputError(f"compare {quote(given)}: {error}") from None
        variants[",".join(f"{name}={value}" for name, value in pairs.items())] = pairs
    return variants


def _dashless(text: str) -> str:
    return re.sub(r"[\w-]+=", lambda key: key[0].replace("-", "_"), text)
