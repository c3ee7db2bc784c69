"""How the model lies in memory, and the pieces that every kernel is made of.

An example is z = (reward, 1, features…), so the one matrix Σ w·zzᵀ holds Σ w·r², Σ w·r, Σ w, b
and G. Symmetric matrices are packed by rows of the lower triangle: a new feature only appends.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import inner, kernel
from stream_bandit.features.context import MAX_MAGNITUDE
from stream_bandit.features.vocabulary import CONSTANT, DROPPED, FIRST_FEATURE, REWARD

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Offsets = NDArray[np.int64]

# Planes of `table`. The ceiling c has xᵀA⁻¹x ≤ Σ cᵢxᵢ², and stays valid as A grows.
# The tight one has it only for an x of at most FEW entries.
# The pull is what an action's prior mean has beyond the shared one.
THETA, CEILING, TIGHT_CEILING, PULL = range(4)
FEW = 16
# Columns of `ledger`. Wear measures the updates since the inverse was last checked.
COUNT, REWARD_SUM, SUMS_EPOCH, WEAR = range(4)
# Rows of `stats`: how often a column was set, its Σx² without the largest x², that largest one,
# how many wild values it refused, and its prior (variance 0 until it is set).
SUPPORT, ENERGY, PEAK, REFUSED, PRIOR_MEAN, PRIOR_VARIANCE, CENTRE = range(7)
# Entries of `meter`.
SIZE, ACTIONS, EXAMPLES, EPOCH, NEXT_REFIT = range(5)
PENALTY, ANCHOR, PINNED, NOISE, UPDATES, REBUILDS = range(5, 11)

CHECK_AT_WEAR = 32.0
STALE = np.inf
EPOCHS_PER_HALF_LIFE = 32
# Smaller values count as zero: their squares could not be divided by.
MIN_MAGNITUDE = 1 / MAX_MAGNITUDE
_MOVES_TO_ALLOCATE = 16
_LONG = 48


class Arrays(NamedTuple):
    """The whole model. Each axis may have spare room beyond SIZE columns and ACTIONS actions."""

    sums: Floats  # [action, packed] Σ w·zzᵀ as of the action's SUMS_EPOCH
    inverse: Floats  # [action, packed] A⁻¹, unless the wear is STALE
    table: Floats  # [plane, column, action]
    ledger: Floats  # [action, column of the ledger]
    stats: Floats  # [row of the stats, column]
    meter: Floats


def packed_size(size: int) -> int:
    return size * (size + 1) // 2


def most_pairs(size: int) -> int:
    """That a z has without being `is_mostly_set`. It is never less than `size`."""
    return packed_size(min(size, max(_LONG, size // 3)))


def packed_positions(columns: NDArray[Any]) -> Offsets:
    """Where each pair of these columns lies in a packed matrix."""
    high = np.maximum.outer(columns, columns).astype(np.int64)
    positions: Offsets = high * (high + 1) // 2 + np.minimum.outer(columns, columns)
    return positions


def mean_squares(stats: Floats) -> Floats:
    """Each column's mean x² over the rows where it is set, or 0 if there are none."""
    means: Floats = (stats[ENERGY] + stats[PEAK]) / np.maximum(stats[SUPPORT], 1)
    return means


@inner
def row_start(row: int) -> int:
    return (row * (row + 1)) >> 1


@inner
def dot(left: Floats, left_at: int, right: Floats, right_at: int, length: int) -> float:
    # Unsigned indices spare the check for negative ones, which would stop vectorisation.
    total = 0.0
    for i in range(length):
        total += left[np.uint64(left_at + i)] * right[np.uint64(right_at + i)]
    return total


@inner
def add_scaled(
    target: Floats, target_at: int, scale: float, source: Floats, source_at: int, length: int
) -> None:
    for i in range(length):
        target[np.uint64(target_at + i)] += scale * source[np.uint64(source_at + i)]


@inner
def fade(epochs: float) -> float:
    return 1.0 if epochs == 0 else 0.5 ** (epochs / EPOCHS_PER_HALF_LIFE)


@inner
def is_mostly_set(index: Ints, count: int) -> bool:
    """Whether z is long and full enough that whole rows of a matrix are quicker than its pairs."""
    mostly: bool = count >= _LONG and 3 * count > index[count - 1]
    return mostly


@inner
def spread_out(index: Ints, z: Floats, count: int, dense: Floats) -> None:
    for column in range(len(dense)):
        dense[column] = 0.0
    for i in range(count):
        dense[np.uint32(index[i])] = z[i]


@kernel
def _gather_unordered(
    columns: Ints, values: Floats, start: int, stop: int, last: int, index: Ints, z: Floats
) -> int:
    # z can be packed in place, since no entry moves to the right.
    dense, count = z if len(z) > last else np.empty(last + 1), np.uint64(FIRST_FEATURE)
    dense[FIRST_FEATURE : last + 1] = 0.0
    for entry in range(start, stop):
        if columns[np.uint64(entry)] > DROPPED and abs(values[np.uint64(entry)]) >= MIN_MAGNITUDE:
            dense[np.uint32(columns[np.uint64(entry)])] += values[np.uint64(entry)]
    for column in range(FIRST_FEATURE, last + 1):  # no branch, as it could not be foreseen
        value = dense[np.uint64(column)]
        index[count], z[count] = column, value
        count += np.uint64(value != 0)
    return int(np.int64(count))


@inner
def gather(
    columns: Ints, values: Floats, start: int, stop: int, reward: float, index: Ints, z: Floats
) -> int:
    """Write the nonzero entries of z in rising order of column, and return their number."""
    index[0], index[1], z[0], z[1] = REWARD, CONSTANT, reward, 1.0
    last: Any = np.int64(CONSTANT)
    unordered = False
    for entry in range(start, stop):
        last = max(last, columns[np.uint64(entry)])
    for entry in range(start + 1, stop):
        unordered |= columns[np.uint64(entry)] < columns[np.uint64(entry - 1)]
    # Sorting n entries by insertion takes n²/4 moves, against a pass over all columns.
    if unordered and (stop - start) ** 2 > 4 * (last + _MOVES_TO_ALLOCATE):
        first: Any = np.int64(start)  # a literal would compile the kernel a second time
        return _gather_unordered(columns, values, first, stop, last, index, z)
    count = FIRST_FEATURE
    for entry in range(start, stop):
        column, value = columns[np.uint64(entry)], values[np.uint64(entry)]
        if column <= DROPPED or abs(value) < MIN_MAGNITUDE:
            continue
        at = count
        while index[np.uint64(at - 1)] > column:
            at -= 1
        if index[np.uint64(at - 1)] == column:
            z[at - 1] += value
            continue
        for moved in range(count, at, -1):
            index[moved], z[moved] = index[moved - 1], z[moved - 1]
        index[np.uint64(at)], z[np.uint64(at)] = column, value
        count += 1
    return count
