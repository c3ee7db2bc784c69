"""Training: one Kalman step for each row, with a covariance for each term."""

import math

import numpy as np

from stream_bandit.compiled import inner, kernel, long_kernel
from stream_bandit.factors.layout import (
    ABSENT,
    BIAS,
    CONTEXT_NUMBER,
    COUNT,
    EPISODE,
    GAIN,
    ITEM,
    ITEM_NUMBER,
    KIND_BITS,
    MEAN,
    RESIDUAL,
    ROOT,
    SINCE,
    SLOT,
    TOP_POSITION,
    TOP_ROW,
    TRAINED,
    UNIT,
    VECTORS,
    WIDTH,
    Floats,
    Places,
    Table,
    Terms,
)
from stream_bandit.factors.scales import observe, reward_scale, tamed
from stream_bandit.factors.score import (
    NO_SIDE,
    SIDES,
    Singles,
    add_term,
    chance,
    input_of,
    project,
    score,
)
from stream_bandit.factors.vectors import add_scaled, dot

#: Under the squared loss, a score of 1 is so many standard deviations of the reward.
USUAL_GAIN = 0.5
# Terms that come together share their evidence, which their separate covariances cannot show.
EVIDENCE = 0.7
_LEAST_BIAS_DEVIATION = 0.03  # the bias must keep up with the mean reward
_WILD_NUMBER, _WILD_REWARD = 10.0, 300.0  # standard deviations
_LEAST_RESIDUAL = 1e-3


@inner
def _logistic_step(logit: float, variance: float, y: float, weight: float) -> tuple[float, float]:
    """The score's move for each unit of variance, and the row's precision."""
    p = chance(logit, variance)
    precision = weight * p * (1 - p)
    move = variance * weight * (y - p) / (1 + precision * variance)
    # The slope over the whole move, so that a heavy click on an unlikely item cannot overshoot.
    slope = (chance(logit + move, variance) - p) / move if abs(move) > 1e-3 else p * (1 - p)
    return weight * (y - p) / (1 + weight * max(slope, p * (1 - p)) * variance), precision


@inner
def _update(
    beliefs: Singles, place: int, phis: Singles, at: int, step: float, shrink: float
) -> None:
    """Potter's square-root form, in which rounding cannot make a variance negative."""
    spare = len(phis) - 1
    for j in range(WIDTH):
        phis[spare, j] = 0
    for k in range(WIDTH):
        add_scaled(phis, spare, phis[at, k], beliefs, place * VECTORS + ROOT + k)
    add_scaled(beliefs, place * VECTORS + MEAN, step, phis, spare)
    for k in range(WIDTH):
        add_scaled(beliefs, place * VECTORS + ROOT + k, -shrink * phis[at, k], phis, spare)


@kernel
def _note_reward(stats: Floats, meter: Floats, reward: float, weight: float, auto: bool) -> None:
    if auto and meter[GAIN] == 0 and reward != 0:
        if meter[UNIT] == 0 and reward > 0:
            meter[UNIT] = reward
        elif reward != meter[UNIT]:
            # A trained logistic model keeps its meaning, since σ′ is the variance of a yes or no.
            _, unit, noise = reward_scale(stats, meter)
            trained = meter[TRAINED] > 4 * EPISODE and meter[UNIT] > 0
            meter[GAIN] = noise / unit if trained else USUAL_GAIN
    if meter[GAIN]:
        reward = tamed(stats, BIAS, reward, _WILD_REWARD)
    stats[BIAS, COUNT] += 1
    observe(stats, BIAS, reward, weight)


@kernel
def _note_terms(stats: Floats, meter: Floats, rows: Terms, places: Places, row: int) -> None:
    starts, keys, values = rows
    for entry in range(starts[row], starts[row + 1]):
        place, key = places[entry], keys[entry]
        if place <= BIAS:
            continue
        if stats[place, COUNT] == 0:
            stats[place, SINCE] = meter[TRAINED]
        stats[place, COUNT] += 1
        kind = key & KIND_BITS
        if kind in (CONTEXT_NUMBER, ITEM_NUMBER):
            observe(stats, place, tamed(stats, place, values[entry], _WILD_NUMBER), 1.0)
        elif kind == SLOT:
            top = TOP_ROW if key & 8 else TOP_POSITION
            meter[top] = min(meter[top], key >> 4)
    meter[TRAINED] += 1


@long_kernel
def train(
    table: Table, rows: Terms, places: Places, rewards: Floats, weights: Floats, auto: bool
) -> None:
    """Learn the rows in order. Each episode first adds all of its rows to the moments."""
    _, beliefs, stats, _, meter = table
    starts, keys, values = rows
    longest = np.diff(starts).max()
    xs, phis = np.empty(longest), np.empty((longest + 1, WIDTH), np.float32)
    sums = np.zeros((NO_SIDE + 1, WIDTH), np.float32)
    gradients = np.zeros_like(sums)
    sizes = np.empty(NO_SIDE + 1)
    offset = unit = 0.0
    for row in range(len(rewards)):
        if row % EPISODE == 0:
            for ahead in range(row, min(row + EPISODE, len(rewards))):
                _note_reward(stats, meter, rewards[ahead], weights[ahead], auto)
                _note_terms(stats, meter, rows, places, ahead)
            offset, unit, _ = reward_scale(stats, meter)
            beliefs[BIAS, ROOT, 0] = max(beliefs[BIAS, ROOT, 0], _LEAST_BIAS_DEVIATION)

        first, length = starts[row], starts[row + 1] - starts[row]
        sums[:], sizes[:] = 0, 0
        for at in range(length):
            place, kind = places[first + at], keys[first + at] & KIND_BITS
            xs[at] = 0
            if place != ABSENT:
                xs[at], size = input_of(stats, place, kind, values[first + at], meter[TRAINED])
                sizes[SIDES[kind]] += size
        for side in range(NO_SIDE):
            sizes[side] = 1 / math.sqrt(max(sizes[side], 1.0))
        for at in range(length):
            if xs[at]:
                kind = keys[first + at] & KIND_BITS
                xs[at] *= sizes[SIDES[kind]] if kind < ITEM else 1.0
                add_term(sums, SIDES[kind], beliefs, places[first + at], xs[at])
        f, variance = score(sums, gradients), 0.0
        for at in range(length):
            if xs[at]:
                side = SIDES[keys[first + at] & KIND_BITS]
                own = project(beliefs, places[first + at], gradients, side, phis, at)
                variance += xs[at] ** 2 * own

        if meter[GAIN] == 0:
            step, precision = _logistic_step(
                offset + f, variance, rewards[row] / unit, weights[row]
            )
        else:
            error = (tamed(stats, BIAS, rewards[row], _WILD_REWARD) - offset) / unit - f
            precision = weights[row] * meter[GAIN] ** 2 / meter[RESIDUAL]
            step = precision * error / (1 + precision * variance)
            change = (error * meter[GAIN]) ** 2 - meter[RESIDUAL]
            residual = meter[RESIDUAL] + change / (10 + meter[TRAINED] / 4)
            meter[RESIDUAL] = max(residual, _LEAST_RESIDUAL)
        gain = EVIDENCE * precision / (1 + precision * variance)
        for at in range(length):
            if xs[at]:
                x, own = xs[at], dot(phis, at, phis, at)
                shrink = gain * x * x / (1 + math.sqrt(max(1 - gain * x * x * own, 0.0)))
                _update(beliefs, places[first + at], phis, at, step * x, shrink)
