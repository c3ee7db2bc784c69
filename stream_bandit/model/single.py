"""One example for the ridge model, without the fixed cost of a batch.

This takes only an example that brings nothing new: no action, feature, place, shelf, epoch or
largest weight. Any other leaves everything as it was, for `PageState.learn`.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from stream_bandit.features.catalogue import Catalogue
from stream_bandit.features.context import Flat, field_of, flatten
from stream_bandit.features.encoder import UNREAD
from stream_bandit.features.placement import place_name
from stream_bandit.features.vocabulary import POSITION, ROW
from stream_bandit.model.bundle import bind
from stream_bandit.model.pages import PageState
from stream_bandit.model.shelves import flag_of
from stream_bandit.model.state import State
from stream_bandit.model.tally import Known
from stream_bandit.model.updates import REFIT_DUE, TRIAL, UNUSUAL, learn_one, room_to_learn
from stream_bandit.model.weighting import propensity_weight

Details = Mapping[str, Any]
_PLACES = (POSITION, "positions"), (ROW, "rows")
_FEATURELESS: Known = [], []


class _Shelf(NamedTuple):
    flag: Known
    slot: int
    weight: float


def bind_learner(state: State) -> Callable[..., int]:
    model = state.model
    given = *model.begin_holding(), model.held, state.encoder.reader, room_to_learn(model.size)
    state.learner = bind(learn_one, given, object, object, 0, 0.0, 0.0)
    state.chooser = None  # it reads the former `held`
    return state.learner


def learn_slot(
    state: PageState,
    catalogue: Catalogue,
    context: Any,
    slot: int,
    reward: float,
    weight: float,
    time: float | None,
    features: Flat | None,
    details: Details,
) -> bool:
    """Learn an example with a page's fields or a propensity, and return whether it did."""
    if (weights := _weights(state, slot, weight, time, details)) is None:
        return False
    (faded, weighted), shelf = weights, None
    pinned = state.model.settings.ridge is not None
    if (known := _FEATURELESS if pinned else _features(state, catalogue, slot, features)) is None:
        return False
    if pinned:
        details = {}
    elif "shelves" in details:
        shelf = _shelf(state, slot, details["shelves"], weight, time)
        shelves = state.shelves.state
        if not shelf or _learn(shelves, context, details, shelf.slot, reward, TRIAL) == UNUSUAL:
            return False
    if (outcome := _learn(state, context, details, slot, reward, weighted)) == UNUSUAL:
        return False
    if known is not _FEATURELESS:
        state.features.add_one(slot, known, reward, faded)
    if shelf:
        state.shelves.tally.add_one(slot, shelf.flag, reward, faded)
        if _learn(shelves, context, details, shelf.slot, reward, shelf.weight) == REFIT_DUE:
            shelves.refit()
    if outcome == REFIT_DUE:
        state.refit()
    state.follow_kinship()
    return True


def _weights(
    state: State, slot: int, weight: float, time: float | None, details: Details
) -> tuple[float, float] | None:
    """The weight as faded by now, and that times the normalised weight of its propensity."""
    settings = state.model.settings
    share: float | None = 1.0
    if settings.weighs_by_propensity:
        share = state.normaliser.normalise_one(slot, propensity_weight(details, settings))
    kept = 1.0 if time is None else state.model.kept_of(time)
    return None if kept is None or share is None else (weight * kept, weight * kept * share)


def _features(
    state: PageState, catalogue: Catalogue, slot: int, given: Flat | None
) -> Known | None:
    """Those given, and the catalogue's for every other field."""
    remembered = state.stocked(catalogue).known
    if given is None and slot in remembered:
        return remembered[slot]
    stocked = catalogue.get(state.actions[slot], {}) if catalogue else {}
    for name in given[0] if given and stocked else ():
        stocked.pop(field_of(name), None)
    names, values = flatten(stocked)
    if given:
        names, values = names + given[0], values + given[1]
    known = state.features.known(slot, names, values) if names else _FEATURELESS
    if given is None and known is not None:
        remembered[slot] = known
    return known


def _shelf(
    state: PageState, slot: int, shelf: Any, weight: float, time: float | None
) -> _Shelf | None:
    shelves, name = state.shelves, flag_of(shelf)
    flag, own = shelves.tally.known(slot, [name], [1.0]), shelves.state.slots.get(name[1])
    if flag is None or own is None or not shelves:
        return None
    weights = _weights(shelves.state, own, weight, time, {})
    return weights and _Shelf(flag, own, weights[1])


def _learn(
    state: State, context: Any, details: Details, slot: int, reward: float, weight: float
) -> int:
    placed = []
    for field, column in _PLACES:
        if column in details:
            placed.append(state.vocabulary.columns.get(place_name(field, details[column])))
    if None in placed:
        return UNUSUAL
    learner = state.learner or bind_learner(state)
    if (outcome := learner(context, placed, slot, reward, weight)) != UNREAD:
        return outcome
    state.encoder.encode(context)
    return learner(state.encoder, placed, slot, reward, weight)
