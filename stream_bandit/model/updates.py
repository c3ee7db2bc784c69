"""Kernels that learn: the sums always, and the inverse by Sherman–Morrison while it is current."""

from typing import Any

import numpy as np

from stream_bandit.compiled import inner, kernel
from stream_bandit.features.context import MAX_MAGNITUDE
from stream_bandit.features.encoder import UNREAD, read
from stream_bandit.features.objects import MISSING, address_of, integer_item, list_size
from stream_bandit.features.vocabulary import DROPPED, REWARD, UNKNOWN
from stream_bandit.model.bundle import Bundle
from stream_bandit.model.held import (
    Held,
    add_held_product,
    count_held,
    hold,
    is_worth_holding,
    next_row,
    release_one,
)
from stream_bandit.model.layout import (
    CHECK_AT_WEAR,
    COUNT,
    EPOCH,
    EXAMPLES,
    MIN_MAGNITUDE,
    NEXT_REFIT,
    PRIOR_VARIANCE,
    REWARD_SUM,
    SIZE,
    STALE,
    SUMS_EPOCH,
    THETA,
    UPDATES,
    WEAR,
    Floats,
    Ints,
    add_scaled,
    fade,
    gather,
    is_mostly_set,
    row_start,
    spread_out,
)
from stream_bandit.model.stages import block_kernel
from stream_bandit.model.symmetric import add_product, add_square
from stream_bandit.model.vectors import LANES
from stream_bandit.model.wild import WARM_UP_EXAMPLES, needs_screening, observe

LEARNED, REFIT_DUE, UNUSUAL = range(3)
#: In place of a weight: only tell whether the example is UNUSUAL.
TRIAL = -1.0


def room_to_learn(size: int) -> tuple[Ints, Floats, Floats, Floats]:
    """For z's columns and values, for z with its zeros, and for u = A⁻¹x."""
    padded = size + LANES
    return np.empty(size, np.int32), np.empty(size), np.empty(padded), np.empty(padded)


@inner
def _add_outer(sums: Floats, index: Ints, z: Floats, count: int, weight: float) -> None:
    """sums += w·zzᵀ"""
    if index[count - 1] == count - 1:
        for i in range(count):
            add_scaled(sums, row_start(i), weight * z[i], z, 0, i + 1)
        return
    if is_mostly_set(index, count):
        dense = np.empty(index[count - 1] + 1)
        spread_out(index, z, count, dense)
        for i in range(count):
            add_scaled(sums, row_start(index[i]), weight * z[i], dense, 0, index[i] + 1)
        return
    for i in range(count):
        start, scale = row_start(index[i]), weight * z[i]
        for j in range(i + 1):
            sums[np.uint64(start + index[j])] += scale * z[j]


@inner
def _times(
    matrix: Floats, index: Ints, z: Floats, count: int, dense: Floats, u: Floats
) -> tuple[Ints, Floats]:
    """u = matrix · z, which for a sparse z reads only the lines of its entries.

    `dense` and `u` have LANES entries to spare. Returns z in the form that it was read in.
    """
    size = len(u) - LANES
    for row in range(len(u)):
        u[row] = 0.0
    if 4 * count > size:
        spread_out(index, z, count, dense)
        add_product(matrix, dense, size, u)
        return index[:0], dense[:size]
    for i in range(1, count):
        column, value = index[i], z[i]
        add_scaled(u, 0, value, matrix, row_start(column), column)
        for row in range(column, size):
            u[np.uint64(row)] += value * matrix[np.uint64(row_start(row) + column)]
    return index[:count], z[:count]


@block_kernel
def _step(
    table: Floats,
    ledger: Floats,
    meter: Floats,
    action: int,
    index: Ints,
    z: Floats,
    count: int,
    weight: float,
    u: Floats,
) -> float:
    """With u = A⁻¹x and g = w / (1 + w·xᵀu): θ += g·(r − xᵀθ)·u. Returns g, for A⁻¹ −= g·uuᵀ."""
    variance, error, own = 0.0, z[0], np.uint64(action)
    for i in range(1, count):
        variance += z[i] * u[np.uint32(index[i])]
        error -= z[i] * table[THETA, np.uint32(index[i]), own]
    gain = weight / (1 + weight * variance)
    for row in range(1, int(meter[SIZE])):
        if u[row] != 0:
            table[THETA, row, own] += gain * error * u[row]
    # The further an update moves the inverse, the more digits it can lose.
    ledger[action, WEAR] += 1 + weight * variance if variance >= 0 else STALE
    meter[UPDATES] += 1
    return gain


@inner
def fade_sums(own_sums: Floats, ledger: Floats, meter: Floats, action: int) -> None:
    if ledger[action, SUMS_EPOCH] != meter[EPOCH]:
        kept = fade(meter[EPOCH] - ledger[action, SUMS_EPOCH])
        for at in range(row_start(int(meter[SIZE]))):
            own_sums[at] *= kept
        ledger[action, SUMS_EPOCH] = meter[EPOCH]


