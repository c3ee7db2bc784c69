"""A caller's own columns as a log."""

from dataclasses import replace
from typing import Any

import numpy as np

from stream_bandit.errors import InputError, quote
from stream_bandit.features.joined import Joined
from stream_bandit.ids import Coded, Id, IdColumn
from stream_bandit.model import arguments
from stream_bandit.model.examples import many_examples
from stream_bandit.model.layout import Floats


def as_log(
    contexts: Any,
    actions: Any,
    rewards: Any,
    propensities: Any = None,
    *,
    times: Any = None,
    candidates: Any = None,
    weights: Any = None,
    **columns: Any,
) -> list[Joined]:
    """A log for `evaluate`, from columns such as `Bandit.learn_many` takes.

    A propensity of None or NaN is a missing one. `candidates` has a list, or None, for each row.
    `columns` are `positions`, `rows`, `shelves`, `pages` and `action_features`.

    >>> [len(chunk) for chunk in as_log([{"visits": 3}, {}], ["boots", "coat"], [1, 0], [0.5, 0.5])]
    [2]
    """
    log = many_examples(contexts, actions, rewards, weights, times, columns)
    details = replace(
        log.details,
        propensities=None if propensities is None else _propensities(propensities, len(log)),
        candidates=None if candidates is None else _candidates(candidates, log.actions),
    )
    return [replace(log, details=details)]


def _propensities(given: Any, rows: int) -> Floats:
    column = arguments.one_each(given, rows, "propensities")
    if not (isinstance(column, np.ndarray) and column.dtype.kind in "iuf"):
        column = arguments.check_each(column, _propensity)
    numbers = np.array(column, np.float64)
    wrong = np.flatnonzero((numbers <= 0) | (numbers > 1)).tolist()
    expected = "expected above 0 and at most 1"
    arguments.refuse_rows({row: f"propensity is {numbers[row]:g}, {expected}" for row in wrong})
    return numbers


def _propensity(value: Any) -> float:
    try:
        return np.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"propensity is {quote(value)}, expected a number") from None


def _candidates(given: Any, shown: IdColumn) -> Coded[tuple[Id, ...] | None]:
    def check(row: tuple[Any, int]) -> tuple[Id, ...] | None:
        if row[0] is None:
            return None
        menu, action = arguments.check_candidates(row[0]), shown.values[row[1]]
        if str(action) not in map(str, menu):
            raise InputError(f"action {quote(action)} is not among the candidates")
        return tuple(menu)

    menus = list(given) if getattr(given, "ndim", 1) == 2 else given
    rows = zip(arguments.one_each(menus, len(shown), "candidates"), shown.codes, strict=True)
    return Coded.of(arguments.check_each(rows, check))
