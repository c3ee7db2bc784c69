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
_TABLE_STEPS = 4096
# With more than a few normals the integral has a long empty start, crossed several steps at a time.
_FEW, _LEAP = 16, 4


@kernel
def _cdf(z: float) -> float:
    return 1.0 if z > REACH else 0.5 * math.erfc(-z / math.sqrt(2))


def _tabulate() -> Floats:
    """Φ and φ/Φ from −REACH on. Interpolating them is several times faster than erfc and exp."""
    z = np.arange(_TABLE_STEPS + 2) * (2 * REACH / _TABLE_STEPS) - REACH
    below = np.array([math.erfc(-each / math.sqrt(2)) / 2 for each in z.tolist()])
    table = np.column_stack([below, np.exp(-z * z / 2) / math.sqrt(2 * math.pi) / below])
    table[_TABLE_STEPS:] = 1.0, 0.0
    return table


_TABLE = _tabulate()


@inner
def _all_below(
    point: float, centres: Floats, sharpness: Floats, below: Floats, hazards: Floats
) -> float:
    """Πⱼ Φⱼ(point). Each Φⱼ is left in `below`, and each φⱼ/Φⱼ in `hazards`."""
    for i in range(len(centres)):
        place = ((point - centres[i]) * sharpness[i] + REACH) * (_TABLE_STEPS / (2 * REACH))
        place = min(place, _TABLE_STEPS) if place > 0 else 0.0
        row = np.uint64(place)
        part, above = place - row, row + np.uint64(1)
        below[i] = _TABLE[row, 0] + part * (_TABLE[above, 0] - _TABLE[row, 0])
        hazards[i] = sharpness[i] * (_TABLE[row, 1] + part * (_TABLE[above, 1] - _TABLE[row, 1]))
    # In the loop above, the product's rounding would depend on where the arrays lie in memory.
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
    centres, chances = np.empty(count), np.zeros(count)
    sharpness, below, hazards = np.ones(count), np.empty(count), np.empty(count)
    for i in range(count):
        if deviations[i] > 0:
            centres[i], sharpness[i] = means[i] - origin, 1 / deviations[i]
        else:
            centres[i], certain = -np.inf, max(certain, means[i] - origin)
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
