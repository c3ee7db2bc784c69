"""The settings of an evaluation."""

from dataclasses import dataclass

from stream_bandit.settings.declare import SWITCH, Group, number, setting

DEFAULT_CAP = 30


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings(Group):
    cap: float = setting(
        number("a number above 0", lambda value: value > 0),
        DEFAULT_CAP,
        "The largest weight in capped IPS and NCIS.",
    )
    held_out: bool = setting(
        SWITCH,
        False,
        "You know that no row of the log was given to the policy's learn or learn_many.",
    )
