"""Many examples at a time: by rank-one updates for an action that has few, else by sums alone."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import compiler, long_kernel
from stream_bandit.features.batch import ContextBatch, MatrixBatch
from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE, REWARD
from stream_bandit.model.entries import (
    dense_entries,
    is_dense,
    lies_as_in_model,
    row_kernel,
    sparse_entries,
    write_row,
)
from stream_bandit.model.grouping import group, shares_of
from stream_bandit.model.layout import (
    COUNT,
    EXAMPLES,
    MIN_MAGNITUDE,
    NEXT_REFIT,
    PEAK,
    REWARD_SUM,
    SIZE,
    STALE,
    WEAR,
    Floats,
    Ints,
    Offsets,
    gather,
    packed_size,
)
from stream_bandit.model.observing import add_lanes, observe_rows
from stream_bandit.model.products import FULL, add_gram, panel_step
from stream_bandit.model.ridge import RidgeModel
from stream_bandit.model.updates import fade_sums, learn_entries
from stream_bandit.model.vectors import (
    LANES,
    Vector,
    aligned_zeros,
    if_less,
    load,
    load_first,
    magnitude,
    padded,
    prefetch,
    splat,
    splat_at,
    store,
)

_CACHE_BYTES = 2**20
_LARGE_BATCH = 1024
_FEWEST_IN_BLOCKS = 4
_SHORTEST_BLOCK, _BLOCK_VALUES = 160, 4096
# Rows are sorted by action a stretch at a time, which mostly leaves each action a single block.
_BLOCKS_IN_A_STRETCH = 0.75
_SPARSE_AHEAD = 4


def learn_batch(
    model: RidgeModel,
    contexts: ContextBatch,
    columns: Ints,
    actions: Ints,
    rewards: Floats,
    weights: Floats | None,
) -> None:
    """`columns` are those of the contexts' names."""
    ledger, meter = model.arrays.ledger, model.arrays.meter
    size, large = model.size, len(actions) >= _LARGE_BATCH
    shares = shares_of(actions, len(model.everyone))
    # A rebuild costs about as much as `size` updates, and small models are spared the trouble.
    # But large batches come in runs, and one rebuild at the end serves them all.
    most_updates = size // 4 if large else max(size, 2**19 // size**2)
    if model.settings.ridge is None and model.examples + len(actions) >= meter[NEXT_REFIT]:
        most_updates = 0
    updated = _set_aside(ledger, shares, most_updates)
    if large and is_dense(contexts, size):
        in_blocks = shares >= max(most_updates + 1, _FEWEST_IN_BLOCKS)
        every_row = not shares[~in_blocks].any()
        _learn_dense(model, contexts, columns, actions, rewards, weights, in_blocks, every_row)
        if every_row:
            return
        left = np.flatnonzero(~in_blocks[actions])
        contexts = contexts.take(left)
        actions, rewards, weights = (
            actions[left],
            rewards[left],
            None if weights is None else weights[left],
        )
    order, weights = np.arange(len(actions)), or_ones(weights, len(actions))
    # One action at a time keeps its sums in the cache.
    if large or len(shares) * packed_size(size) * 8 > _CACHE_BYTES:
        group(actions, len(shares), 0, order)
    model.maintain(updated)
    entries, room = sparse_entries(contexts, columns), (np.empty(size, np.int32), np.empty(size))
    _learn_unowned(*model.arrays, *entries, actions, rewards, weights, order, *room)
    model.maintain(updated)


