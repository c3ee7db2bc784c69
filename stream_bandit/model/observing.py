"""`observe` for whole rows of a matrix, in a way that vectorises however narrow it is.

Several rows are laid side by side as one wide row of lanes. Each lane has stats of its own.
"""

import numpy as np

from stream_bandit.compiled import long_kernel
from stream_bandit.model.layout import ENERGY, PEAK, SUPPORT, Floats
from stream_bandit.model.wild import observe

_FEWEST_LANES = 256


def lanes_for(width: int) -> Floats:
    return np.zeros((PEAK + 1, width * -(-_FEWEST_LANES // width)))


@long_kernel
def observe_rows(lanes: Floats, values: Floats) -> None:
    """`values` are rows of the width that `lanes` was made for, end to end."""
    for first in range(0, len(values), lanes.shape[1]):
        for lane in range(min(lanes.shape[1], len(values) - first)):
            observe(lanes, lane, values[np.uint64(first + lane)])


def add_lanes(stats: Floats, lanes: Floats) -> None:
    by_column = lanes.reshape(len(lanes), -1, stats.shape[1])
    peaks = np.sort(np.vstack([stats[PEAK], by_column[PEAK]]), axis=0)
    stats[SUPPORT] += by_column[SUPPORT].sum(axis=0)
    stats[ENERGY] += by_column[ENERGY].sum(axis=0) + peaks[:-1].sum(axis=0)
    stats[PEAK] = peaks[-1]


def observe_matrix(stats: Floats, matrix: Floats) -> None:
    observe_rows(lanes := lanes_for(stats.shape[1]), matrix.ravel())
    add_lanes(stats, lanes)
