"""Kernels that learn: the sums always, and the inverse by Sherman–Morrison while it is current."""

import numpy as np

from stream_bandit.features.context import MAX_MAGNITUDE
from stream_bandit.features.vocabulary import DROPPED, REWARD, UNKNOWN
from stream_bandit.model.bundle import Bundle
from stream_bandit.model.layout import (
    CHECK_AT_WEAR,
    COUNT,
    ENERGY,
    EPOCH,
    EXAMPLES,
    MIN_MAGNITUDE,
    NEXT_REFIT,
    PRIOR_VARIANCE,
    REWARD_SUM,
    SIZE,
    STALE,
    SUMS_EPOCH,
    SUPPORT,
    THETA,
    UPDATES,
    WEAR,
    Floats,
    Ints,
    Offsets,
    add_scaled,
    fade,
    gather,
    inner,
    kernel,
    long_kernel,
    multiply,
    row_start,
)

LEARNED, REFIT_DUE, UNUSUAL = range(3)
WILD_RATIO = 1e6
WARM_UP_EXAMPLES = 100
WARM_UP_SUPPORT = 5
TAME, WILD_REWARD = -1, -2


@inner
def _is_wild(stats: Floats, column: int, value: float, examples: float) -> bool:
    support, energy = stats[SUPPORT, column], stats[ENERGY, column]
    wild: bool = value * value * support > WILD_RATIO**2 * energy
    return wild and examples >= WARM_UP_EXAMPLES and support >= WARM_UP_SUPPORT


@inner
def _observe(stats: Floats, column: int, value: float) -> None:
    if abs(value) >= MIN_MAGNITUDE:
        stats[SUPPORT, column] += 1
        stats[ENERGY, column] += value * value


@inner
def _add_outer(sums: Floats, index: Ints, z: Floats, count: int, weight: float) -> None:
    """sums += w·zzᵀ"""
    if index[count - 1] == count - 1:
        for i in range(count):
            add_scaled(sums, row_start(i), weight * z[i], z, 0, i + 1)
        return
    for i in range(count):
        start, scale = row_start(index[i]), weight * z[i]
        for j in range(i + 1):
            sums[np.uint64(start + index[j])] += scale * z[j]


@inner
def _times_sparse(matrix: Floats, index: Ints, z: Floats, count: int, size: int) -> Floats:
    """matrix · z, which for a sparse z reads only the rows of its entries."""
    product = np.zeros(2 * size)
    if 4 * count > size:
        dense = product[size:]
        for i in range(count):
            dense[index[i]] = z[i]
        multiply(matrix, dense, size, product)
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
    for row in range(1, size):
        if u[row] != 0:
            add_scaled(inverse, row_start(row), -gain * u[row], u, 0, row + 1)
            table[THETA, row, action] += gain * error * u[row]
    return 1 + weight * variance if variance >= 0 else STALE


@inner
def _learn(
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
    size, own_sums = int(meter[SIZE]), sums[action]
    if ledger[action, SUMS_EPOCH] != meter[EPOCH]:
        kept = fade(meter[EPOCH] - ledger[action, SUMS_EPOCH])
        for at in range(row_start(size)):
            own_sums[at] *= kept
        ledger[action, SUMS_EPOCH] = meter[EPOCH]
    _add_outer(own_sums, index, z, count, weight)
    for i in range(count):
        _observe(stats, index[i], z[i])
    ledger[action, COUNT] += 1
    ledger[action, REWARD_SUM] += z[0]
    meter[EXAMPLES] += 1
    if ledger[action, WEAR] < STALE:
        ledger[action, WEAR] += _rank_one(
            inverse[action], table, action, index, z, count, weight, size
        )
        meter[UPDATES] += 1


@kernel
def learn_one(bundle: Bundle, length: int, action: int, reward: float, weight: float) -> int:
    """Learn an example, unless it is UNUSUAL: invalid, wild, or the first to set a feature."""
    sums, inverse, table, ledger, stats, meter, columns, values, index, z = bundle.arrays
    if not abs(reward) <= MAX_MAGNITUDE or _is_wild(stats, REWARD, reward, meter[EXAMPLES]):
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
                or _is_wild(stats, column, value, meter[EXAMPLES])
            )
        ):
            return UNUSUAL
    # A check long overdue means that nobody reads this action. One rebuild, when somebody does,
    # then costs less than keeping up.
    if ledger[action, WEAR] >= 2 * CHECK_AT_WEAR:
        ledger[action, WEAR] = STALE
    count = gather(columns, values, 0, length, reward, index, z)
    _learn(sums, inverse, table, ledger, stats, meter, action, index, z, count, weight)
    return REFIT_DUE if meter[EXAMPLES] >= meter[NEXT_REFIT] else LEARNED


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
        _learn(
            sums, inverse, table, ledger, stats, meter, actions[row], index, z, count, weights[row]
        )


@long_kernel
def screen_rows(
    stats: Floats,
    examples: float,
    starts: Offsets,
    codes: Ints,
    values: Floats,
    rewards: Floats,
    verdicts: Offsets,
) -> None:
    """Give each row's wild entry, or WILD_REWARD, or TAME, as if learning one row at a time.

    `stats` is a copy, by the batch's own codes and with the reward last. Tame rows are added to it.
    """
    last = stats.shape[1] - 1
    for row in range(len(rewards)):
        verdict = WILD_REWARD if _is_wild(stats, last, rewards[row], examples) else TAME
        for entry in range(starts[row], starts[row + 1]):
            if _is_wild(stats, codes[entry], values[entry], examples):
                verdict = entry
        verdicts[row] = verdict
        if verdict == TAME:
            examples += 1
            _observe(stats, last, rewards[row])
            for entry in range(starts[row], starts[row + 1]):
                _observe(stats, codes[entry], values[entry])
