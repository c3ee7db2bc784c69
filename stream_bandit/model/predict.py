"""Kernels that read the model: means, widths, and cheap ceilings on the widths."""

import math

import numpy as np

from stream_bandit.compiled import inner, kernel, long_kernel
from stream_bandit.features.context import MAX_MAGNITUDE
from stream_bandit.features.vocabulary import CONSTANT, DROPPED, FIRST_FEATURE, REWARD, UNKNOWN
from stream_bandit.model.held import Held, held_variance
from stream_bandit.model.layout import (
    CEILING,
    FEW,
    MIN_MAGNITUDE,
    PENALTY,
    PINNED,
    PRIOR_VARIANCE,
    THETA,
    TIGHT_CEILING,
    Floats,
    Ints,
    Offsets,
    dot,
    gather,
    is_mostly_set,
    row_start,
    spread_out,
)
from stream_bandit.model.stages import MARGIN, block_kernel, staged_variance
from stream_bandit.model.vectors import LANES, load, splat, splat_at, store

_PAIRS_AT_A_TIME = 2**17
#: What the widths of one context take: the inverses, the candidates' places among them, what
#: `pair_up` and `unseen_variance` give, and the held updates with x as `held_variance` reads it.
Query = tuple[Floats, Ints, Offsets, Floats, float, Held, Ints, Floats]


@inner
def unseen_variance(
    stats: Floats, meter: Floats, columns: Ints, values: Floats, start: int, stop: int
) -> float:
    """The share of xᵀA⁻¹x from features that no example has set. NaN for an invalid value."""
    total = 0.0
    for entry in range(start, stop):
        column, value = columns[np.uint64(entry)], values[np.uint64(entry)]
        if not abs(value) <= MAX_MAGNITUDE:
            return math.nan
        if column == UNKNOWN or (
            column != DROPPED and stats[PRIOR_VARIANCE, np.uint32(column)] == 0
        ):
            # Under the learned prior this value is all that is known of the feature's scale.
            total += value * value if meter[PINNED] else abs(value) >= MIN_MAGNITUDE
    return total / float(meter[PENALTY])


@block_kernel
def means_and_ceilings(
    table: Floats,
    actions: Ints,
    everyone: bool,
    index: Ints,
    z: Floats,
    count: int,
    means: Floats,
    ceilings: Floats,
) -> None:
    """xᵀθ and an upper bound on xᵀA⁻¹x. `everyone` says that `actions` is 0, 1, 2, …"""
    plane = ceiling_plane(count)
    if everyone and len(actions) >= LANES:
        for k in range(0, len(actions), 2 * LANES):  # the last vectors may overlap
            places = min(k, len(actions) - LANES), min(k + LANES, len(actions) - LANES)
            _two_vectors(table, plane, places, index, z, count, means, ceilings)
        return
    for k in range(len(actions)):
        means[k] = ceilings[k] = 0.0
    for i in range(1, count):
        theta, ceiling, value = table[THETA, index[i]], table[plane, index[i]], z[i]
        for k in range(len(actions)):
            means[k] += value * theta[np.uint32(actions[k])]
            ceilings[k] += value * value * ceiling[np.uint32(actions[k])]


@inner
def ceiling_plane(count: int) -> int:
    return TIGHT_CEILING if count - 1 <= FEW else CEILING


@block_kernel
def _two_vectors(
    table: Floats,
    plane: int,
    places: tuple[int, int],
    index: Ints,
    z: Floats,
    count: int,
    means: Floats,
    ceilings: Floats,
) -> None:
    """`means_and_ceilings` for LANES actions from each of two places on, in registers."""
    (k, m), zero = places, splat(0.0)
    mean_k = mean_m = ceiling_k = ceiling_m = zero
    for i in range(1, count):
        column, value = np.uint32(index[i]), splat_at(z, i)
        theta, ceiling, square = table[THETA, column], table[plane, column], value * value
        mean_k, ceiling_k = mean_k + value * load(theta, k), ceiling_k + square * load(ceiling, k)
        mean_m, ceiling_m = mean_m + value * load(theta, m), ceiling_m + square * load(ceiling, m)
    store(means, k, mean_k)
    store(means, m, mean_m)
    store(ceilings, k, ceiling_k)
    store(ceilings, m, ceiling_m)


@inner
def prior_ceiling(prior: float, of_features: float, of_constant: float) -> float:
    """xᵀA⁻¹x is never above its value under the prior, nor its root above those of x's parts.

    The constant, which is learned first, is one part and has a ceiling of its own. `of_features` is
    the root for the rest of x under the prior.
    """
    parts = (of_features + math.sqrt(of_constant)) ** 2
    return MARGIN * (parts if parts < prior else prior)


@block_kernel
def lower_ceilings(
    table: Floats,
    stats: Floats,
    actions: Ints,
    index: Ints,
    z: Floats,
    count: int,
    ceilings: Floats,
) -> None:
    """To `prior_ceiling` where a width is costly, and otherwise to the prior's own value."""
    features, variances = 0.0, stats[PRIOR_VARIANCE]
    for i in range(FIRST_FEATURE, count):
        features += z[i] * z[i] * variances[np.uint32(index[i])]
    prior, root = features + variances[CONSTANT], math.sqrt(features)
    costly = is_mostly_set(index, count)
    for k in range(len(actions)):
        own = MARGIN * prior
        if costly and ceilings[k] > features:
            own = prior_ceiling(prior, root, table[TIGHT_CEILING, CONSTANT, actions[k]])
        ceilings[k] = own if own < ceilings[k] else ceilings[k]


