"""A long dense batch, read once where checking it and learning it would each take a pass.

Each action's sums are found with the stats that the checks need, but apart from any model. So a
batch that is refused leaves no trace, and one that passes has only its sums left to add.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_bandit.compiled import long_kernel
from stream_bandit.features.batch import MatrixBatch
from stream_bandit.features.context import MAX_CONTEXT_FEATURES
from stream_bandit.features.joined import Joined
from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE, REWARD
from stream_bandit.ids import IdColumn
from stream_bandit.model.blocks import add_blocks
from stream_bandit.model.layout import (
    COUNT,
    EXAMPLES,
    PEAK,
    REBUILDS,
    REWARD_SUM,
    SIZE,
    STALE,
    WEAR,
    Arrays,
    Floats,
    Ints,
    packed_size,
    row_start,
)
from stream_bandit.model.observing import add_lanes
from stream_bandit.model.updates import fade_sums
from stream_bandit.settings.bandit import BanditSettings

# With fewer, the room for the sums costs more than a second pass.
_ROWS_TO_A_COLUMN = 8


class Summed(NamedTuple):
    """Of a batch with these outcomes, by the actions' codes and in the batch's own columns."""

    actions: IdColumn
    rewards: Floats
    sums: Floats
    ledger: Floats
    stats: Floats


def adds_rows_as_given(settings: BanditSettings, times: Any, columns: Mapping[str, Any]) -> bool:
    """Otherwise they are weighed, cut by time or given more features, and summed anew."""
    timed = times is not None and (settings.meaning()["half_life"] or settings.time_to_live)
    placed = columns.get("positions") is not None or columns.get("rows") is not None
    return settings.model == "ridge" and not (settings.weighs_by_propensity or timed or placed)


def sum_ahead(batch: MatrixBatch, actions: IdColumn, rewards: Floats) -> None:
    """Leave the batch `summed` and `observed`, if it is long enough. Its values may be anything."""
    known, size = len(actions.values), FIRST_FEATURE + len(batch.names)
    if (
        len(batch) < _ROWS_TO_A_COLUMN * size * known
        or not 0 < len(batch.names) <= MAX_CONTEXT_FEATURES
    ):
        return
    sums, ledger = np.zeros((known, packed_size(size))), np.zeros((known, WEAR + 1))
    stats, meter = np.zeros((PEAK + 1, size)), np.zeros(REBUILDS + 1)
    meter[SIZE], columns = size, np.arange(FIRST_FEATURE, size, dtype=np.int32)
    with np.errstate(all="ignore"):
        rows = batch, columns, actions.codes, rewards, None
        add_blocks((sums, ledger, stats, meter), *rows, np.ones(known, bool))
    batch.summed = Summed(actions, rewards, sums, ledger, stats)
    batch.observed = stats[:, FIRST_FEATURE:]


def sums_of(examples: Joined) -> Summed | None:
    """The same contexts may come with other outcomes, as they do to the models of shelves."""
    if isinstance(batch := examples.contexts, MatrixBatch) and isinstance(batch.summed, Summed):
        same = batch.summed.actions is examples.actions and batch.summed.rewards is examples.rewards
        return batch.summed if same else None
    return None


def add_summed(arrays: Arrays, summed: Summed, columns: Ints, slots: Ints) -> None:
    """`columns` are those of the batch's names, and `slots` those of its actions' codes."""
    columns = np.concatenate(((REWARD, CONSTANT), columns), dtype=np.int32)
    _add_sums(arrays.sums, arrays.ledger, arrays.meter, summed.sums, summed.ledger, columns, slots)
    stats = arrays.stats[:, columns]
    add_lanes(stats, summed.stats[:, None])
    arrays.stats[:, columns] = stats


@long_kernel
def _add_sums(
    sums: Floats,
    ledger: Floats,
    meter: Floats,
    more_sums: Floats,
    more_ledger: Floats,
    columns: Ints,
    slots: Ints,
) -> None:
    for code, slot in enumerate(slots):
        count = more_ledger[code, COUNT]
        if not count:
            continue
        own, more = sums[slot], more_sums[code]
        fade_sums(own, ledger, meter, slot)
        for i, row in enumerate(columns):
            for j in range(i + 1):
                high, low = max(row, columns[j]), min(row, columns[j])
                own[np.uint64(row_start(high) + low)] += more[np.uint64(row_start(i) + j)]
        ledger[slot, COUNT] += count
        ledger[slot, REWARD_SUM] += more_ledger[code, REWARD_SUM]
        ledger[slot, WEAR] = STALE
        meter[EXAMPLES] += count
