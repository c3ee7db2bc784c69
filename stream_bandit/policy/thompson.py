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

#: The last integral, whose nodes serve again when some of its normals have left, as along a row.
#: It is one flat array, since numba would count references to each of a tuple's at every call.
Integral = Floats
# A larger one is not kept.
_MOST_NODES, _MOST_NORMALS = 8 * _POINTS, 4_096
# It has these numbers, the nodes, their weights times Πⱼ Φⱼ, and then a record for each normal.
# The last number is the most that the first node may weigh.
_NORMALS, _USED, _ORIGIN, _START, _HEAVIEST = range(5)
_KEPT_NODES, _KEPT_WEIGHTS, _RECORDS = range(_POINTS, _POINTS + 3 * _MOST_NODES, _MOST_NODES)
# A record has the mean, the deviation or NaN once it has left, and φ/Φ at each node.
_MEAN, _DEVIATION, _HAZARDS, _RECORD = 0, 1, LANES, LANES + _MOST_NODES
# Fewer normals need no shorter steps and no later end. They need an earlier start once Πⱼ Φⱼ at the
# first node is above this.
_LATE_START = 3 * _NEGLIGIBLE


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
def win_chances(means: Floats, deviations: Floats, last: Integral | None = None) -> Floats:
    """P(i wins) = ∫ φᵢ(t) · Πⱼ≠ᵢ Φⱼ(t) dt.

    The integral starts where the largest is all but certain to lie higher. From there each step
    follows the narrowest normal that still has mass ahead, however far apart the widths are.
    With `last`, it is done anew only if that one does not serve.
    """
    chances = np.zeros(len(means))
    if last is not None and _reuse(last, means, deviations, chances):
        return chances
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
    start = (high - origin) * empty / _POINTS
    left, passed, alive, used = start, 0.0, count, 0
    # The largest of many normals is narrower than any of them.
    crowded, reached = _STRIDE / math.sqrt(1 + math.log(count)), np.empty(LANES)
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
            store(reached, 0, below)
            if last is not None and _fits(last, count, used + LANES):
                _keep_nodes(last, used, points, weights, count, live, alive, hazards)
            used += LANES
        left, passed = left + step, reached[-1]
    for i in range(count):
        chances[i] = total(load(sums, i * LANES))
    if certain == origin:
        _share_certain(centres, deviations, chances)
    _normalise(chances)
    if last is not None:
        forget(last)
        # A product that has underflowed cannot be divided again.
        if used and _fits(last, count, used) and last[_KEPT_WEIGHTS] > 1e-300:
            last[_NORMALS], last[_USED], last[_ORIGIN], last[_START] = count, used, origin, start
            first_step = (last[_KEPT_NODES] - start) / rule[_NODES]
            last[_HEAVIEST] = _LATE_START * first_step * rule[_WEIGHTS]
            for i in range(count):
                last[_record(i) + _MEAN], last[_record(i) + _DEVIATION] = means[i], deviations[i]
    return chances


@inner
def _normalise(chances: Floats) -> None:
    whole = 0.0
    for i in range(len(chances)):
        whole += chances[i]
    for i in range(len(chances)):
        chances[i] /= whole


@inner
def room_for_integral(normals: int) -> Integral:
    return aligned_zeros(_record(min(normals, _MOST_NORMALS)))


@inner
def forget(last: Integral) -> None:
    last[_NORMALS] = last[_HEAVIEST] = 0


@inner
def _record(normal: int) -> int:
    return _RECORDS + normal * _RECORD


@inner
def _fits(last: Integral, normals: int, nodes: int) -> bool:
    return nodes <= _MOST_NODES and _record(normals) <= len(last)


@inner
def _keep_nodes(
    last: Integral,
    at: int,
    points: Vector,
    weights: Vector,
    count: int,
    live: Offsets,
    alive: int,
    hazards: Floats,
) -> None:
    store(last, _KEPT_NODES + at, points)
    store(last, _KEPT_WEIGHTS + at, weights)
    for i in range(count):
        store(last, _record(i) + _HAZARDS + at, splat(0.0))
    for k in range(alive):
        store(last, _record(live[k]) + _HAZARDS + at, load(hazards, k * LANES))


@inner
def _reuse(last: Integral, means: Floats, deviations: Floats, chances: Floats) -> bool:
    """Set the chances, if these normals are among the last, in order, and its nodes still serve.

    One with no mass past the start has no chance and takes none, so it need not be among them.
    """
    count, used, origin = int(last[_NORMALS]), int(last[_USED]), last[_ORIGIN]
    places, k = np.full(count, -1), 0
    for i in range(len(means)):
        if last[_START] - (means[i] - origin) >= REACH * deviations[i]:
            continue
        while k < count and (
            last[_record(k) + _MEAN] != means[i] or last[_record(k) + _DEVIATION] != deviations[i]
        ):
            k += 1
        if k == count:
            return False
        places[k], k = i, k + 1
    for k in range(count):
        if places[k] < 0 and last[_record(k) + _DEVIATION] > 0:
            _take_out(last, _record(k))
    if not last[_KEPT_WEIGHTS] < last[_HEAVIEST]:
        return False
    for k in range(count):
        if places[k] >= 0:
            sums = splat(0.0)
            for at in range(0, used, LANES):
                sums = sums + load(last, _KEPT_WEIGHTS + at) * load(
                    last, _record(k) + _HAZARDS + at
                )
            chances[places[k]] = total(sums)
    _normalise(chances)
    return True


@inner
def _take_out(last: Integral, record: int) -> None:
    centre = splat(last[record + _MEAN] - last[_ORIGIN])
    sharp = splat(1 / last[record + _DEVIATION])
    for at in range(0, int(last[_USED]), LANES):
        below, _ = _below_and_hazard((load(last, _KEPT_NODES + at) - centre) * sharp)
        store(last, _KEPT_WEIGHTS + at, load(last, _KEPT_WEIGHTS + at) / below)
    last[record + _DEVIATION] = math.nan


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
