"""Where on a page an example was shown, as features that the ridge model adds to its context."""

from bisect import bisect_right
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stream_bandit.features.batch import ContextBatch, starts_of
from stream_bandit.features.context import Name
from stream_bandit.features.joined import Details
from stream_bandit.features.vocabulary import POSITION, ROW

# The first of each run of places that share a feature. Attention changes slowly far down a list.
_FIRSTS = [*range(12), 16, 24, 32, 64, 128]
_NAMES: dict[str, list[Name]] = {
    field: [(field, str(first)) for first in _FIRSTS] for field in (POSITION, ROW)
}


def with_placement(contexts: ContextBatch, details: Details) -> ContextBatch:
    """The contexts, each with a category for its position and one for its row, if it has them."""
    for field, places in ((POSITION, details.positions), (ROW, details.rows)):
        if places is not None:
            runs = np.searchsorted(_FIRSTS[1:], places, side="right")
            contexts = _with_category(contexts, _NAMES[field], runs, ~np.isnan(places))
    return contexts


@lru_cache(1_024)
def place_name(field: str, place: float) -> Name:
    """The category of one position or row."""
    return _NAMES[field][bisect_right(_FIRSTS, place, 1) - 1]


def with_features(contexts: ContextBatch, names: list[Name]) -> ContextBatch:
    """The contexts, all with these features set to 1."""
    for name in names:
        everywhere = np.ones(len(contexts), bool)
        contexts = _with_category(contexts, [name], np.zeros(len(contexts), int), everywhere)
    return contexts


def _with_category(
    contexts: ContextBatch, names: list[Name], codes: NDArray[np.int64], given: NDArray[np.bool_]
) -> ContextBatch:
    starts = contexts.starts + starts_of(given)
    added = starts[1:][given] - 1
    own = np.ones(starts[-1], bool)
    own[added] = False
    all_codes, values = np.empty(len(own), np.int32), np.ones(len(own))
    all_codes[own], values[own] = contexts.codes, contexts.values
    all_codes[added] = codes[given] + len(contexts.names)
    return ContextBatch([*contexts.names, *names], starts, all_codes, values)
