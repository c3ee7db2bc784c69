"""Kernels that keep each inverse true to its sums: a check for drift, and a rebuild."""

import math

import numpy as np

from stream_bandit.compiled import inner, long_kernel
from stream_bandit.features.vocabulary import REWARD
from stream_bandit.model.cholesky import inverse_root
from stream_bandit.model.layout import (
    ANCHOR,
    CEILING,
    CENTRE,
    CHECK_AT_WEAR,
    EPOCH,
    FEW,
    PRIOR_MEAN,
    PRIOR_VARIANCE,
    PULL,
    REBUILDS,
    SIZE,
    STALE,
    SUMS_EPOCH,
    THETA,
    TIGHT_CEILING,
    WEAR,
    Floats,
    Ints,
    add_scaled,
    dot,
    fade,
    row_start,
)
from stream_bandit.model.products import add_root_gram, panel_step, place_of
from stream_bandit.model.symmetric import add_square, times
from stream_bandit.model.vectors import (
    LANES,
    aligned_zeros,
    if_less,
    load,
    load_first,
    magnitude,
    splat,
    store,
    total,
)

MAX_DRIFT = 1e-9


@inner
def _penalise(stats: Floats, anchor: float, vector: Floats, image: Floats) -> None:
    """image += Λ·vector, with Λ = diag(1 / variance) + anchor·ccᵀ; 0 outside the model."""
    at_centre = anchor * dot(stats[CENTRE], 0, vector, 0, len(vector))
    for i in range(len(vector)):
        variance = stats[PRIOR_VARIANCE, i]
        if variance > 0:
            image[i] += vector[i] / variance + at_centre * stats[CENTRE, i]
        else:
            image[i] = 0.0


@inner
def _gradient(
    sums: Floats, kept: float, stats: Floats, anchor: float, mean: Floats, theta: Floats
) -> Floats:
    """b − Gθ − Λ(θ − μ), which is zero at the solution."""
    size = len(theta)
    point = theta.copy()
    point[REWARD] = -1.0
    gradient = times(sums, point, size)
    for i in range(size):
        gradient[i], point[i] = -kept * gradient[i], mean[i] - theta[i]
    _penalise(stats, anchor, point, gradient)
    return gradient


@inner
def _has_drifted(
    sums: Floats, kept: float, stats: Floats, anchor: float, inverse: Floats, size: int
) -> bool:
    """Whether A⁻¹·A·v differs from v, for a probe v in each column's own scale."""
    probe = np.empty(size)
    for i in range(size):
        probe[i] = math.sqrt(inverse[row_start(i) + i]) * (1 if i % 3 else -1)
    image = times(sums, probe, size)
    for i in range(size):
        if stats[PRIOR_VARIANCE, i] > 0 and probe[i] == 0:
            return True
        image[i] *= kept
    _penalise(stats, anchor, probe, image)
    back = times(inverse, image, size)
    for i in range(size):  # noqa: SIM110 - numba compiles no generators
        if not abs(back[i] - probe[i]) <= MAX_DRIFT * abs(probe[i]):
            return True
    return False


@inner
def _rebuild(
    sums: Floats, kept: float, stats: Floats, mean: Floats, inverse: Floats, theta: Floats
) -> None:
    """With S² the prior variance and LLᵀ = I + SGS: A⁻¹ = S·L⁻ᵀL⁻¹·S and θ = μ + A⁻¹(b − Gμ).

    This leaves out the anchor. Only the columns that this action has seen take part.
    The others keep the prior.
    """
    size = len(theta)
    gradient = _gradient(sums, kept, stats, 0.0, mean, mean)
    for at in range(row_start(size)):
        inverse[at] = 0.0
    seen, count = np.empty(size, np.int64), 0
    scale, pull, move = (
        aligned_zeros(size + LANES),
        aligned_zeros(size + LANES),
        np.zeros(size + LANES),
    )
    for i in range(size):
        theta[i], variance = mean[i], stats[PRIOR_VARIANCE, i]
        if variance > 0 and kept * sums[row_start(i) + i] > 0:
            seen[count], scale[count], pull[count] = i, math.sqrt(variance), gradient[i]
            count += 1
        else:
            inverse[row_start(i) + i] = variance
    root, apart = inverse_root(sums, kept, seen[:count], scale), panel_step(count)
    for i in range(count):
        along = splat(0.0)
        for j in range(0, i + 1, LANES):
            row = load(root, place_of(i, j, apart)) * load(scale, j)
            store(root, place_of(i, j, apart), row)
            along += row * load(pull, j)
        along = splat(total(along))
        for j in range(0, i + 1, LANES):
            store(move, j, load(move, j) + along * load(root, place_of(i, j, apart)))
    add_root_gram(inverse, seen[:count], root)
    for i in range(count):
        theta[seen[i]] += move[i]


