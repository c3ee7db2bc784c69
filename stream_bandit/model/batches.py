"""Many examples at a time: by rank-one updates for an action that has few, else by sums alone."""

from typing import Any

import numpy as np

from stream_bandit.compiled import compiler, long_kernel
from stream_bandit.features.batch import ContextBatch
from stream_bandit.model.blocks import add_blocks
from stream_bandit.model.entries import (
    is_dense,
    sparse_entries,
)
from stream_bandit.model.grouping import group, shares_of
from stream_bandit.model.layout import (
    NEXT_REFIT,
    STALE,
    WEAR,
    Floats,
    Ints,
    Offsets,
    gather,
    packed_size,
)
from stream_bandit.model.ridge import RidgeModel
from stream_bandit.model.updates import learn_entries
from stream_bandit.model.vectors import (
    LANES,
    prefetch,
)

_CACHE_BYTES = 2**20
_LARGE_BATCH = 1024
_FEWEST_IN_BLOCKS = 4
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
        learned = sums, ledger, stats, meter
        add_blocks(learned, contexts, columns, actions, rewards, weights, in_blocks)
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
