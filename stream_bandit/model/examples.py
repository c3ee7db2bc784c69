"""The arguments of `learn` and `learn_many`, checked, as the rows that a model learns."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stream_bandit.errors import InputError, quote
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.context import check_number
from stream_bandit.features.joined import Details, Joined
from stream_bandit.ids import Coded, IdColumn, check_id
from stream_bandit.model import arguments
from stream_bandit.model.columns import action_column, reward_column, time_column, weight_column


def _propensity(value: Any) -> float:
    arguments.check_impression_fields({"propensity": value})
    return float(value)


# By column of `Details`: the impression's field, and the check of one value.
_FIELDS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "propensities": ("propensity", _propensity),
    "positions": ("position", lambda value: check_number(value, "position")),
    "rows": ("row", lambda value: check_number(value, "row")),
    "shelves": ("shelf", lambda value: check_id(value, "shelf")),
    "pages": ("page", lambda value: check_id(value, "page")),
    "candidates": ("candidates", lambda value: tuple(arguments.check_candidates(value))),
}
_NUMERIC = ("propensities", "positions", "rows")


def one_example(
    context: Any, action: Any, reward: Any, weight: Any, time: Any, impression: Mapping[str, Any]
) -> Joined:
    arguments.check_impression_fields(impression)
    details: dict[str, Any] = {"weights": np.array([arguments.check_weight(weight)])}
    for name, (field, check) in _FIELDS.items():
        if (value := impression.get(field)) is not None:
            details[name] = (np.array if name in _NUMERIC else Coded.of)([check(value)])
    batch, reasons = ContextBatch.build([context])
    if (features := impression.get("action_features")) is None:
        features = offered_features(action, impression.get("candidates"))
    if not reasons and features is not None:
        details["action_features"], reasons = _features([features])
    if reasons:
        raise InputError(reasons[0])
    return Joined(
        batch,
        IdColumn.of([check_id(action, "action")]),
        np.array([arguments.check_reward(reward)]),
        None if time is None else np.array([arguments.check_time(time)]),
        Details(**details),
    )


def many_examples(
    contexts: Any, actions: Any, rewards: Any, weights: Any, times: Any, columns: Mapping[str, Any]
) -> Joined:
    batch, reasons = ContextBatch.build(contexts)
    arguments.refuse_rows(reasons)
    rows = len(batch)
    shown, given = action_column(actions, rows), dict(columns)
    if given.get("action_features") is None and isinstance(given.get("candidates"), list | tuple):
        pairs = zip(shown.codes.tolist(), given["candidates"], strict=False)
        offered = [offered_features(shown.values[code], offer) for code, offer in pairs]
        if len(offered) == rows and any(each is not None for each in offered):
            given["action_features"] = offered
    details = {name: _column(name, each, rows) for name, each in given.items() if each is not None}
    if weights is not None:
        details["weights"] = weight_column(weights, rows)
    return Joined(
        batch,
        shown,
        reward_column(rewards, rows),
        time_column(times, rows),
        Details(**details),
    )


def offered_features(action: Any, candidates: Any) -> Any:
    """The features that a mapping of candidates gives to one of them, or None."""
    if not isinstance(candidates, Mapping):
        return None
    if isinstance(action, str | int) and action in candidates:
        return candidates[action]
    text = str(action)
    return next((each for key, each in candidates.items() if str(key) == text), None)


def _features(features: Any) -> tuple[ContextBatch, dict[int, str]]:
    if isinstance(features, list | tuple):
        features = [{} if each is None else each for each in features]
    batch, reasons = ContextBatch.build(features)
    return batch, {row: f"action_features: {reason}" for row, reason in reasons.items()}


def _column(name: str, values: Any, rows: int) -> Any:
    """None stands for a row without the field, as does NaN among numbers."""
    if name == "action_features":
        batch, reasons = _features(values)
        arguments.refuse_rows(reasons)
        if len(batch) != rows:
            raise InputError(f"there are {len(batch):,} action_features for {rows:,} contexts")
        return batch
    if name not in _FIELDS:
        raise InputError(f"{quote(name)} is not a keyword of learn_many")
    if name == "candidates" and isinstance(values, np.ndarray):
        values = values.tolist()
    column, check = arguments.one_each(values, rows, name), _FIELDS[name][1]
    if name in _NUMERIC and isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        known = column[~np.isnan(column)]
        try:  # each check allows one range, so its ends speak for all
            if len(known):
                check(known.min()), check(known.max())
            return column.astype(np.float64)
        except InputError:
            pass
    checked = arguments.check_each(column, lambda each: None if _absent(each) else check(each))
    return np.array(checked, np.float64) if name in _NUMERIC else Coded.of(checked)


def _absent(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and bool(np.isnan(value)))
