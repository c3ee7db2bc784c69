"""Many examples at a time: by rank-one updates for an action that has few, else by sums alone."""

from typing import Any

import numpy as np

from stream_bandit.compiled import long_kernel
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.vocabulary import CONSTANT, REWARD
from stream_bandit.model.entries import (
    dense_entries,
    is_dense,
    row_kernel,
    sparse_entries,
    write_row,
)
from stream_bandit.model.layout import (
    COUNT,
    EXAMPLES,
    NEXT_REFIT,
    REWARD_SUM,
    SIZE,
    STALE,
    WEAR,
    Floats,
    Ints,
    Offsets,
    add_scaled,
    gather,
    packed_size,
    row_start,
)
from stream_bandit.model.observing import add_lanes, lanes_for, observe_rows
from stream_bandit.model.ridge import RidgeModel
from stream_bandit.model.updates import fade_sums, learn_entries

_CACHE_BYTES = 2**20
_LARGE_BATCH = 1024
_FEWEST_IN_BLOCKS = 4
_SHORTEST_BLOCK, _LONGEST_BLOCK = 32, 256
_MOST_OPEN_BYTES = 2**22
_WIDEST_PANEL = 96


def learn_batch(
    model: RidgeModel,
    contexts: ContextBatch,
    columns: Ints,
    actions: Ints,
    rewards: Floats,
    weights: Floats,
) -> None:
    """`columns` are those of the contexts' names."""
    sums, _, _, ledger, stats, meter = model.arrays
    size, large = model.size, len(actions) >= _LARGE_BATCH
    shares = _shares(actions, len(model.everyone))
    # A rebuild costs about as much as `size` updates, and small models are spared the trouble.
    # But large batches come in runs, and one rebuild at the end serves them all.
    most_updates = size // 4 if large else max(size, 2**19 // size**2)
    if model.settings.ridge is None and model.examples + len(actions) >= meter[NEXT_REFIT]:
        most_updates = 0
    ledger[np.flatnonzero(shares > most_updates), WEAR] = STALE
    updated = np.flatnonzero((shares > 0) & (shares <= most_updates)).astype(np.int32)
    if large and is_dense(contexts, size):
        in_blocks = shares >= max(most_updates + 1, _FEWEST_IN_BLOCKS)
        entries, lanes = dense_entries(contexts, columns, size), lanes_for(size)
        rows, plan = (*entries, actions, rewards, weights), _plan(size, actions, shares * in_blocks)
        _learn_blocks(sums, ledger, lanes, meter, *rows, *plan)
        add_lanes(stats[:, :size], lanes)
        if not shares[~in_blocks].any():
            return
        left = np.flatnonzero(~in_blocks[actions])
        contexts = contexts.take(left)
        actions, rewards, weights = actions[left], rewards[left], weights[left]
    scattered = large or len(shares) * packed_size(size) * 8 > _CACHE_BYTES
    order = _by_action(actions) if scattered else np.arange(len(actions))
    model.maintain(updated)
    _learn_rows(*model.arrays, *sparse_entries(contexts, columns), actions, rewards, weights, order)
    model.maintain(updated)


def _by_action(actions: Ints) -> Offsets:
    """One action at a time keeps its sums in the cache; 16 bits get NumPy's radix sort."""
    return np.argsort(actions.astype(np.min_scalar_type(actions.max())), kind="stable")


def _plan(size: int, actions: Ints, shares: Offsets) -> tuple[Offsets, Offsets, Offsets, int]:
    """The order of the rows (empty for their own), the shares, where each block begins, its length.

    Memory is quickest read in order, with a block open for each action. Where those would
    not fit in the cache, the actions take turns with one.
    """
    fitting = _CACHE_BYTES // (16 * size * max(int(np.count_nonzero(shares)), 1))
    length = min(max(fitting, _SHORTEST_BLOCK, size), _LONGEST_BLOCK)
    lengths = np.minimum(shares, length)
    if lengths.sum() * size * 8 <= _MOST_OPEN_BYTES:
        return np.empty(0, np.int64), shares, np.cumsum(lengths) - lengths, length
    return _by_action(actions), shares, np.zeros_like(shares), _LONGEST_BLOCK


@long_kernel
def _shares(actions: Ints, known: int) -> Offsets:
    shares = np.zeros(known, np.int64)
    for action in actions:
        shares[np.uint32(action)] += 1
    return shares


@long_kernel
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
) -> None:
    index, z = np.empty(int(meter[SIZE]), np.int32), np.empty(int(meter[SIZE]))
    for row in order:
        count = gather(columns, values, starts[row], starts[row + 1], rewards[row], index, z)
        learn_entries(
            sums, inverse, table, ledger, stats, meter, actions[row], index, z, count, weights[row]
        )


