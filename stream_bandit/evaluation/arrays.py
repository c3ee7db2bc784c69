"""A caller's own columns as a log."""

from dataclasses import replace
from typing import Any

from stream_bandit.errors import InputError, quote
from stream_bandit.features.joined import Joined
from stream_bandit.ids import Coded, Id, IdColumn
from stream_bandit.model import arguments
from stream_bandit.model.examples import many_examples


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
    columns["propensities"] = propensities
    log = many_examples(contexts, actions, rewards, weights, times, columns)
    menus = None if candidates is None else _candidates(candidates, log.actions)
    return [replace(log, details=replace(log.details, candidates=menus))]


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
