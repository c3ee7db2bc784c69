"""Many examples at a time: by rank-one updates for an action that has few, else by sums alone."""

import numpy as np

from stream_bandit.compiled import long_kernel
from stream_bandit.features.vocabulary import CONSTANT, DROPPED, REWARD
from stream_bandit.model.layout import (
    COUNT,
    EXAMPLES,
    MIN_MAGNITUDE,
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
from stream_bandit.model.ridge import RidgeModel
from stream_bandit.model.updates import fade_sums, learn_entries
from stream_bandit.model.wild import observe

_BLOCK_ROWS = 128
_CACHE_BYTES = 2**20
_LARGE_BATCH = 1024


def learn_batch(
    model: RidgeModel,
    starts: Offsets,
    columns: Ints,
    values: Floats,
    actions: Ints,
    rewards: Floats,
    weights: Floats,
) -> None:
    sums, _, _, ledger, stats, meter = model.arrays
    shares, size, large = np.bincount(actions), model.size, len(actions) >= _LARGE_BATCH
    # A rebuild costs about as much as `size` updates, and small models are spared the trouble.
    # But large batches come in runs, and one rebuild at the end serves them all.
    most_updates = size // 4 if large else max(size, 2**19 // size**2)
    if model.settings.ridge is None and model.examples + len(actions) >= meter[NEXT_REFIT]:
        most_updates = 0
    ledger[np.flatnonzero(shares > most_updates), WEAR] = STALE
    updated = np.flatnonzero((shares > 0) & (shares <= most_updates)).astype(np.int32)
    rows, order = (starts, columns, values, actions, rewards, weights), np.arange(len(actions))
    if large or len(shares) * packed_size(size) * 8 > _CACHE_BYTES:
        # One action at a time keeps its sums in the cache; 16 bits get NumPy's radix sort.
        order = np.argsort(actions.astype(np.uint16), kind="stable")
    if large and 2 * len(values) > size * len(actions):
        in_blocks = (shares > max(most_updates, 3))[actions[order]]
        learn_blocks(sums, ledger, stats, meter, *rows, order[in_blocks])
        order = order[~in_blocks]
    model.maintain(updated)
    learn_rows(*model.arrays, *rows, order)
    model.maintain(updated)


@long_kernel
def learn_rows(
    sums: Floats,
    inverse: Floats,
    table: Floats,
    ledger: Floats,
    stats: Floats,
    meter: Floats,
    starts: Offsets,
    columns: Ints,
    values: Floats,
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
def learn_blocks(
    sums: Floats,
    ledger: Floats,
    stats: Floats,
    meter: Floats,
    starts: Offsets,
    columns: Ints,
    values: Floats,
    actions: Ints,
    rewards: Floats,
    weights: Floats,
    order: Offsets,
) -> None:
    """sums += ZᵀWZ by BLAS, for dense rows of stale actions. `order` groups them by action."""
    size = int(meter[SIZE])
    z, weighted = np.empty((_BLOCK_ROWS, size)), np.empty((_BLOCK_ROWS, size))
    product, done = np.empty((size, size)), 0
    while done < len(order):
        action, count = actions[order[done]], 0
        while done < len(order) and count < _BLOCK_ROWS and actions[order[done]] == action:
            row = order[done]
            for column in range(size):
                z[count, column] = 0.0
            z[count, REWARD], z[count, CONSTANT] = rewards[row], 1.0
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                if columns[entry] > DROPPED and abs(values[entry]) >= MIN_MAGNITUDE:
                    z[count, np.uint32(columns[entry])] += values[entry]
            weight = weights[row]
            for column in range(size):
                weighted[count, column] = weight * z[count, column]
            for column in range(size):
                observe(stats, column, z[count, column])
            ledger[action, REWARD_SUM] += rewards[row]
            done, count = done + 1, count + 1
        np.dot(z[:count].T, weighted[:count], product)
        own_sums, flat = sums[action], product.reshape(size * size)
        fade_sums(own_sums, ledger, meter, action)
        for i in range(size):
            add_scaled(own_sums, row_start(i), 1.0, flat, i * size, i + 1)
        ledger[action, COUNT] += count
        meter[EXAMPLES] += count
