"""The score and its variance, for training and forecasts alike.

With c, i and s the sums of x·v over the terms of the context, the item and the shelf,

    f = Σ x·w + c·i + c·s + i·s.

Its gradient in a term's (w, v) is x·g, where g = (1, the sum of the other two sides).
"""

import math

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import inner, kernel
from stream_bandit.factors.index import mix
from stream_bandit.factors.layout import (
    ABSENT,
    CONTEXT_CATEGORY,
    CONTEXT_NUMBER,
    COUNT,
    ITEM,
    ITEM_CATEGORY,
    KIND_BITS,
    MEAN,
    ROOT,
    VECTORS,
    WIDTH,
    Floats,
    Keys,
)
from stream_bandit.factors.scales import standardised
from stream_bandit.factors.vectors import add_scaled, dot

Singles = NDArray[np.float32]
CONTEXT_SIDE, ITEM_SIDE, SHELF_SIDE, NO_SIDE = range(4)
#: The side of each kind of term.
SIDES = np.array([0, 0, 1, 1, 1, 2, 3, 3])
#: For each kind, the prior standard deviation of a weight and of a factor.
PRIORS = np.array(
    [[0.5, 0.25], [0.5, 0.25], [0.3, 0.3], [0.3, 0.3], [0.3, 0.3], [0.25, 0.4], [0.7, 0], [0, 0]]
)
_RARE = 2.0


@kernel
def begin(beliefs: Singles, keys: Keys, first: int, end: int, priors: Floats) -> None:
    """Set terms to their prior. A context's factors start at a unit vector drawn from its key."""
    for place in range(first, end):
        kind, seed = keys[place] & KIND_BITS, mix(keys[place])
        beliefs[place] = 0
        for j in range(WIDTH):
            beliefs[place, ROOT + j, j] = priors[kind, min(j, 1)]
            if j and kind <= CONTEXT_NUMBER:
                beliefs[place, MEAN, j] = (2 * (mix(seed + j) & 1) - 1) / math.sqrt(WIDTH - 1)


@inner
def input_of(
    stats: Floats, place: int, kind: int, value: float, trained: float
) -> tuple[float, float]:
    """A term's x before its side is scaled, and what it adds to the side's number of features."""
    if kind >= ITEM:
        return 1.0, 0.0
    if place == ABSENT:
        return (1.0, 1.0) if kind == ITEM_CATEGORY else (0.0, 0.0)
    if kind == CONTEXT_CATEGORY:
        # A category fades in, so that those seen once, as ids are, add no noise.
        repeats = max(stats[place, COUNT] - 1, 0.0)
        x = repeats / (repeats + _RARE)
        return x * value, x * x
    if kind != ITEM_CATEGORY:
        return standardised(stats, place, value, trained), 1.0
    return value, 1.0


@inner
def add_term(sums: Singles, side: int, beliefs: Singles, place: int, x: float) -> None:
    add_scaled(sums, side, x, beliefs, place * VECTORS + MEAN)


@inner
def score(sums: Singles, gradients: Singles) -> float:
    """Return f, and write each side's g."""
    total = sums[CONTEXT_SIDE, 0] + sums[ITEM_SIDE, 0] + sums[SHELF_SIDE, 0] + sums[NO_SIDE, 0]
    for j in range(1, WIDTH):
        c, i, s = sums[CONTEXT_SIDE, j], sums[ITEM_SIDE, j], sums[SHELF_SIDE, j]
        total += c * i + c * s + i * s
        gradients[CONTEXT_SIDE, j] = i + s
        gradients[ITEM_SIDE, j] = c + s
        gradients[SHELF_SIDE, j] = c + i
    for side in range(NO_SIDE + 1):
        gradients[side, 0] = 1
    return float(total)


@inner
def project(
    beliefs: Singles, place: int, gradients: Singles, side: int, out: Singles, at: int
) -> float:
    """Write φ = Lᵀg to `out[at]`, and return the variance φ·φ."""
    variance = np.float32(0)
    for k in range(WIDTH):
        out[at, k] = phi = dot(beliefs, place * VECTORS + ROOT + k, gradients, side)
        variance += phi * phi
    return float(variance)


@inner
def chance(logit: float, variance: float) -> float:
    """The mean of σ over a normal logit, by MacKay's approximation."""
    return 1 / (1 + math.exp(-logit / math.sqrt(1 + math.pi / 8 * variance)))
