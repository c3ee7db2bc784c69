"""A caller's actions, rewards, weights, times and candidates, checked and put in columns."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError, quote
from stream_bandit.features.context import MAX_MAGNITUDE, check_number
from stream_bandit.ids import MAX_ID_LENGTH, Id, check_id
from stream_bandit.model.layout import Floats
from stream_bandit.times import parse_time

_ONE_KIND = {str}, {int}
_IMPRESSION_FIELDS = frozenset(
    (
        "id",
        "propensity",
        "candidates",
        "policy",
        "action_features",
        "page",
        "shelf",
        "row",
        "position",
    )
)


def check_weight(value: object, what: str = "weight") -> float:
    if (weight := check_number(value, what)) < 0:
        raise InputError(f"{what} is {weight:g}, expected zero or more")
    return weight


def check_reward(value: object) -> float:
    return check_number(value, "reward")


def check_time(value: object) -> float:
    if isinstance(value, np.datetime64):
        value = (value - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    try:
        return parse_time(value)
    except InputError as error:
        raise InputError(f"time {error}") from None


def check_keyword(name: str) -> None:
    if name not in _IMPRESSION_FIELDS:
        raise InputError(f"{quote(name)} is not a keyword of learn")


def check_propensity(value: object) -> float:
    if not 0 < (propensity := check_number(value, "propensity")) <= 1:
        raise InputError(f"propensity is {quote(value)}, expected above 0 and at most 1")
    return propensity


def are_plain(candidates: Any) -> bool:
    """Whether they are valid and distinct as they stand. This is much quicker than each check."""
    kinds = set(map(type, candidates))
    if kinds not in _ONE_KIND or len(ids := set(candidates)) < len(candidates):
        return False
    if int in kinds:
        return bool(min(candidates) > -(2**64) and max(candidates) < 2**64)
    return "" not in ids and max(map(len, candidates)) <= MAX_ID_LENGTH


def check_candidates(candidates: Any) -> list[Id]:
    """The distinct candidates, in order. A mapping stands for its keys."""
    if type(candidates) in (list, tuple, dict) and are_plain(candidates):
        return list(candidates)
    if isinstance(candidates, str | bytes) or not isinstance(candidates, Iterable):
        raise InputError(f"candidates is {quote(candidates)}, expected a list of ids")
    first_given: dict[str, Id] = {}
    for candidate in candidates:
        action = check_id(candidate, "a candidate")
        first_given.setdefault(str(action), action)
    if not first_given:
        raise InputError("candidates is empty, so there is nothing to choose from")
    return list(first_given.values())


def check_values(values: object, candidates: list[Id]) -> Floats:
    if not isinstance(values, Mapping):
        raise InputError(f"values is {quote(values)}, expected a mapping from action to number")
    value_of = {str(action): value for action, value in values.items()}
    worth = np.empty(len(candidates))
    for place, action in enumerate(candidates):
        if str(action) not in value_of:
            raise InputError(f"values has no number for the candidate {quote(action)}")
        value = value_of[str(action)]
        usual = type(value) is float and 0 <= value <= MAX_MAGNITUDE
        worth[place] = value if usual else check_weight(value, f"the value of {quote(action)}")
    return worth


def out_of_range_rows(rewards: Floats, weights: Floats) -> dict[int, str]:
    valid = (np.abs(rewards) <= MAX_MAGNITUDE) & (weights >= 0) & (weights <= MAX_MAGNITUDE)
    reasons = {}
    for row in np.flatnonzero(~valid).tolist():
        try:
            check_reward(rewards[row])
            check_weight(weights[row])
        except InputError as error:
            reasons[row] = str(error)
    return reasons


def refuse_rows(reasons: Mapping[int, str]) -> None:
    if reasons:
        others = f" (and {len(reasons) - 1:,} more rows)" if len(reasons) > 1 else ""
        raise InputError(f"row {min(reasons)}: {reasons[min(reasons)]}{others}")


def one_each(values: Any, rows: int, what: str) -> list[Any] | NDArray[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{what} is {quote(values)}, expected one for each context")
    column = np.asarray(values) if hasattr(values, "__array__") else list(values)
    if isinstance(column, np.ndarray) and column.ndim != 1:
        raise InputError(f"{what} is an array of shape {column.shape}, expected one dimension")
    if len(column) != rows:
        raise InputError(f"there are {len(column):,} {what} for {rows:,} contexts")
    return column


def check_each(column: Iterable[Any], check: Callable[[Any], Any]) -> list[Any]:
    checked: list[Any] = []
    try:
        checked.extend(map(check, column))
    except InputError as error:
        refuse_rows({len(checked): str(error)})
    return checked
