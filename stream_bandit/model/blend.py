"""Kernels that put what actions share in place of their common prior, one context at a time."""

import numpy as np

from stream_bandit.compiled import kernel
from stream_bandit.features.vocabulary import CONSTANT, DROPPED, FIRST_FEATURE, UNKNOWN
from stream_bandit.model.layout import (
    ANCHOR,
    CENTRE,
    PRIOR_MEAN,
    PRIOR_VARIANCE,
    PULL,
    SIZE,
    Floats,
    Ints,
    Offsets,
    gather,
)
from stream_bandit.model.predict import unseen_variance


@kernel
def prior_at(
    table: Floats, stats: Floats, meter: Floats, actions: Ints, columns: Ints, values: Floats
) -> tuple[Floats, Floats, float, float]:
    """The dense x, each action's prior mean there, and xᵀΛ⁻¹x: the level's part, and all of it."""
    size = int(meter[SIZE])
    index, z = np.empty(size, np.int32), np.empty(size)
    x, means = np.zeros(size), np.zeros(len(actions))
    variance = unseen_variance(stats, meter, columns, values, 0, len(values))
    along = at_centre = 0.0
    for i in range(1, gather(columns, values, 0, len(values), 0.0, index, z)):
        column = index[i]
        x[column] = z[i]
        variance += z[i] * z[i] * stats[PRIOR_VARIANCE, column]
        along += z[i] * stats[PRIOR_VARIANCE, column] * stats[CENTRE, column]
        for k in range(len(actions)):
            means[k] += z[i] * (stats[PRIOR_MEAN, column] + table[PULL, column, actions[k]])
    for column in range(size):
        at_centre += stats[CENTRE, column] ** 2 * stats[PRIOR_VARIANCE, column]
    damping = 1 + meter[ANCHOR] * at_centre
    variance = max(variance - meter[ANCHOR] * along * along / damping, 0.0)
    level = at_centre / damping if meter[ANCHOR] else stats[PRIOR_VARIANCE, CONSTANT]
    return x, means, min(level, variance), variance


@kernel
def read_features(
    effects: Floats,
    spread: Floats,
    novelty: float,
    within: Floats,
    firsts: Floats,
    rows: Ints,
    starts: Offsets,
    stops: Offsets,
    columns: Ints,
    values: Floats,
) -> Floats:
    """For each candidate with the features f: fᵀ·effects, fᵀ·spread·f, fᵀ·within, and the mean of
    that last over its examples. Without features it has those of its examples, or else NaN.
    """
    size, found = len(effects), np.full((4, len(rows)), np.nan)
    index, f = np.empty(firsts.shape[1], np.int32), np.empty(firsts.shape[1])
    for k in range(len(rows)):
        own, variance = firsts[rows[k]], 0.0
        has_examples = own[CONSTANT] > 1e-200
        count = gather(columns, values, starts[k], stops[k], 0.0, index, f)
        for entry in range(starts[k], stops[k]):
            if columns[entry] != DROPPED and (columns[entry] == UNKNOWN or columns[entry] >= size):
                variance += novelty * (values[entry] != 0)
        if starts[k] == stops[k]:
            if not has_examples:
                continue
            for column in range(FIRST_FEATURE, size):
                if own[column] != 0:
                    index[count], f[count] = column, own[column] / own[CONSTANT]
                    count += 1
        while index[count - 1] >= size:
            count -= 1
        effect = now = usual = 0.0
        for i in range(1, count):
            effect += f[i] * effects[index[i]]
            now += f[i] * within[index[i]]
            for j in range(1, count):
                variance += f[i] * f[j] * spread[index[i], index[j]]
        for column in range(size if has_examples else 0):
            usual += own[column] * within[column]
        found[0, k], found[1, k], found[2, k] = effect, variance, now
        found[3, k] = usual / own[CONSTANT] if has_examples else 0.0
    return found


def with_prior(
    means: Floats, variances: Floats, old: tuple[Floats, float], shifts: Floats, spreads: Floats
) -> tuple[Floats, Floats]:
    """The posterior had its prior's mean been `shifts` higher, and its variance `spreads`.

    The action's own examples keep their evidence, so they take over as they come.
    """
    prior_means, prior_variance = old
    left = np.clip(variances / prior_variance, 0, 1)
    scales = 1 / (left + (1 - left) * spreads / prior_variance)
    own = spreads / prior_variance * scales
    return prior_means + own * (means - prior_means) + left * scales * shifts, variances * own
