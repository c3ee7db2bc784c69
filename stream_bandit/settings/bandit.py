"""The settings of a bandit."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from stream_bandit.errors import InputError, quote
from stream_bandit.ids import Id, check_id
from stream_bandit.settings.declare import (
    SWITCH,
    Group,
    Kind,
    choice,
    duration,
    integer,
    number,
    setting,
)

DEFAULT_HORIZON = 7 * 86_400.0


def _parse_actions(value: Any) -> tuple[Id, ...]:
    if isinstance(value, str):
        value = [part.strip() for part in value.split(",") if part.strip()]
    if not isinstance(value, Iterable) or isinstance(value, bytes):
        raise InputError(f"is {quote(value)}, expected a list of ids")
    first_given: dict[str, Id] = {}
    for item in value:
        action = check_id(item, "has an id that")
        first_given.setdefault(str(action), action)
    return tuple(first_given.values())


def _parse_transform(value: Any) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"\w[\w.]*:\w+(@\w{1,64})?", value)):
        raise InputError(f"is {quote(value)}, expected MODULE:NAME, such as shop_features:step")
    return value


_POSITIVE = number("a number from 1e-30 to 1e30", lambda value: 1e-30 <= value <= 1e30)


@dataclass(frozen=True, kw_only=True)
class BanditSettings(Group):
    actions: tuple[Id, ...] = setting(
        Kind("ID,ID", _parse_actions, repeatable=True),
        (),
        "Actions known from the start. Others join when first learned or offered.",
    )
    model: str = setting(
        choice("ridge", "fm"),
        "ridge",
        "ridge has one model for each action; fm is a factorization machine shared by all.",
    )
    delay: float = setting(
        duration(infinite=True),
        0,
        "The age at which an example is learned. 0 is fully optimistic, inf fully pessimistic.",
    )
    horizon: float | None = setting(
        duration(zero=False, infinite=True),
        None,
        "How long what is learned stays useful: 7d, or 100 windows if that is longer.",
    )
    strategy: str = setting(
        choice("auto", "ucb", "thompson", "greedy", "lcb"),
        "auto",
        "How to choose. auto follows the delay, and the others ignore it.",
    )
    explore: str = setting(choice("ucb", "thompson"), "ucb", "How auto spends positive optimism.")
    alpha: float | None = setting(
        number("a number from 0 to 1e30", lambda value: 0 <= value <= 1e30),
        None,
        "The bound's size in standard deviations. Unless given it is 1.5 above the mean, "
        "0.5 below it, and 1 for Thompson sampling.",
    )
    noise: float | None = setting(
        _POSITIVE, None, "The reward's residual standard deviation. Estimated unless given."
    )
    ridge: float | None = setting(
        _POSITIVE, None, "Pin textbook ridge with this penalty. The prior is learned unless given."
    )
    intercept: bool = setting(SWITCH, True, "Add a constant feature.")
    floor: float = setting(
        number("a probability from 0 to 1", lambda value: 0 <= value <= 1),
        0.01,
        "Probability spread evenly over the candidates, so that every log can be evaluated.",
    )
    half_life: float | None = setting(
        duration(zero=False, infinite=True),
        None,
        "Halve the weight of an example each time that this much event time passes.",
    )
    action_ttl: float | None = setting(
        duration(zero=False, infinite=True),
        None,
        "Let go of an action that has not been offered or shown for this much event time.",
    )
    weighting: str | None = setting(
        choice("none", "ncis"),
        None,
        "ncis weights examples by capped, normalised inverse propensity. "
        "Unless given it is none for ridge and ncis for fm.",
    )
    weight_cap: float | None = setting(
        _POSITIVE,
        None,
        "The most that ncis lets 1 / (candidates × propensity) be. Unless given it is 10, "
        "and for fm also at most 1.5 times the median in an episode.",
    )
    loss: str = setting(
        choice("auto", "logistic", "squared"),
        "auto",
        "The loss of fm. auto is logistic while every reward is 0 or one other value.",
    )
    position_terms: bool = setting(
        SWITCH, True, "Let fm credit a slot's advantage to its position and row, not to its item."
    )
    hash_features: int | None = setting(
        integer(1, 2_000), None, "Hash all categories into this many features."
    )
    transform: str | None = setting(
        Kind("MODULE:NAME", _parse_transform),
        None,
        "A frozen feature step of your own for every context. "
        "Whatever reads the policy must name it too.",
    )
    seed: int | None = setting(integer(0), None, "Make the choices repeatable.")

    @property
    def time_to_live(self) -> float | None:
        """`action_ttl`, if it is finite, and no shorter than event time can tell."""
        ttl = self.action_ttl
        return None if ttl is None or ttl == float("inf") else max(ttl, 0.001)

    @property
    def needs_times(self) -> str | None:
        """The name of a setting that would do nothing for examples without times."""
        if self.meaning()["half_life"]:
            return "half_life"
        return "action_ttl" if self.time_to_live else None

    @property
    def needs_candidates(self) -> bool:
        """An offer keeps an action alive."""
        return self.time_to_live is not None

    @property
    def samples(self) -> bool:
        """Whether it explores by Thompson sampling."""
        return (self.explore if self.strategy == "auto" else self.strategy) == "thompson"

    @property
    def weighs_by_propensity(self) -> bool:
        return self.weighting == "ncis" or (self.weighting is None and self.model == "fm")

    def meaning(self) -> dict[str, Any]:
        """The settings that give the sums their meaning. They cannot change once data is in."""
        return {
            "model": self.model,
            "intercept": self.intercept,
            "half_life": None if self.half_life == float("inf") else self.half_life,
            "loss": self.loss if self.model == "fm" else None,
            "position_terms": self.position_terms if self.model == "fm" else None,
            "transform": self.transform and self.transform.partition("@")[0],
            "hash_features": self.hash_features,
            "weighting": "ncis" if self.weighs_by_propensity else "none",
            "weight_cap": self.weight_cap if self.weighs_by_propensity else None,
        }
