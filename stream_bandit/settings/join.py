"""The settings of the join."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from stream_bandit.settings.declare import Group, choice, duration, number, setting

COMBINE_RULES = ("max", "sum", "first", "last")


@dataclass(frozen=True, kw_only=True)
class JoinSettings(Group):
    window: float = setting(
        duration(zero=False),
        "10m",
        "A reward counts if it comes at most this long after its impression, the end included.",
    )
    grace: float = setting(
        duration(),
        "30s",
        "Allowance for clock skew and disorder. A reward may precede its impression by this much.",
    )
    combine: str = setting(
        choice(*COMBINE_RULES),
        "max",
        "What several rewards for one impression come to. "
        "Where event_types has a field or a negative number, the default is sum.",
    )
    default_reward: float = setting(
        number(), 0, "The reward of an impression whose window closed with none."
    )
    credit: str = setting(
        choice("last", "first"),
        "last",
        "With join_on, which of the impressions in a reward's window gets it.",
    )
    attributes: ClassVar[bool] = False

    @classmethod
    def pick(cls, keywords: Mapping[str, Any]) -> JoinSettings:
        own = super().pick(keywords)
        return AttributionSettings(**vars(own)) if keywords.get("join_on") else own

    @property
    def wait(self) -> float:
        """The least age at which an impression's reward is final."""
        return self.window + self.grace

    def meaning(self) -> dict[str, Any]:
        """The settings that say what a reward is."""
        names = ("window", "combine", "default_reward", "credit")
        return {name: getattr(self, name) for name in names}


class AttributionSettings(JoinSettings):
    """Of a join on the fields that `join_on` names."""

    attributes = True