@long_kernel
def _learn_blocks(
    sums: Floats,
    ledger: Floats,
    lanes: Floats,
    meter: Floats,
    columns: Ints,
    values: Floats,
    starts: Offsets,
    actions: Ints,
    rewards: Floats,
    weights: Floats,
    order: Offsets,
    shares: Offsets,
    firsts: Offsets,
    length: int,
) -> None:
    """Put each row in its action's block, unless its share is 0. `shares` are counted down."""
    size, places, ends = int(meter[SIZE]), firsts.copy(), firsts + np.minimum(shares, length)
    z, w = np.empty(ends.max() * size), np.empty(ends.max())
    rows = columns, values, starts, actions, rewards, weights, order
    done: Any = np.int64(0)  # a literal would compile `_fill` a second time
    while True:
        done, action = _fill(*rows, done, size, ends, places, z, w, ledger)
        if action < 0:
            return
        first, count = firsts[action], ends[action] - firsts[action]
        _add_block(sums, ledger, lanes, meter, action, z, w, first, count)
        shares[action] -= count
        places[action], ends[action] = first, first + min(shares[action], length)


@row_kernel
def _fill(
    columns: Ints,
    values: Floats,
    starts: Offsets,
    actions: Ints,
    rewards: Floats,
    weights: Floats,
    order: Offsets,
    done: int,
    size: int,
    ends: Offsets,
    places: Offsets,
    z: Floats,
    w: Floats,
    ledger: Floats,
) -> tuple[int, int]:
    """Go on until a block is full. Return the number of rows done, and its action or else -1."""
    for turn in range(done, len(actions)):
        row = order[np.uint64(turn)] if len(order) else turn
        action, reward = np.uint32(actions[np.uint64(row)]), rewards[np.uint64(row)]
        place = places[action]
        if place < ends[action]:
            z[np.uint64(place * size + REWARD)] = reward
            z[np.uint64(place * size + CONSTANT)] = 1.0
            write_row(columns, values, starts, row, size, z, place * size, 1)
            w[np.uint64(place)], places[action] = weights[np.uint64(row)], place + 1
            ledger[action, REWARD_SUM] += reward
            if place + 1 == ends[action]:
                return turn + 1, int(actions[row])
    return len(actions), -1


@long_kernel
def _add_block(
    sums: Floats,
    ledger: Floats,
    lanes: Floats,
    meter: Floats,
    action: int,
    blocks: Floats,
    weights: Floats,
    first: int,
    count: int,
) -> None:
    """sums += ZᵀWZ by BLAS. Wide rows go in panels of columns, to skip the upper triangle."""
    size, own_sums = int(meter[SIZE]), sums[action]
    flat = blocks[first * size : (first + count) * size]
    observe_rows(lanes, flat)
    fade_sums(own_sums, ledger, meter, action)
    ledger[action, COUNT] += count
    meter[EXAMPLES] += count
    unweighted = True
    for row in range(count):
        unweighted &= weights[np.uint64(first + row)] == 1
    if size <= _WIDEST_PANEL and unweighted:
        _add_product(own_sums, flat.reshape(count, size), 0, flat.reshape(count, size), 0)
        return
    width = -(-size // -(-size // _WIDEST_PANEL))
    weighted = [
        _panel(flat, size, left, width, weights[first : first + count])
        for left in range(0, size, width)
    ]
    for top in range(0, size, width):
        plain = weighted[top // width]
        if not unweighted:
            plain = _panel(flat, size, top, width, np.ones(count))
        for left in range(0, top + 1, width):
            _add_product(own_sums, plain, top, weighted[left // width], left)


@long_kernel
def _panel(flat: Floats, size: int, left: int, width: int, weights: Floats) -> Floats:
    width = min(width, size - left)
    panel = np.empty((len(weights), width))
    for row in range(len(weights)):
        for column in range(width):
            panel[row, column] = weights[row] * flat[np.uint64(row * size + left + column)]
    return panel


@long_kernel
def _add_product(sums: Floats, rows: Floats, top: int, columns: Floats, left: int) -> None:
    """Add the part of rowsᵀ·columns that is in the lower triangle when placed at (top, left)."""
    width, product = columns.shape[1], np.dot(rows.T, columns).ravel()
    for i in range(rows.shape[1]):
        length = min(width, top + i + 1 - left)
        add_scaled(sums, row_start(top + i) + left, 1.0, product, i * width, length)
