"""Dense rows, gathered into blocks of one action each, and added to its sums by matrix products."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import long_kernel
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE, REWARD
from stream_bandit.model.entries import (
    dense_entries,
    row_kernel,
    write_row,
)
from stream_bandit.model.grouping import group
from stream_bandit.model.layout import (
    COUNT,
    EXAMPLES,
    PEAK,
    REWARD_SUM,
    SIZE,
    Floats,
    Ints,
    Offsets,
)
from stream_bandit.model.observing import (
    add_lanes,
    counted,
    load_stats,
    observe_rows,
    observe_vector,
    store_stats,
)
from stream_bandit.model.products import FULL, add_gram, panel_step
from stream_bandit.model.updates import fade_sums
from stream_bandit.model.vectors import (
    LANES,
    aligned_zeros,
    load,
    load_first,
    padded,
    prefetch,
    splat_at,
    store,
)

_SHORTEST_BLOCK, _BLOCK_VALUES = 160, 4096
# Rows are sorted by action a stretch at a time, which mostly leaves each action a single block.
_BLOCKS_IN_A_STRETCH = 0.75

#: What examples add to: the sums, ledger, stats and meter of a model's `Arrays`.
Learned = tuple[Floats, Floats, Floats, Floats]


def add_blocks(
    learned: Learned,
    contexts: ContextBatch,
    columns: Ints,
    actions: Ints,
    rewards: Floats,
    weights: Floats | None,
    in_blocks: NDArray[np.bool_],
) -> None:
    """Add the rows of the actions that are `in_blocks`."""
    sums, ledger, stats, meter = learned
    size = int(meter[SIZE])
    unequal = np.empty(0) if weights is None or (weights == 1).all() else weights
    length = max(_SHORTEST_BLOCK, _BLOCK_VALUES // (size + LANES))
    stretch = math.ceil(_BLOCKS_IN_A_STRETCH * length * len(in_blocks))
    lanes = np.zeros((math.ceil(size / LANES), (PEAK + 1) * LANES))
    for rows, piece in contexts.pieces(stretch):
        given = *dense_entries(piece, columns, size), actions[rows], rewards[rows], unequal[rows]
        _learn_blocks(sums, ledger, meter, lanes, *given, in_blocks, length, stretch)
    found = lanes.reshape(-1, PEAK + 1, LANES).swapaxes(0, 1).reshape(PEAK + 1, 1, -1)
    add_lanes(stats[:, :size], found[..., :size])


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
    z, strip = aligned_zeros(room), aligned_zeros(LANES * padded(size))
    source = np.empty(length * size) if len(starts) else values
    weighted = aligned_zeros(room) if len(weights) else z
    # The cache lines of a matrix's row, wherever it begins.
    lines = 0 if len(starts) else padded(width + LANES - 1) // LANES
    coming, firsts = np.zeros(length * lines + 1, np.int64), np.arange(length) * size
    order, places = np.zeros(min(stretch, len(actions)) + length, np.int64), np.arange(size)
    for first in range(0, len(actions), stretch):
        ends = group(actions[first : first + stretch], len(in_blocks), first, order)
        for action in range(len(in_blocks)):
            start = ends[action - 1] if action else 0
            for at in range(start, ends[action] if in_blocks[action] else start, length):
                count, own = min(length, ends[action] - at), order[at:]
                for turn in range(count):
                    if len(starts):
                        write_row(columns, values, starts, own[turn], size, source, firsts[turn], 1)
                    else:
                        firsts[turn] = own[turn] * width - FIRST_FEATURE
                rows, earned = (source, firsts[:count]), ledger[action, REWARD_SUM]
                ledger[action, REWARD_SUM] = _fill_first(*rows, rewards, own, size, z, earned)
                observe_rows(lanes[0], z, count * LANES)
                _fill_others(*rows, size, z, apart, lanes)
                _list_lines(coming, rewards, own[length:], count, width, lines)
                for panel in range(0, room if len(weights) else 0, apart):
                    for turn in range(count):
                        entry = panel + turn * LANES
                        store(weighted, entry, splat_at(weights, own[turn]) * load(z, entry))
                fade_sums(sums[action], ledger, meter, action)
                factors = weighted, z, apart, count, FULL
                add_gram(sums[action], places, *factors, strip, values, coming, lines)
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
def _fill_first(
    source: Floats,
    firsts: Offsets,
    rewards: Floats,
    order: Offsets,
    size: int,
    z: Floats,
    reward_sum: float,
) -> float:
    """Write the panel that has the rewards, and add them to `reward_sum`."""
    for turn in range(len(firsts)):
        at, reward = turn * LANES, rewards[np.uint64(order[turn])]
        # This reaches into the next row, whose reward and constant are yet to be written.
        features = counted(load_first(source, firsts[turn] + FIRST_FEATURE, size - FIRST_FEATURE))
        store(z, at + FIRST_FEATURE, features)
        z[np.uint64(at + REWARD)], z[np.uint64(at + CONSTANT)] = reward, 1.0
        reward_sum += reward
    return reward_sum


@row_kernel
def _fill_others(
    source: Floats, firsts: Offsets, size: int, z: Floats, apart: int, lanes: Floats
) -> None:
    """Write and observe the other panels. A row's column j is at source[its first + j]."""
    for panel in range(1, len(lanes)):
        column, stats = panel * LANES, load_stats(lanes[panel], 0)
        for turn in range(len(firsts)):
            given = load_first(source, firsts[turn] + column, size - column)
            store(z, panel * apart + turn * LANES, counted(given))
            stats = observe_vector(stats, given)
        store_stats(lanes[panel], 0, stats)