@inner
def pair_up(
    index: Ints, z: Floats, count: int, positions: Offsets, factors: Floats
) -> tuple[Offsets, Floats]:
    """The positions and factors that make xᵀA⁻¹x a dot product. A dense x needs no positions.

    A long x that is mostly set stays as it is, and the positions, which are fewer, are its rows.
    They are written into the room given.
    """
    if is_mostly_set(index, count):
        x = factors[: index[count - 1] + 1]
        spread_out(index, z, count, x)
        for i in range(count - 1):
            positions[i] = index[i + 1]
        x[REWARD] = 0.0
        return positions[: count - 1], x
    factors[0], pairs = 0.0, row_start(count)
    for i in range(1, count):
        start, twice = np.uint64(row_start(i)), 2 * z[i]
        for j in range(i):
            factors[start + np.uint64(j)] = twice * z[j]
        factors[start + np.uint64(i)] = z[i] * z[i]
    dense = index[count - 1] == count - 1
    for i in range(0 if dense else count):
        for j in range(i + 1):
            positions[np.uint64(row_start(i) + j)] = row_start(index[i]) + index[j]
    return positions[: 0 if dense else pairs], factors[:pairs]


@inner
def width(
    inverse: Floats, positions: Offsets, factors: Floats, held: float, unseen: float, enough: float
) -> float:
    """√(xᵀA⁻¹x). If that is less than `enough`, it may give any number that is so too.

    `held` is the share of the updates that `inverse` lacks.
    """
    total = 0.0
    if not len(positions):
        total = dot(inverse, 0, factors, 0, len(factors))
    elif len(positions) == len(factors):
        for pair in range(len(positions)):
            total += inverse[np.uint64(positions[pair])] * factors[pair]
    else:
        total = staged_variance(inverse, positions, factors, enough * abs(enough) - unseen - held)
    return math.sqrt(max(total + held, 0.0) + unseen)


@inner
def candidate_width(query: Query, k: int, enough: float) -> float:
    inverse, actions, positions, factors, unseen, updates, index, x = query
    held = held_variance(updates, actions[k], index, x)
    return width(inverse[actions[k]], positions, factors, held, unseen, enough)


@inner
def _sparse_variances(
    inverse: Floats, actions: Ints, positions: Offsets, factors: Floats, among: Offsets
) -> Floats:
    """xᵀA⁻¹x for the places `among`, for an x with a position for each factor.

    Each entry is a wait for memory. Going across the actions lets the most waits overlap.
    """
    flat, totals = inverse.reshape(inverse.size), np.zeros(len(among))
    starts, pairs, count = np.empty(len(among), np.int64), np.zeros(len(factors) + 1, np.int64), 0
    for at, k in enumerate(among):
        starts[at] = actions[k] * inverse.shape[1]
    for pair in range(len(factors)):
        if factors[pair] != 0:
            pairs[count] = pair
            count += 1
    for turn in range(0, count, 2):  # an odd one goes with pair 0, whose factor is 0
        first, second = positions[pairs[turn]], positions[pairs[turn + 1]]
        of_first, of_second = factors[pairs[turn]], factors[pairs[turn + 1]]
        for at in range(len(among)):
            both = flat[np.uint64(starts[at] + first)], flat[np.uint64(starts[at] + second)]
            totals[at] += of_first * both[0] + of_second * both[1]
    return totals


@kernel
def sparse_widths(query: Query, among: Offsets, widths: Floats) -> None:
    """Set `width` for the places `among`, for an x with a position for each factor."""
    inverse, actions, positions, factors, unseen, updates, index, x = query
    totals = _sparse_variances(inverse, actions, positions, factors, among)
    for at, k in enumerate(among):
        held = held_variance(updates, actions[k], index, x)
        widths[k] = math.sqrt(max(totals[at] + held, 0.0) + unseen)


@long_kernel
def estimate_rows(
    inverse: Floats,
    table: Floats,
    stats: Floats,
    meter: Floats,
    actions: Ints,
    columns: Ints,
    values: Floats,
    starts: Offsets,
) -> tuple[Floats, Floats]:
    rows, first = len(starts) - 1, 0
    means, widths = np.empty((rows, len(actions))), np.empty((rows, len(actions)))
    while first < rows:
        queries, pairs = [], 0
        for row in range(first, rows):
            start, stop = starts[row], starts[row + 1]
            room = stop - start + FIRST_FEATURE
            index, z = np.empty(room, np.int32), np.empty(room)
            count = gather(columns, values, start, stop, 0.0, index, z)
            means_and_ceilings(table, actions, False, index, z, count, means[row], widths[row])
            unseen = unseen_variance(stats, meter, columns, values, start, stop)
            room = index[count - 1] + 1 if is_mostly_set(index, count) else row_start(count)
            pairing = pair_up(index, z, count, np.empty(room, np.int64), np.empty(room))
            queries.append((pairing, unseen))
            if (pairs := pairs + row_start(count)) > _PAIRS_AT_A_TIME:
                break
        (positions, factors), unseen = queries[0]
        if rows == 1 and len(positions) == len(factors):
            totals = _sparse_variances(
                inverse, actions, positions, factors, np.arange(len(actions))
            )
            for k in range(len(actions)):
                widths[0, k] = math.sqrt(max(totals[k], 0.0) + unseen)
            break
        # One action at a time keeps its inverse in the cache.
        for k in range(len(actions)):
            matrix = inverse[actions[k]]
            for at, ((positions, factors), unseen) in enumerate(queries):
                widths[first + at, k] = width(matrix, positions, factors, 0.0, unseen, 0.0)
        first += len(queries)
    return means, widths
