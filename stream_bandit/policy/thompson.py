"""The chance that each of several independent normals is the largest."""

import math

import numpy as np

from stream_bandit.compiled import inner, kernel
from stream_bandit.model.layout import Floats, Offsets
from stream_bandit.model.vectors import (
    LANES,
    Vector,
    aligned_zeros,
    if_less,
    load,
    magnitude,
    splat,
    splat_at,
    store,
    total,
)

# A normal lies this many deviations from its mean once in 25 million draws.
REACH = 5.5
# Each step of the integral has this many Gauss–Legendre nodes, which fill whole vectors.
_POINTS = 8
_ROOTS, _SPANS = np.polynomial.legendre.leggauss(_POINTS)
# On [0, 1]: the nodes, their weights, and even probes for where the integral starts.
_RULE = np.concatenate([(_ROOTS + 1) / 2, _SPANS / 2, np.arange(1, _POINTS + 1) / _POINTS])
_NODES, _WEIGHTS, _PROBES = range(0, len(_RULE), _POINTS)
# The deviations that one step covers to 1e-7.
_STRIDE = 4.0
# Past this quantile of the largest, the normals seldom meet, so a step can be a whole stride.
_THINNED = 0.9
# A long step along a tail costs each normal up to 2e-7, which adds up over more than so many.
_FEW = 256
# The chance left out at each end of the integral.
_NEGLIGIBLE = 1e-7
# Φ(−a) = ½·p(a)⁻¹⁶ to 3e-8 for a up to REACH. These are p's coefficients, the highest first, by
# least squares. Unlike erfc, exp or a table, this form vectorises.
_TAIL = (
    1.561397844e-07,
    -1.122705058e-06,
    7.569566151e-06,
    5.014596287e-05,
    2.936577729e-05,
    0.003287243213,
    0.02113710063,
    0.04986781749,
    1.0,
)


@kernel
def _cdf(z: float) -> float:
    return 1.0 if z > REACH else 0.5 * math.erfc(-z / math.sqrt(2))


@inner
def _below_and_hazard(z: Vector) -> tuple[Vector, Vector]:
    """Φ(z) and φ(z)/Φ(z), where φ is the slope of that same Φ."""
    zero, one, reach = splat(0.0), splat(1.0), splat(REACH)
    a = if_less(magnitude(z), reach, magnitude(z), reach)
    p, slope = splat(_TAIL[0]) * a + splat(_TAIL[1]), splat(_TAIL[0])
    for power in range(2, len(_TAIL)):
        p, slope = p * a + splat(_TAIL[power]), slope * a + p
    fourth = (p * p) * (p * p)
    whole = splat(2.0) * ((fourth * fourth) * (fourth * fourth))
    part = if_less(zero, z, whole - one, one)  # Φ = part / whole
    shared = one / (p * part * whole)
    below, hazard = shared * p * part * part, splat(16.0) * shared * slope * whole
    return if_less(z, reach, below, one), if_less(z, reach, hazard, zero)


@inner
def _all_below(
    points: Vector, centres: Floats, sharpness: Floats, live: Offsets, count: int, hazards: Floats
) -> Vector:
    """Πⱼ Φⱼ(points) over the first `count` of `live`. Each φⱼ/Φⱼ is left in `hazards`."""
    product = splat(1.0)
    for k in range(count):
        sharp = splat_at(sharpness, live[k])
        below, hazard = _below_and_hazard((points - splat_at(centres, live[k])) * sharp)
        store(hazards, k * LANES, sharp * hazard)
        product = product * below
    return product


@inner
def _keep_ahead(
    left: float, centres: Floats, deviations: Floats, live: Offsets, count: int
) -> tuple[int, float]:
    """Keep in `live` those with mass past `left`. Return their number and their finest scale.

    Among few, a normal's scale grows along its tail, where ever less of it is left to get wrong.
    """
    kept, finest, growth = 0, np.inf, 0.5 if count <= _FEW else 0.0
    for k in range(count):
        i = np.uint64(live[k])
        passed, live[np.uint64(kept)] = left - centres[i], i
        ahead = passed < REACH * deviations[i]
        scale = max(deviations[i], growth * passed) if ahead else np.inf
        kept, finest = kept + ahead, min(finest, scale)
    return kept, finest


@kernel
def win_chances(means: Floats, deviations: Floats) -> Floats:
    """P(i wins) = ∫ φᵢ(t) · Πⱼ≠ᵢ Φⱼ(t) dt.

    The integral starts where the largest is all but certain to lie higher. From there each step
    follows the narrowest normal that still has mass ahead, however far apart the widths are.
    """
    count, rule = len(means), _RULE.copy()  # a constant is read-only, which `load` does not take
    origin, high, certain = -np.inf, -np.inf, -np.inf
    for i in range(count):
        origin = max(origin, means[i] - REACH * deviations[i])
        high = max(high, means[i] + deviations[i])
        if deviations[i] == 0:
            certain = max(certain, means[i])
    # Measured from the origin, a step is never lost in the rounding of a large mean.
    centres, sharpness, live = means - origin, 1 / deviations, np.arange(count)
    room = aligned_zeros(2 * count * LANES)
    hazards, sums = room[: count * LANES], room[count * LANES :]
    empty = 0.0
    for lane in range(0, _POINTS, LANES):
        points = splat(high - origin) * load(rule, _PROBES + lane)
        below = _all_below(points, centres, sharpness, live, count, hazards)
        empty += total(if_less(below, splat(_NEGLIGIBLE), splat(1.0), splat(0.0)))
    left, passed, alive = (high - origin) * empty / _POINTS, 0.0, count
    # The largest of many normals is narrower than any of them.
    crowded, last = _STRIDE / math.sqrt(1 + math.log(count)), np.empty(LANES)
    while passed < 1 - _NEGLIGIBLE:
        alive, scale = _keep_ahead(left, centres, deviations, live, alive)
        step = scale * (_STRIDE if passed >= _THINNED and alive <= _FEW else crowded)
        if not left < left + step < np.inf:
            break
        for lane in range(0, _POINTS, LANES):
            points = splat(left) + splat(step) * load(rule, _NODES + lane)
            below = _all_below(points, centres, sharpness, live, alive, hazards)
            weights = splat(step) * load(rule, _WEIGHTS + lane) * below
            for k in range(alive):
                at = live[k] * LANES
                store(sums, at, load(sums, at) + weights * load(hazards, k * LANES))
            store(last, 0, below)
        left, passed = left + step, last[-1]
    chances = np.empty(count)
    for i in range(count):
        chances[i] = total(load(sums, i * LANES))
    if certain == origin:
        _share_certain(centres, deviations, chances)
    whole = chances.sum()
    for i in range(count):
        chances[i] /= whole
    return chances


@kernel
def _share_certain(centres: Floats, deviations: Floats, chances: Floats) -> None:
    """Those with no spread, standing at 0, win together when all the others fall below."""
    all_below, tied = 1.0, 0
    for i in range(len(centres)):
        if deviations[i] > 0:
            all_below *= _cdf(-centres[i] / deviations[i])
        elif centres[i] == 0:
            tied += 1
    for i in range(len(centres)):
        if deviations[i] == 0 and centres[i] == 0:
            chances[i] = all_below / tied
