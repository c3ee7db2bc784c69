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
from stream_bandit.model.entries import row_kernel
from stream_bandit.model.layout import ENERGY, MIN_MAGNITUDE, PEAK, SUPPORT, Floats, Offsets
from stream_bandit.model.vectors import (
    LANES,
    Vector,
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
_Stats = tuple[Vector, Vector, Vector]


def lanes_for(width: int) -> Floats:
    """As [row of the stats, row side by side, column]."""
    return np.zeros((PEAK + 1, LANES // math.gcd(width, LANES), width))


@row_kernel
def load_stats(lanes: Floats, lane: int) -> _Stats:
    step = len(lanes) // (PEAK + 1)
    support, energy = load(lanes, SUPPORT * step + lane), load(lanes, ENERGY * step + lane)
    return support, energy, load(lanes, PEAK * step + lane)


@row_kernel
def store_stats(lanes: Floats, lane: int, stats: _Stats) -> None:
    for row, vector in enumerate(stats):
        store(lanes, row * (len(lanes) // (PEAK + 1)) + lane, vector)


@row_kernel
def counted(values: Vector) -> Vector:
    return if_less(magnitude(values), splat(MIN_MAGNITUDE), splat(0.0), values)


@row_kernel
def observe_vector(stats: _Stats, values: Vector) -> _Stats:
    (support, energy, peak), square = stats, counted(values) * counted(values)
    support = if_less(magnitude(values), splat(MIN_MAGNITUDE), support, support + splat(1.0))
    energy += if_less(square, peak, square, peak)
    return support, energy, if_less(square, peak, peak, square)


@compiler(nogil=True, _nrt=False)
def observe_rows(lanes: Floats, values: Floats, length: int) -> None:
    """The first `length` values are rows of the width that the flat `lanes` were made for."""
    width = len(lanes) // (PEAK + 1)
    run = width * _RUN
    for first in range(0, length, run):
        for lane in range(0, width, LANES):
            stats, at = load_stats(lanes, lane), first + lane
            while at < min(first + run, length):
                prefetch(values, at + _VALUES_AHEAD)
                left = length - at
                given = load(values, at) if left >= LANES else load_first(values, at, left)
                stats, at = observe_vector(stats, given), at + width
            store_stats(lanes, lane, stats)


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
    """Whether its stats show that no value is out of range or NaN."""
    with np.errstate(all="ignore"):
        return float(observed(batch)[[ENERGY, PEAK]].sum()) < SAFE_SQUARES
