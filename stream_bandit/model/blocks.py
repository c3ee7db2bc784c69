"""Many examples at a time: by rank-one updates for an action that has few, else by sums alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import compiler, long_kernel
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE, REWARD
from stream_bandit.model.entries import (
    dense_entries,
    is_dense,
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
from stream_bandit.model.products import FULL, add_gram
from stream_bandit.model.ridge import RidgeModel
from stream_bandit.model.updates import fade_sums, learn_entries
from stream_bandit.model.vectors import (
    LANES,
    aligned_zeros,
    if_less,
    load,
    load_first,
    magnitude,
    prefetch,
    row_step,
    splat,
    splat_at,
    store,
)

_CACHE_BYTES = 2**20
_LARGE_BATCH = 1024
_FEWEST_IN_BLOCKS = 4
_SHORTEST_BLOCK, _BLOCK_VALUES = 160, 4096
# Rows are sorted by action a stretch at a time, which has about this many blocks for each.
_BLOCKS_IN_A_STRETCH = 4
# Enough of the coming rows are asked for to keep the memory busy.
_ROWS_AHEAD, _VALUES_AHEAD, _SPARSE_AHEAD = 48, 768, 4


def learn_batch(
    model: RidgeModel,
    contexts: ContextBatch,
    columns: Ints,
    actions: Ints,
    rewards: Floats,
    weights: Floats | None,
) -> None:
    """`columns` are those of the contexts' names."""
    sums, _, _, ledger, stats, meter = model.arrays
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
        rows = *dense_entries(contexts, columns, size), actions, rewards
        unequal = np.empty(0) if weights is None or (weights == 1).all() else weights
        length = max(_SHORTEST_BLOCK, _BLOCK_VALUES // (size + LANES))
        lanes = _learn_blocks(sums, ledger, meter, *rows, unequal, in_blocks, length)
        add_lanes(stats[:, :size], lanes.reshape(PEAK + 1, 1, -1)[:, :, :size])
        if not shares[~in_blocks].any():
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
    columns: Ints,
    values: Floats,
    starts: Offsets,
    actions: Ints,
    rewards: Floats,
    weights: Floats,
    in_blocks: NDArray[np.bool_],
    length: int,
) -> Floats:
    """sums += ZᵀWZ for the actions that are `in_blocks`. Returns the lanes that observed Z.

    `weights` are empty if all are 1.
    """
    size = int(meter[SIZE])
    step, places = row_step(size), np.arange(size)
    lanes = aligned_zeros((PEAK + 1) * step)
    z = aligned_zeros(length * step + LANES)
    weighted = aligned_zeros(length * step) if len(weights) else z
    stretch = min(_BLOCKS_IN_A_STRETCH * length * len(in_blocks), len(actions))
    order, rows = np.zeros(stretch + _ROWS_AHEAD, np.int64), (columns, values, starts, rewards)
    for first in range(0, len(actions), stretch):
        ends = group(actions[first : first + stretch], len(in_blocks), first, order)
        for action in range(len(in_blocks)):
            start = ends[action - 1] if action else 0
            for at in range(start, ends[action] if in_blocks[action] else start, length):
                count, own = min(length, ends[action] - at), order[at:]
                reward_sum = _fill(*rows, own, count, size, z, ledger[action, REWARD_SUM])
                for turn in range(count if len(weights) else 0):
                    for entry in range(turn * step, (turn + 1) * step, LANES):
                        store(weighted, entry, splat_at(weights, own[turn]) * load(z, entry))
                observe_rows(lanes, z, count * step)
                fade_sums(sums[action], ledger, meter, action)
                add_gram(sums[action], places, weighted, z, step, count, FULL)
                ledger[action, REWARD_SUM] = reward_sum
                ledger[action, COUNT] += count
                meter[EXAMPLES] += count
    return lanes


@row_kernel
def _fill(
    columns: Ints,
    values: Floats,
    starts: Offsets,
    rewards: Floats,
    order: Offsets,
    count: int,
    size: int,
    z: Floats,
    reward_sum: float,
) -> float:
    """Write the first rows of `order` to z, and add their rewards to `reward_sum`."""
    step, width = row_step(size), size - FIRST_FEATURE
    ahead = min(1 + _VALUES_AHEAD // step, _ROWS_AHEAD)
    for turn in range(count):
        row, at = order[turn], turn * step
        if len(starts):
            write_row(columns, values, starts, row, size, z, at, 1)
        else:
            coming = order[np.uint64(turn + ahead)] * width
            for column in range(0, width, LANES):
                prefetch(values, coming + column)
                given = load_first(values, row * width + column, width - column)
                given = if_less(magnitude(given), splat(MIN_MAGNITUDE), splat(0.0), given)
                store(z, at + FIRST_FEATURE + column, given)
            prefetch(values, coming + width - 1)
        reward = rewards[np.uint64(row)]
        z[np.uint64(at + REWARD)], z[np.uint64(at + CONSTANT)] = reward, 1.0
        reward_sum += reward
    return reward_sum
