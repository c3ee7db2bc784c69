"""The chance that each of several independent normals is the largest."""

import math

import numpy as np

from stream_bandit.model.layout import Floats, kernel

# A normal lies this many deviations from its mean once in 25 million draws.
REACH = 5.5
_NODES = (0.5 - math.sqrt(0.15), 0.5, 0.5 + math.sqrt(0.15))  # Gauss–Legendre on [0, 1]
_NODE_WEIGHTS = (5 / 18, 8 / 18, 5 / 18)


@kernel
def _cdf(z: float) -> float:
    return 1.0 if z > REACH else 0.5 * math.erfc(-z / math.sqrt(2))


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
    centres, chances, hazards = np.empty(count), np.zeros(count), np.zeros(count)
    for i in range(count):
        centres[i] = means[i] - origin
        if deviations[i] == 0:
            certain = max(certain, centres[i])
    # The largest of many normals is narrower than any of them.
    left, stride = 0.0, 1 / math.sqrt(1 + math.log(count))
    while True:
        step = np.inf
        for i in range(count):
            if deviations[i] > 0 and centres[i] + REACH * deviations[i] > left:
                step = min(step, stride * deviations[i])
        if not left < left + step < np.inf:
            break
        for node in range(len(_NODES)):
            point, all_below = left + step * _NODES[node], 1.0
            for i in range(count):
                hazards[i] = 0.0
                z = (point - centres[i]) / deviations[i] if deviations[i] > 0 else np.inf
                if z < REACH:
                    below = _cdf(z)
                    all_below *= below
                    hazards[i] = math.exp(-z * z / 2) / (deviations[i] * below)
            mass = all_below * step * _NODE_WEIGHTS[node] / math.sqrt(2 * math.pi)
            for i in range(count):
                chances[i] += mass * hazards[i]
        left += step
    if certain == 0:
        _share_certain(centres, deviations, chances)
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
