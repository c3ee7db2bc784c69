"""`observe` for whole rows of a matrix, in a way that vectorises however narrow it is.

Several rows are laid side by side as one wide row of lanes. Each lane has stats of its own.
"""

import math

import numpy as np
from numba import carray

from stream_bandit.compiled import compiler, long_kernel
from stream_bandit.features.batch import MatrixBatch, TableBatch
from stream_bandit.features.matrices import doubles_at
from stream_bandit.features.rows import SAFE_SQUARES
from stream_bandit.model.layout import ENERGY, MIN_MAGNITUDE, PEAK, SUPPORT, Floats, Offsets
from stream_bandit.model.vectors import (
    LANES,
    if_less,
    load,
    load_first,
    magnitude,
    prefetch,
    splat,
    store,
)

FEWEST_IN_BULK = 4096
# The stats stay in registers for a run of wide rows, which the processor cannot tell is in order.
_RUN, _VALUES_AHEAD = 16, 4096


def lanes_for(width: int) -> Floats:
    """As [row of the stats, row side by side, column]."""
    return np.zeros((PEAK + 1, LANES // math.gcd(width, LANES), width))


@compiler(nogil=True, _nrt=False)
def observe_rows(lanes: Floats, values: Floats, length: int) -> None:
    """The first `length` values are rows of the width that the flat `lanes` were made for."""
    width, zero, least = len(lanes) // (PEAK + 1), splat(0.0), splat(MIN_MAGNITUDE)
    run = width * _RUN
    for first in range(0, length, run):
        for lane in range(0, width, LANES):
            support, energy = (
                load(lanes, SUPPORT * width + lane),
                load(lanes, ENERGY * width + lane),
            )
            peak, at = load(lanes, PEAK * width + lane), first + lane
            while at < min(first + run, length):
                prefetch(values, at + _VALUES_AHEAD)
                left = length - at
                size = magnitude(
                    load(values, at) if left >= LANES else load_first(values, at, left)
                )
                square = if_less(size, least, zero, size * size)
                support += if_less(size, least, zero, splat(1.0))
                energy += if_less(square, peak, square, peak)
                peak, at = if_less(square, peak, peak, square), at + width
            store(lanes, SUPPORT * width + lane, support)
            store(lanes, ENERGY * width + lane, energy)
            store(lanes, PEAK * width + lane, peak)


def add_lanes(stats: Floats, lanes: Floats) -> None:
    peaks = np.sort(np.vstack([stats[PEAK], lanes[PEAK]]), axis=0)
    stats[SUPPORT] += lanes[SUPPORT].sum(axis=0)
    stats[ENERGY] += lanes[ENERGY].sum(axis=0) + peaks[:-1].sum(axis=0)
    stats[PEAK] = peaks[-1]


def observe_matrix(stats: Floats, matrix: Floats) -> None:
    if not matrix.size:
        return
    lanes = lanes_for(stats.shape[1])
    observe_rows(lanes.ravel(), matrix.ravel(), matrix.size)
    add_lanes(stats, lanes)


@long_kernel
def _observe_columns(lanes: Floats, addresses: Offsets, rows: int) -> None:
    for column in range(len(addresses)):
        observe_rows(lanes[column], carray(doubles_at(addresses[column]), rows), rows)


def observed(batch: MatrixBatch) -> Floats:
    """The stats of its columns alone. It keeps them, since checking, screening and learning all
    need them, and a pass over a large batch takes a good part of the time to learn it.
    """
    if batch.observed is None:
        stats = np.zeros((PEAK + 1, len(batch.names)))
        if isinstance(batch, TableBatch):
            lanes = np.zeros((len(batch.names), (PEAK + 1) * LANES))
            _observe_columns(lanes, batch.columns.addresses, len(batch))
            add_lanes(stats, lanes.reshape(-1, PEAK + 1, LANES).transpose(1, 2, 0))
        else:
            observe_matrix(stats, batch.matrix)
        batch.observed = stats  # only once they are whole, as threads may share a batch
    return batch.observed


def observed_in_range(batch: MatrixBatch) -> bool:
    """Whether it is large, and its stats show that no value is out of range or NaN."""
    with np.errstate(all="ignore"):
        large = len(batch) >= FEWEST_IN_BULK
        return large and float(observed(batch)[[ENERGY, PEAK]].sum()) < SAFE_SQUARES