@inner
def _add_anchor(stats: Floats, anchor: float, mean: Floats, inverse: Floats, theta: Floats) -> None:
    """The anchor acts as an example at the centre, with the prior's reward there."""
    size, centre = len(theta), stats[CENTRE]
    u = times(inverse, centre, size)
    gain = anchor / (1 + anchor * max(dot(centre, 0, u, 0, size), 0.0))
    error = dot(centre, 0, mean, 0, size) - dot(centre, 0, theta, 0, size)
    add_scaled(theta, 0, gain * error, u, 0, size)
    add_square(inverse, -gain, u, size)


@inner
def _ceilings(inverse: Floats, size: int) -> tuple[Floats, Floats]:
    """Gershgorin's bound on the correlations: cᵢ = dᵢ·Σⱼ |A⁻¹ᵢⱼ| / dⱼ, with d² the diagonal.

    For an x of FEW entries the sum has only FEW terms: its own, and others up to the largest.
    """
    room = size + 2 * LANES
    reciprocal, loose, tight = aligned_zeros(room), aligned_zeros(room), aligned_zeros(room)
    for i in range(size):
        row = row_start(i)
        if inverse[row + i] > 0:
            reciprocal[i] = 1 / math.sqrt(inverse[row + i])
            own, left, most = splat(reciprocal[i]), splat(0.0), splat(0.0)
            for j in range(0, i, LANES):
                entry = magnitude(load_first(inverse, row + j, i - j))
                across, down = entry * load(reciprocal, j), entry * own
                left, most = left + across, if_less(most, across, across, most)
                store(loose, j, load(loose, j) + down)
                store(tight, j, if_less(load(tight, j), down, down, load(tight, j)))
            loose[i] = total(left) + inverse[row + i] * reciprocal[i]
            store(tight, room - LANES, most)
            for lane in range(room - LANES, room):
                tight[i] = max(tight[i], tight[np.uint64(lane)])
    for i in range(size):
        deviation = math.sqrt(max(inverse[row_start(i) + i], 0.0))
        tight[i] = deviation * min(loose[i], deviation + (FEW - 1) * tight[i])
        loose[i] *= deviation
    return loose, tight


@long_kernel
def maintain(
    sums: Floats,
    inverse: Floats,
    table: Floats,
    ledger: Floats,
    stats: Floats,
    meter: Floats,
    actions: Ints,
) -> None:
    """Check the worn among `actions`, and rebuild those that are stale or have drifted."""
    size = int(meter[SIZE])
    theta, mean, anchor = np.empty(size), np.empty(size), meter[ANCHOR]
    for action in actions:
        if ledger[action, WEAR] < CHECK_AT_WEAR:
            continue
        own_sums, own_inverse = sums[action], inverse[action]
        kept = fade(meter[EPOCH] - ledger[action, SUMS_EPOCH])
        for i in range(size):
            mean[i] = stats[PRIOR_MEAN, i] + table[PULL, i, action]
        if ledger[action, WEAR] < STALE and not _has_drifted(
            own_sums, kept, stats, anchor, own_inverse, size
        ):
            # One step of Newton's method takes the rounding errors out of θ.
            for i in range(size):
                theta[i] = table[THETA, i, action]
            gradient = _gradient(own_sums, kept, stats, anchor, mean, theta)
            add_scaled(theta, 0, 1.0, times(own_inverse, gradient, size), 0, size)
        else:
            _rebuild(own_sums, kept, stats, mean, own_inverse, theta)
            if anchor > 0:
                _add_anchor(stats, anchor, mean, own_inverse, theta)
            meter[REBUILDS] += 1
        ceiling, tight = _ceilings(own_inverse, size)
        for i in range(size):
            table[THETA, i, action], table[CEILING, i, action] = theta[i], ceiling[i]
            table[TIGHT_CEILING, i, action] = tight[i]
        ledger[action, WEAR] = 0.0