@inner
def learn_entries(
    sums: Floats,
    inverse: Floats,
    table: Floats,
    ledger: Floats,
    stats: Floats,
    meter: Floats,
    action: int,
    index: Ints,
    z: Floats,
    count: int,
    weight: float,
) -> None:
    fade_sums(sums[action], ledger, meter, action)
    _add_outer(sums[action], index, z, count, weight)
    _count(ledger, stats, meter, action, index, z, count)
    if ledger[action, WEAR] < STALE:
        size = int(meter[SIZE])
        dense, u = np.empty(size + LANES), np.empty(size + LANES)
        _times(inverse[action], index, z, count, dense, u)
        gain = _step(table, ledger, meter, action, index, z, count, weight, u)
        add_square(inverse[action], -gain, u, size)


@block_kernel
def _count(
    ledger: Floats, stats: Floats, meter: Floats, action: int, index: Ints, z: Floats, count: int
) -> None:
    for i in range(count):
        observe(stats, index[i], z[i])
    ledger[action, COUNT] += 1
    ledger[action, REWARD_SUM] += z[0]
    meter[EXAMPLES] += 1


@block_kernel
def _is_unusual(stats: Floats, examples: float, columns: Ints, values: Floats) -> bool:
    for entry in range(len(columns)):
        column, value = columns[entry], values[entry]
        if column == UNKNOWN or not abs(value) <= MAX_MAGNITUDE:
            return True
        if column != DROPPED and abs(value) >= MIN_MAGNITUDE:
            at: Any = np.uint32(column)
            if stats[PRIOR_VARIANCE, at] == 0 or needs_screening(stats, at, value, examples):
                return True
    return False


@inner
def _add_example(
    sums: Floats,
    held: Held,
    action: int,
    index: Ints,
    z: Floats,
    count: int,
    weight: float,
    size: int,
) -> None:
    if is_worth_holding(held, count, size):
        spread_out(index, z, count, next_row(held, action))
        hold(sums, held, action, weight, size)
        return
    if count_held(held, action):  # they came first
        release_one(sums, held, action, size)
    _add_outer(sums[action], index, z, count, weight)


@inner
def _add_update(
    inverse: Floats, held: Held, action: int, scale: float, u: Floats, size: int
) -> None:
    nonzero = 0
    for row in range(size):
        nonzero += u[row] != 0
    if not is_worth_holding(held, nonzero, size):
        add_square(inverse[action], scale, u, size)
        return
    kept = next_row(held, action)
    for row in range(size):
        kept[row] = u[row]
    hold(inverse, held, action, scale, size)


@kernel
def learn_one(
    bundle: Bundle, context: Any, placed: Any, action: int, reward: float, weight: float
) -> int:
    """Learn an example, unless it is UNUSUAL: invalid, wild, or the first to set a feature.

    `placed` lists the columns of its placement.
    """
    sums, inverse, table, ledger, stats, meter, (examples, updates), reader, room = bundle.arrays
    (index, z, dense, u), size = room, int(meter[SIZE])
    length, (_, _, _, columns, values) = read(reader, address_of(context)), reader
    if length == MISSING:
        return UNREAD
    for at in range(list_size(address_of(placed))):
        columns[length], values[length] = integer_item(address_of(placed), at), 1.0
        length += 1
    if meter[EXAMPLES] + 1 == WARM_UP_EXAMPLES:  # it shows what was wild even in its zero fields
        return UNUSUAL
    if not abs(reward) <= MAX_MAGNITUDE or needs_screening(stats, REWARD, reward, meter[EXAMPLES]):
        return UNUSUAL
    if _is_unusual(stats, meter[EXAMPLES], columns[:length], values[:length]):
        return UNUSUAL
    if weight == TRIAL:
        return LEARNED
    # A check long overdue means that nobody reads this action. One rebuild, when somebody does,
    # then costs less than keeping up.
    if ledger[action, WEAR] >= 2 * CHECK_AT_WEAR:
        ledger[action, WEAR] = STALE
    count = gather(columns, values, 0, length, reward, index, z)
    fade_sums(sums[action], ledger, meter, action)
    _add_example(sums, examples, action, index, z, count, weight, size)
    _count(ledger, stats, meter, action, index, z, count)
    if ledger[action, WEAR] < STALE:
        own, x = _times(inverse[action], index, z, count, dense, u)
        add_held_product(updates, action, own, x, u[:size])
        gain = _step(table, ledger, meter, action, index, z, count, weight, u)
        _add_update(inverse, updates, action, -gain, u, size)
    return REFIT_DUE if meter[EXAMPLES] >= meter[NEXT_REFIT] else LEARNED
