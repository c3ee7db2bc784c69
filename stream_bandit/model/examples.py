"""The arguments of `learn` and `learn_many`, checked, as the rows that a model learns."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from stream_bandit.errors import InputError, quote
from stream_bandit.features.batch import ContextBatch, MatrixBatch
from stream_bandit.features.context import Flat, check_number, flatten
from stream_bandit.features.joined import Details, Joined
from stream_bandit.ids import Coded, Id, IdColumn, check_id
from stream_bandit.model import arguments
from stream_bandit.model.columns import action_column, reward_column, time_column, weight_column
from stream_bandit.model.observing import FEWEST_IN_BULK, observed_in_range
from stream_bandit.model.summing import adds_rows_as_given, sum_ahead
from stream_bandit.settings.bandit import BanditSettings

# By column of `Details`: the impression's field, and the check of one value.
_FIELDS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "propensities": ("propensity", arguments.check_propensity),
    "positions": ("position", lambda value: check_number(value, "position")),
    "rows": ("row", lambda value: check_number(value, "row")),
    "shelves": ("shelf", lambda value: check_id(value, "shelf")),
    "pages": ("page", lambda value: check_id(value, "page")),
    "candidates": ("candidates", lambda value: tuple(arguments.check_candidates(value))),
}
_COLUMNS = {field: (name, check) for name, (field, check) in _FIELDS.items()}
_NUMERIC = ("propensities", "positions", "rows")


class Example(NamedTuple):
    """The arguments of one `learn`. `details` go by column of `Details`."""

    context: Flat
    action: Id
    reward: float
    weight: float
    time: float | None
    features: Flat | None
    details: dict[str, Any]

    @classmethod
    def checked(
        cls,
        context: Any,
        action: Any,
        reward: Any,
        weight: Any,
        time: Any,
        impression: Mapping[str, Any],
        last_offered: Mapping[str, Any],
    ) -> Self:
        features, details = told(action, impression, last_offered)
        return cls(
            flatten(context),
            check_id(action, "action"),
            arguments.check_reward(reward),
            arguments.check_weight(weight),
            None if time is None else arguments.check_time(time),
            features,
            details,
        )


def told(
    action: Any, impression: Mapping[str, Any], last_offered: Mapping[str, Any]
) -> tuple[Flat | None, dict[str, Any]]:
    """What an impression's optional fields tell, checked: an `Example`'s features and details.

    `last_offered` has the features of actions, for an impression that tells none.
    """
    details = {}
    for field, value in impression.items():
        if field not in _COLUMNS:
            arguments.check_keyword(field)
        elif value is not None:
            name, check = _COLUMNS[field]
            details[name] = check(value)
    given = impression.get("action_features")
    if given is None and "candidates" in details:
        given = offered_features(action, impression["candidates"])
    if given is None and last_offered and "action_features" not in impression:
        given = last_offered.get(str(action))
    try:
        return None if given is None else flatten(given), details
    except InputError as error:
        raise InputError(f"action_features: {error}") from None


def as_batch(examples: Sequence[Example]) -> Joined:
    contexts, actions, rewards, weights, times, features, details = zip(*examples, strict=True)
    columns: dict[str, Any] = {"weights": np.array(weights)}
    for name in set(chain(*details)):
        column = [each.get(name) for each in details]
        columns[name] = np.array(column, float) if name in _NUMERIC else Coded.of(column)
    if any(features):
        columns["action_features"] = _stacked([each or ([], []) for each in features])
    return Joined(
        _stacked(contexts),
        IdColumn.of(actions),
        np.array(rewards),
        None if times.count(None) == len(times) else np.array(times, float),
        Details(**columns),
    )


def many_examples(
    contexts: Any,
    actions: Any,
    rewards: Any,
    weights: Any,
    times: Any,
    columns: Mapping[str, Any],
    settings: BanditSettings | None = None,
) -> Joined:
    """`settings` are those of the bandit that is about to learn them, if any is."""
    # The number of rows is known only once the contexts are read, and an iterator is read once.
    outcomes = cache(lambda rows: (action_column(actions, rows), reward_column(rewards, rows)))

    def vouch(batch: MatrixBatch) -> bool:
        if len(batch) < FEWEST_IN_BULK:
            return False
        if settings and weights is None and adds_rows_as_given(settings, times, columns):
            sum_ahead(batch, *outcomes(len(batch)))
        return observed_in_range(batch)

    batch, reasons = ContextBatch.build(contexts, vouch)
    arguments.refuse_rows(reasons)
    rows = len(batch)
    (shown, earned), given = outcomes(rows), dict(columns)
    if given.get("action_features") is None and isinstance(given.get("candidates"), list | tuple):
        pairs = zip(shown.codes.tolist(), given["candidates"], strict=False)
        offered = [offered_features(shown.values[code], offer) for code, offer in pairs]
        if len(offered) == rows and any(each is not None for each in offered):
            given["action_features"] = offered
    details = {name: _column(name, each, rows) for name, each in given.items() if each is not None}
    if weights is not None:
        details["weights"] = weight_column(weights, rows)
    return Joined(batch, shown, earned, time_column(times, rows), Details(**details))


def offered_features(action: Any, candidates: Any) -> Any:
    """The features that a mapping of candidates gives to one of them, or None."""
    # The quick checks come first.
    if type(candidates) is list or not isinstance(candidates, (dict, Mapping)):
        return None
    if isinstance(action, (str, int)) and action in candidates:
        return candidates[action]
    text = str(action)
    return next((each for key, each in candidates.items() if str(key) == text), None)


def _stacked(rows: Sequence[Flat]) -> ContextBatch:
    names, values = zip(*rows, strict=True)
    coded, starts = Coded.of(chain(*names)), np.cumsum([0, *map(len, names)])
    return ContextBatch(coded.values, starts, coded.codes, np.fromiter(chain(*values), float))


def _features(values: Any, rows: int) -> ContextBatch:
    if isinstance(values, list | tuple):
        values = [{} if each is None else each for each in values]
    batch, reasons = ContextBatch.build(values)
    arguments.refuse_rows({row: f"action_features: {reason}" for row, reason in reasons.items()})
    if len(batch) != rows:
        raise InputError(f"there are {len(batch):,} action_features for {rows:,} contexts")
    return batch


def _column(name: str, values: Any, rows: int) -> Any:
    """None stands for a row without the field, as does NaN among numbers."""
    if name == "action_features":
        return _features(values, rows)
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
