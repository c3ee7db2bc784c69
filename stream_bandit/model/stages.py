"""A long context's width in stages, so that a candidate that cannot win is dropped early.

A width is a norm, so it is at most the sum of the widths of x's parts. Those of its quarters take
a quarter of A⁻¹. The next quarter of A⁻¹ joins them into halves, and the rest into the whole.
"""

import math

import numpy as np

from stream_bandit.compiled import compiler, inner, kernel
from stream_bandit.model.layout import Floats, Offsets, row_start
from stream_bandit.model.vectors import LANES, load, splat, splat_at, total

MOST_PARTS = 4
_SHORTEST_PART = 64  # for a single x
#: Covers an inverse's drift in a ceiling.
MARGIN = 1 + 1e-6
#: For loops over a block. Counting references would take a quarter of their time.
block_kernel = compiler(
    _nrt=False, forceinline=True, no_cpython_wrapper=True, fastmath={"reassoc", "contract"}
)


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
    return 0.0 if variances[part] < 0 else math.sqrt(variances[part])


@kernel
def staged_variance(inverse: Floats, rows: Offsets, x: Floats, enough: float) -> float:
    """xᵀA⁻¹x, or a ceiling on it that is less than `enough`. `rows` are where x is set."""
    parts = first = first_parts(len(x), _SHORTEST_PART)
    variances = np.empty(MOST_PARTS)
    while True:
        ceiling = 0.0
        for part in range(parts):
            top, bottom, left, right = block_of(len(x), first, parts, part)
            own = rows[np.searchsorted(rows, top) : np.searchsorted(rows, bottom)]
            share = 2 * _block(inverse, x, own, left, right)
            ceiling += join_parts(variances, first, parts, part, share)
        if parts == 1 or ceiling * ceiling * MARGIN < enough:
            return ceiling * ceiling
        parts //= 2


@block_kernel
def _block(inverse: Floats, x: Floats, rows: Offsets, left: int, right: int) -> float:
    """Σ xᵢA⁻¹ᵢⱼxⱼ over a block, with half of the diagonal. Four of its rows share each xⱼ."""
    ends, sums, even = 0.0, splat(0.0), len(rows) % 4
    for at in range(even):
        ends += _rest_of_row(inverse, x, rows[at], left, right)
    for at in range(even, len(rows), 4):
        a, b, c, d = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
        of_a, of_b, of_c, of_d = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        stop = left + (min(right, a) - left) // LANES * LANES
        for j in range(left, stop, LANES):
            of_a += load(x, j) * load(inverse, row_start(a) + j)
            of_b += load(x, j) * load(inverse, row_start(b) + j)
            of_c += load(x, j) * load(inverse, row_start(c) + j)
            of_d += load(x, j) * load(inverse, row_start(d) + j)
        sums += of_a * splat_at(x, a) + of_b * splat_at(x, b)
        sums += of_c * splat_at(x, c) + of_d * splat_at(x, d)
        for i in (a, b, c, d):
            ends += _rest_of_row(inverse, x, i, stop, right)
    return ends + total(sums)


@block_kernel
def _rest_of_row(inverse: Floats, x: Floats, i: int, left: int, right: int) -> float:
    own = x[np.uint64(i)]
    image = own * inverse[np.uint64(row_start(i) + i)] / 2 if i < right else 0.0
    for j in range(min(right, i) - left):
        image += inverse[np.uint64(row_start(i) + left + j)] * x[np.uint64(left + j)]
    return float(own * image)
