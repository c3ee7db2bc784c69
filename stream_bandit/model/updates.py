"""Kernels that learn: the sums always, and the inverse by Sherman–Morrison while it is current."""

from typing import Any

import numpy as np

from stream_bandit.compiled import inner, kernel
from stream_bandit.features.context import MAX_MAGNITUDE
from stream_bandit.features.encoder import UNREAD, read
from stream_bandit.features.objects import MISSING, address_of, integer_item, list_size
from stream_bandit.features.vocabulary import DROPPED, REWARD, UNKNOWN
from stream_bandit.model.bundle import Bundle
from stream_bandit.model.held import hold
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
    multiply,
    row_start,
    spread_out,
)
from stream_bandit.model.symmetric import SHORTEST, add_product, add_square
from stream_bandit.model.vectors import LANES
from stream_bandit.model.wild import WARM_UP_EXAMPLES, needs_screening, observe

LEARNED, REFIT_DUE, UNUSUAL = range(3)
#: In place of a weight: only tell whether the example is UNUSUAL.
TRIAL = -1.0


@inner
def _add_outer(sums: Floats, index: Ints, z: Floats, count: int, weight: float) -> None:
    """sums += w·zzᵀ"""
    if index[count - 1] == count - 1:
        for i in range(count):
            add_scaled(sums, row_start(i), weight * z[i], z, 0, i + 1)
        return
    if is_mostly_set(index, count):
        dense = spread_out(index, z, count)
        for i in range(count):
            add_scaled(sums, row_start(index[i]), weight * z[i], dense, 0, index[i] + 1)
        return
    for i in range(count):
        start, scale = row_start(index[i]), weight * z[i]
        for j in range(i + 1):
            sums[np.uint64(start + index[j])] += scale * z[j]


@inner
def _times_sparse(matrix: Floats, index: Ints, z: Floats, count: int, size: int) -> Floats:
    """matrix · z, which for a sparse z reads only the rows of its entries."""
    product = np.zeros(2 * (size + LANES))
    if 4 * count > size:
        dense = product[size + LANES :]
        for i in range(count):
            dense[index[i]] = z[i]
        if size < SHORTEST:
            multiply(matrix, dense, size, product)
        else:
            add_product(matrix, dense, size, product)
        return product
    for i in range(1, count):
        column = index[i]
        add_scaled(product, 0, z[i], matrix, row_start(column), column)
        for row in range(column, size):
            product[row] += z[i] * matrix[np.uint64(row_start(row) + column)]
    return product


@kernel
def _rank_one(
    inverse: Floats,
    table: Floats,
    action: int,
    index: Ints,
    z: Floats,
    count: int,
    weight: float,
    size: int,
) -> float:
    """With u = A⁻¹x and g = w / (1 + w·xᵀu): A⁻¹ −= g·uuᵀ and θ += g·(r − xᵀθ)·u.

    Returns the wear. The further an update moves the inverse, the more digits it can lose.
    """
    u = _times_sparse(inverse, index, z, count, size)
    variance, error = 0.0, z[0]
    for i in range(1, count):
        variance += z[i] * u[index[i]]
        error -= z[i] * table[THETA, index[i], action]
    gain = weight / (1 + weight * variance)
    add_square(inverse, -gain, u, size)
    for row in range(1, size):
        if u[row] != 0:
            table[THETA, row, action] += gain * error * u[row]
    return 1 + weight * variance if variance >= 0 else STALE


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
    _follow_sums(inverse, table, ledger, stats, meter, action, index, z, count, weight)


@inner
def _follow_sums(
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
    for i in range(count):
        observe(stats, index[i], z[i])
    ledger[action, COUNT] += 1
    ledger[action, REWARD_SUM] += z[0]
    meter[EXAMPLES] += 1
    if ledger[action, WEAR] < STALE:
        ledger[action, WEAR] += _rank_one(
            inverse[action], table, action, index, z, count, weight, int(meter[SIZE])
        )
        meter[UPDATES] += 1


@kernel
def learn_one(
    bundle: Bundle, context: Any, placed: Any, action: int, reward: float, weight: float
) -> int:
    """Learn an example, unless it is UNUSUAL: invalid, wild, or the first to set a feature.

    `placed` lists the columns of its placement.
    """
    sums, inverse, table, ledger, stats, meter, held, reader, index, z = bundle.arrays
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
    for entry in range(length):
        column, value = columns[entry], values[entry]
        if column == UNKNOWN or not abs(value) <= MAX_MAGNITUDE:
            return UNUSUAL
        if (
            column != DROPPED
            and abs(value) >= MIN_MAGNITUDE
            and (
                stats[PRIOR_VARIANCE, column] == 0
                or needs_screening(stats, column, value, meter[EXAMPLES])
            )
        ):
            return UNUSUAL
    if weight == TRIAL:
        return LEARNED
    # A check long overdue means that nobody reads this action. One rebuild, when somebody does,
    # then costs less than keeping up.
    if ledger[action, WEAR] >= 2 * CHECK_AT_WEAR:
        ledger[action, WEAR] = STALE
    count = gather(columns, values, 0, length, reward, index, z)
    fade_sums(sums[action], ledger, meter, action)
    if not hold(sums, held, action, index, z, count, weight):
        _add_outer(sums[action], index, z, count, weight)
    _follow_sums(inverse, table, ledger, stats, meter, action, index, z, count, weight)
    return REFIT_DUE if meter[EXAMPLES] >= meter[NEXT_REFIT] else LEARNED
