"""The chance that each of several independent normals is the largest."""

import math

import numpy as np

from stream_bandit.compiled import inner, kernel
from stream_bandit.model.layout import Floats, add_scaled

# A normal lies this many deviations from its mean once in 25 million draws.
REACH = 5.5
_NODES = (0.5 - math.sqrt(0.15), 0.5, 0.5 + math.sqrt(0.15))  # Gauss–Legendre on [0, 1]
_NODE_WEIGHTS = (5 / 18, 8 / 18, 5 / 18)
# The chance left out at each end of the integral.
_NEGLIGIBLE = 1e-7
# With more than a few normals the integral has a long empty start, crossed several steps at a time.
_FEW, _LEAP = 16, 4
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
# Padding the normals to a multiple of this leaves the vector loops no remainder.
_LANES = 8


@kernel
def _cdf(z: float) -> float:
    return 1.0 if z > REACH else 0.5 * math.erfc(-z / math.sqrt(2))


@inner
def _below_and_hazard(z: float) -> tuple[float, float]:
    """Φ(z) and φ(z)/Φ(z), where φ is the slope of that same Φ."""
    a = abs(z) if abs(z) < REACH else REACH
    p, slope = _TAIL[0] * a + _TAIL[1], _TAIL[0]
    for power in range(2, len(_TAIL)):
        p, slope = p * a + _TAIL[power], slope * a + p
    fourth = (p * p) * (p * p)
    whole = 2 * ((fourth * fourth) * (fourth * fourth))
    part = whole - 1 if z > 0 else 1.0  # Φ = part / whole
    shared = 1 / (p * part * whole)
    below, hazard = shared * p * part * part, 16 * shared * slope * whole
    return (1.0, 0.0) if z >= REACH else (below, hazard)


@inner
def _all_below(
    point: float, centres: Floats, sharpness: Floats, below: Floats, hazards: Floats
) -> float:
    """Πⱼ Φⱼ(point). Each Φⱼ is left in `below`, and each φⱼ/Φⱼ in `hazards`."""
    for i in range(len(centres)):
        below[i], hazard = _below_and_hazard((point - centres[i]) * sharpness[i])
        hazards[i] = sharpness[i] * hazard
    product = 1.0
    for i in range(len(centres)):
        product *= below[i]
    return product


@kernel
def win_chances(means: Floats, deviations: Floats) -> Floats:
    """P(i wins) = ∫ φᵢ(t) · Πⱼ≠ᵢ Φⱼ(t) dt.

    The integral starts where the largest is all but certain to lie higher. From there each step
    follows the narrowest normal that still has mass ahead, however far apart the widths are.
    """
    count = len(means)
    origin, certain = -np.inf, -np.inf
    for i in range(count):
        origin = max(origin, means[i] - REACH * deviations[i])
    # Measured from the origin, a step is never lost in the rounding of a large mean.
    room, chances = count + -count % _LANES, np.zeros(count)
    rows = np.ones((4, room))  # as one array, so that their places in memory change no rounding
    centres, sharpness, below, hazards = rows[0], rows[1], rows[2], rows[3]
    centres[:] = -np.inf
    for i in range(count):
        if deviations[i] > 0:
            centres[i], sharpness[i] = means[i] - origin, 1 / deviations[i]
        else:
            certain = max(certain, means[i] - origin)
    # The largest of many normals is narrower than any of them.
    left, stride, passed = 0.0, 1 / math.sqrt(1 + math.log(count)), 0.0
    step, until, leaping = np.inf, 0.0, count > _FEW
    while passed < 1 - _NEGLIGIBLE:
        if left >= until:  # the normal that set the step has no mass ahead
            step = np.inf
            for i in range(count):
                end = centres[i] + REACH * deviations[i]
                if end > left and stride * deviations[i] < step:
                    step, until = stride * deviations[i], end
        if not left < left + step < np.inf:
            break
        if leaping and left + _LEAP * step < until:
            ahead = left + _LEAP * step
            if _all_below(ahead, centres, sharpness, below, hazards) < _NEGLIGIBLE:
                left = ahead
                continue
        leaping = False
        if passed < _NEGLIGIBLE:
            passed = _all_below(left + step, centres, sharpness, below, hazards)
        for node in range(0 if passed < _NEGLIGIBLE else len(_NODES)):
            all_below = _all_below(left + step * _NODES[node], centres, sharpness, below, hazards)
            passed = max(passed, all_below)
            add_scaled(chances, 0, all_below * step * _NODE_WEIGHTS[node], hazards, 0, count)
        left += step
    if certain == 0:
        _share_certain(means - origin, deviations, chances)
    total = chances.sum()
    for i in range(count):
        chances[i] /= total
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
