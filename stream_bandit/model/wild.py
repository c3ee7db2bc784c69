"""Values a million times the size of their column's others, which would ruin the shared prior.

A column's usual size leaves out its largest value, so that an early wild one can still be found.
"""

import numpy as np

from stream_bandit.compiled import inner
from stream_bandit.model.layout import (
    ENERGY,
    MIN_MAGNITUDE,
    PEAK,
    SUPPORT,
    Floats,
)

WILD_RATIO = 1e6
WARM_UP_EXAMPLES = 100
WARM_UP_SUPPORT = 5


@inner
def _stands_out(square: float, support: float, energy: float, examples: float) -> bool:
    wild = square * (support - 1) > WILD_RATIO**2 * energy
    return wild and examples >= WARM_UP_EXAMPLES and support >= WARM_UP_SUPPORT and energy > 0


@inner
def is_wild(stats: Floats, column: int, square: float, examples: float) -> bool:
    return _stands_out(square, stats[SUPPORT, column], stats[ENERGY, column], examples)


@inner
def needs_screening(stats: Floats, column: int, value: float, examples: float) -> bool:
    """Whether this value or the column's largest may be wild, once the value counts too."""
    square = max(value * value, stats[PEAK, column])
    support = stats[SUPPORT, column] + (abs(value) >= MIN_MAGNITUDE)
    return _stands_out(square, support, stats[ENERGY, column], examples)


@inner
def observe(stats: Floats, column: int, value: float) -> None:
    # Free of branches and of negative indices, so that a loop over columns vectorises.
    at, is_set = np.uint64(column), abs(value) >= MIN_MAGNITUDE
    square, peak = value * value * is_set, stats[PEAK, at]
    stats[SUPPORT, at] += is_set
    stats[ENERGY, at] += square if square < peak else peak
    stats[PEAK, at] = peak if square < peak else square
