"""A long context's width in stages, so that a candidate that cannot win is dropped early.

A width is a norm, so it is at most the sum of the widths of x's parts. Those of its quarters take
a quarter of A⁻¹. The next quarter of A⁻¹ joins them into halves, and the rest into the whole.
"""

import math

from stream_bandit.compiled import inner
from stream_bandit.model.layout import Floats

MOST_PARTS = 4
#: Covers an inverse's drift in a ceiling.
MARGIN = 1 + 1e-6


@inner
def first_parts(size: int, shortest: int) -> int:
    """Into how many parts x is cut for the first stage. Each later one has half as many."""
    return MOST_PARTS if size >= MOST_PARTS * shortest else 2 if size >= 2 * shortest else 1


@inner
def block_of(size: int, first: int, parts: int, part: int) -> tuple[int, int, int, int]:
    """The top, bottom, left and right of what a stage adds to a part, in the lower triangle."""
    start, end = size * part // parts, size * (part + 1) // parts
    middle = size * (2 * part + 1) // (2 * parts)
    return (start, end, start, end) if parts == first else (middle, end, start, middle)


@inner
def join_parts(variances: Floats, first: int, parts: int, part: int, block: float) -> float:
    """Note a part's variance, given its `block`'s share, and return its width."""
    earlier = 0.0 if parts == first else variances[2 * part] + variances[2 * part + 1]
    variances[part] = earlier + block
    return math.sqrt(max(variances[part], 0.0))
