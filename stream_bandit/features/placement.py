"""Where on a page an example was shown, as features that the ridge model adds to its context."""

import numpy as np
from numpy.typing import NDArray

from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.context import Name
from stream_bandit.features.joined import Details
from stream_bandit.features.vocabulary import POSITION, ROW

# The first of each run of places that share a feature. Attention changes slowly far down a list.
_FIRSTS = np.array([*range(12), 16, 24, 32, 64, 128])


def with_placement(contexts: ContextBatch, details: Details) -> ContextBatch:
    """The contexts, each with a category for its position and one for its row, if it has them."""
    for field, places in ((POSITION, details.positions), (ROW, details.rows)):
        if places is not None:
            runs = np.searchsorted(_FIRSTS[1:], places, side="right")
            names: list[Name] = [(field, str(first)) for first in _FIRSTS]
            contexts = _with_category(contexts, names, runs, ~np.isnan(places))
    return contexts


def with_features(contexts: ContextBatch, names: list[Name]) -> ContextBatch:
    """The contexts, all with these features set to 1."""
    for name in names:
        everywhere = np.ones(len(contexts), bool)
        contexts = _with_category(contexts, [name], np.zeros(len(contexts), int), everywhere)
    return contexts


def _with_category(
    contexts: ContextBatch, names: list[Name], codes: NDArray[np.int64], given: NDArray[np.bool_]
) -> ContextBatch:
    ends = contexts.starts[1:][given]
    return ContextBatch(
        [*contexts.names, *names],
        contexts.starts + np.concatenate([[0], np.cumsum(given)]),
        np.insert(contexts.codes, ends, codes[given] + len(contexts.names)),
        np.insert(contexts.values, ends, 1.0),
    )