def _learn_dense(
    model: RidgeModel,
    contexts: ContextBatch,
    columns: Ints,
    actions: Ints,
    rewards: Floats,
    weights: Floats | None,
    in_blocks: NDArray[np.bool_],
    every_row: bool,
) -> None:
    """Add the rows of the actions that are `in_blocks` to their sums, and to the stats."""
    (sums, _, _, ledger, stats, meter), size = model.arrays, model.size
    unequal = np.empty(0) if weights is None or (weights == 1).all() else weights
    length = max(_SHORTEST_BLOCK, _BLOCK_VALUES // (size + LANES))
    stretch, observed = math.ceil(_BLOCKS_IN_A_STRETCH * length * len(in_blocks)), None
    if every_row and isinstance(contexts, MatrixBatch):
        observed = contexts.observed if lies_as_in_model(contexts, columns, size) else None
    unobserved = size if observed is None else FIRST_FEATURE
    lanes = np.zeros((math.ceil(size / LANES), (PEAK + 1) * LANES))
    watched = lanes[: math.ceil(unobserved / LANES)]
    for rows, piece in contexts.pieces(stretch):
        given = *dense_entries(piece, columns, size), actions[rows], rewards[rows], unequal[rows]
        _learn_blocks(sums, ledger, meter, watched, *given, in_blocks, length, stretch)
    found = lanes.reshape(-1, PEAK + 1, LANES).swapaxes(0, 1).reshape(PEAK + 1, -1)[:, :size]
    if observed is not None:
        found[:, FIRST_FEATURE:] = observed
    add_lanes(stats[:, :size], found[:, None])


def or_ones(weights: Floats | None, rows: int) -> Floats:
    return np.ones(rows) if weights is None else weights


@long_kernel
def _set_aside(ledger: Floats, shares: Offsets, most_updates: int) -> Ints:
    """Mark the actions with more rows than that as stale. Returns the others that have any."""
    updated, count = np.zeros(len(shares), np.int32), 0
    for action in range(len(shares)):
        if shares[action] > most_updates:
            ledger[action, WEAR] = STALE
        elif shares[action]:
            updated[count] = action
            count += 1
    return updated[:count]


@compiler(nogil=True, _nrt=False)
def _learn_unowned(*arrays: Any) -> None:
    """Here arrays arrive without owners, whose references would be counted for every row."""
    _learn_rows(*arrays)


@compiler(_nrt=True, no_cpython_wrapper=True)
def _learn_rows(
    sums: Floats,
    inverse: Floats,
    table: Floats,
    ledger: Floats,
    stats: Floats,
    meter: Floats,
    columns: Ints,
    values: Floats,
    starts: Offsets,
    actions: Ints,
    rewards: Floats,
    weights: Floats,
    order: Offsets,
    index: Ints,
    z: Floats,
) -> None:
    last = len(order) - 1
    for turn in range(len(order)):
        coming = order[min(turn + 2 * _SPARSE_AHEAD, last)]
        prefetch(starts, coming)
        prefetch(actions, coming)
        prefetch(rewards, coming)
        prefetch(weights, coming)
        coming, row = order[min(turn + _SPARSE_AHEAD, last)], order[turn]
        for entry in (starts[coming], starts[coming] + LANES, starts[coming + 1] - 1):
            prefetch(columns, entry)
            prefetch(values, entry)
        count = gather(columns, values, starts[row], starts[row + 1], rewards[row], index, z)
        learn_entries(
            sums, inverse, table, ledger, stats, meter, actions[row], index, z, count, weights[row]
        )


@long_kernel
def _learn_blocks(
    sums: Floats,
    ledger: Floats,
    meter: Floats,
    lanes: Floats,
    columns: Ints,
    values: Floats,
    starts: Offsets,
    actions: Ints,
    rewards: Floats,
    weights: Floats,
    in_blocks: NDArray[np.bool_],
    length: int,
    stretch: int,
) -> None:
    """sums += ZᵀWZ for the actions that are `in_blocks`. Each of `lanes` observes a panel of Z.

    `weights` are empty if all are 1.
    """
    size, apart = int(meter[SIZE]), panel_step(length)
    room, width = padded(size) // LANES * apart, size - FIRST_FEATURE
    z, strip, spread = aligned_zeros(room), aligned_zeros(LANES * padded(size)), np.empty(size)
    weighted = aligned_zeros(room) if len(weights) else z
    # The cache lines of a matrix's row, wherever it begins.
    lines = 0 if len(starts) else padded(width + LANES - 1) // LANES
    coming, rows = np.zeros(length * lines + 1, np.int64), (columns, values, starts, rewards)
    order, places = np.zeros(min(stretch, len(actions)) + length, np.int64), np.arange(size)
    for first in range(0, len(actions), stretch):
        ends = group(actions[first : first + stretch], len(in_blocks), first, order)
        for action in range(len(in_blocks)):
            start = ends[action - 1] if action else 0
            for at in range(start, ends[action] if in_blocks[action] else start, length):
                count, own = min(length, ends[action] - at), order[at:]
                earned = _fill(*rows, own, count, spread, z, apart, ledger[action, REWARD_SUM])
                _list_lines(coming, rewards, own[length:], count, width, lines)
                for panel in range(0, room if len(weights) else 0, apart):
                    for turn in range(count):
                        entry = panel + turn * LANES
                        store(weighted, entry, splat_at(weights, own[turn]) * load(z, entry))
                for panel in range(len(lanes)):
                    observe_rows(lanes[panel], z[panel * apart :], count * LANES)
                fade_sums(sums[action], ledger, meter, action)
                factors = weighted, z, apart, count, FULL
                add_gram(sums[action], places, *factors, strip, values, coming, lines)
                ledger[action, REWARD_SUM] = earned
                ledger[action, COUNT] += count
                meter[EXAMPLES] += count


@row_kernel
def _list_lines(
    coming: Offsets, rewards: Floats, order: Offsets, count: int, width: int, lines: int
) -> None:
    """Write a place in each cache line of the first rows of `order`, and ask for their rewards."""
    for turn in range(count):
        prefetch(rewards, order[turn])
    for line in range(lines):
        column = min(line * LANES, width - 1)
        for turn in range(count):
            coming[np.uint64(turn * lines + line)] = order[turn] * width + column


@row_kernel
def _fill(
    columns: Ints,
    values: Floats,
    starts: Offsets,
    rewards: Floats,
    order: Offsets,
    count: int,
    spread: Floats,
    z: Floats,
    apart: int,
    reward_sum: float,
) -> float:
    """Write the first rows of `order` to the panels z, and add their rewards to `reward_sum`."""
    size, source = len(spread), spread if len(starts) else values
    for turn in range(count):
        row, at, first = order[turn], turn * LANES, 0
        if len(starts):
            write_row(columns, values, starts, row, size, spread, 0, 1)
        else:
            first = row * (size - FIRST_FEATURE) - FIRST_FEATURE
        # This reaches into the next row, whose reward and constant are yet to be written.
        store(z, at + FIRST_FEATURE, _counted(source, first + FIRST_FEATURE, size - FIRST_FEATURE))
        for panel in range(1, padded(size) // LANES):
            column = panel * LANES
            store(z, at + panel * apart, _counted(source, first + column, size - column))
        reward = rewards[np.uint64(row)]
        z[np.uint64(at + REWARD)], z[np.uint64(at + CONSTANT)] = reward, 1.0
        reward_sum += reward
    return reward_sum


@row_kernel
def _counted(values: Floats, at: int, count: int) -> Vector:
    given = load_first(values, at, count)
    return if_less(magnitude(given), splat(MIN_MAGNITUDE), splat(0.0), given)
