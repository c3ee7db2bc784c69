"""A caller's actions, rewards, weights and times for many rows, checked."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stream_bandit.errors import InputError
from stream_bandit.features.context import MAX_MAGNITUDE
from stream_bandit.ids import IdColumn, check_id
from stream_bandit.model.arguments import (
    check_each,
    check_reward,
    check_time,
    check_weight,
    one_each,
)
from stream_bandit.model.layout import Floats
from stream_bandit.times import MILLISECONDS_FROM


def action_column(actions: Any, rows: int) -> IdColumn:
    column = one_each(actions, rows, "actions")
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "iu" and rows:
            # Without its sign a negative number is huge, so one pass finds it too.
            top = int(column.astype(np.int64, copy=False).view(np.uint64).max())
            if top < rows:
                return IdColumn(list(range(top + 1)), column.astype(np.int32))
        column = column.tolist()
    if set(map(type, column)) <= {int, str}:  # True and 1.0 would pass for 1 in a dictionary
        ids = IdColumn.of(column)
        try:
            return IdColumn([check_id(action, "action") for action in ids.values], ids.codes)
        except InputError:
            pass
    return IdColumn.of(check_each(column, lambda action: check_id(action, "action")))


def reward_column(rewards: Any, rows: int) -> Floats:
    return _numbers(one_each(rewards, rows, "rewards"), -MAX_MAGNITUDE, MAX_MAGNITUDE, check_reward)


def weight_column(weights: Any, rows: int) -> Floats:
    if weights is None:
        return np.ones(rows)
    return _numbers(one_each(weights, rows, "weights"), 0, MAX_MAGNITUDE, check_weight)


def time_column(times: Any, rows: int) -> Floats | None:
    if times is None:
        return None
    return _numbers(one_each(times, rows, "times"), 0, MILLISECONDS_FROM - 1, check_time)


def _numbers(column: Any, low: float, high: float, check: Callable[[Any], float]) -> Floats:
    if isinstance(column, list) and set(map(type, column)) <= {float, int, bool}:
        column = np.array(column)
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        numbers = np.require(column, np.float64, ["C", "A", "W", "E"])
        if numbers.min(initial=high) >= low and numbers.max(initial=low) <= high:
            return numbers
    return np.array(check_each(column, check), np.float64)
