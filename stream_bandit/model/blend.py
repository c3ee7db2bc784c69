"""Kernels that put what actions share in place of their common prior, one context at a time."""

import numpy as np

from stream_bandit.compiled import kernel
from stream_bandit.features.vocabulary import CONSTANT, DROPPED, FIRST_FEATURE, UNKNOWN
from stream_bandit.model.layout import (
    ANCHOR,
    CENTRE,
    MIN_MAGNITUDE,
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
    room = size
    for k in range(len(rows)):
        room = max(room, 1 + stops[k] - starts[k])
    index, f = np.full(room, CONSTANT, np.uint32), np.ones(room)
    for k in range(len(rows)):
        row, variance = np.uint64(rows[k]), 0.0
        has_examples = firsts[row, CONSTANT] > 1e-200
        count = 1  # the entries need no order, and two may share a column
        for entry in range(starts[k], stops[k]):
            column, value = columns[np.uint64(entry)], values[np.uint64(entry)]
            if column != DROPPED and (column == UNKNOWN or column >= size):
                variance += novelty * (value != 0)
            elif column != DROPPED and abs(value) >= MIN_MAGNITUDE:
                index[count], f[count] = column, value
                count += 1
        if starts[k] == stops[k]:
            if not has_examples:
                continue
            for column in range(FIRST_FEATURE, size):
                if firsts[row, column] != 0:
                    index[count], f[count] = column, firsts[row, column] / firsts[row, CONSTANT]
                    count += 1
        effect = now = usual = 0.0
        for i in range(count):
            effect += f[i] * effects[index[i]]
            now += f[i] * within[index[i]]
            for j in range(count):
                variance += f[i] * f[j] * spread[index[i], index[j]]
        for column in range(size if has_examples else 0):
            usual += firsts[row, column] * within[column]
        found[0, k], found[1, k], found[2, k] = effect, variance, now
        found[3, k] = usual / firsts[row, CONSTANT] if has_examples else 0.0
    return found


@kernel
def blend(
    means: Floats,
    widths: Floats,
    prior_means: Floats,
    prior_variance: float,
    shelved: Floats,
    featured: Floats,
    noise: float,
) -> None:
    """Move the actions' own means and widths by what shelves and `read_features` say, if anything.

    They become the posterior had its prior's mean been `shift` higher, and its variance `spread`.
    The action's own examples keep their evidence, so they take over as they come.
    """
    for k in range(len(means)):
        shift = beyond = error = 0.0
        mean, variance, spread = means[k], widths[k] ** 2, prior_variance
        if shelved.size:
            shift, beyond, error = shelved[0, k], shelved[1, k], shelved[2, k]
        if featured.size and not np.isnan(featured[0, k]):
            usual = featured[3, k]
            shift, beyond = shift + featured[0, k] + usual, beyond + featured[2, k] - usual
            spread = np.maximum(featured[1, k], 0.01 * prior_variance)
        if prior_variance > 0:
            left, ratio = np.minimum(variance / prior_variance, 1.0), spread / prior_variance
            scale = 1 / (left + (1 - left) * ratio)
            mean = prior_means[k] + ratio * scale * (mean - prior_means[k]) + left * scale * shift
            variance *= ratio * scale
        means[k], widths[k] = mean + beyond, np.sqrt(variance + error / noise**2)
