"""A long context's width in stages, so that a candidate that cannot win is dropped early.

A width is a norm, so it is at most the sum of the widths of x's parts. Those of its eighths take
an eighth of A⁻¹. The next eighth joins them into quarters, the next quarter into halves, and the
rest into the whole.
"""

import math

import numpy as np

from stream_bandit.compiled import compiler, inner, kernel
from stream_bandit.model.layout import Floats, Offsets, row_start
from stream_bandit.model.vectors import LANES, load, load_first, prefetch, splat, total

_MOST_PARTS, _SHORTEST_PART = 8, 48
#: Covers an inverse's drift in a ceiling.
MARGIN = 1 + 1e-6
#: For loops that allocate nothing. Counting references would take a quarter of their time.
block_kernel = compiler(
    _nrt=False,
    forceinline=True,
    no_cpython_wrapper=True,
    fastmath={"reassoc", "contract"},
    error_model="numpy",
)


@inner
def _first_parts(size: int) -> int:
    """Into how many parts x is cut for the first stage. Each later one has half as many."""
    parts = 1
    while parts < _MOST_PARTS and size >= 2 * parts * _SHORTEST_PART:
        parts *= 2
    return parts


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
    parts = first = _first_parts(len(x)) if enough > 0 else 1
    if parts == 1:
        return 2 * _block(inverse, x, rows, 0, len(x))
    variances = np.empty(_MOST_PARTS)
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
    diagonal, sums = 0.0, splat(0.0)
    for at in range(0, len(rows), 4):
        (a, b, c, d), ahead = _four(rows, at), _four(rows, at + 4)
        of_a, of_b, of_c, of_d = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        whole = left + (min(right, a) - left) // LANES * LANES
        for j in range(left, whole, LANES):
            _prefetch_rows(inverse, ahead, j)
            of_a += load(x, j) * load(inverse, row_start(a) + j)
            of_b += load(x, j) * load(inverse, row_start(b) + j)
            of_c += load(x, j) * load(inverse, row_start(c) + j)
            of_d += load(x, j) * load(inverse, row_start(d) + j)
        for j in range(whole, min(right, d + 1), LANES):
            _prefetch_rows(inverse, ahead, j)
            rest = load_first(x, j, right - j)
            of_a += rest * load_first(inverse, row_start(a) + j, min(right, a) - j)
            of_b += rest * load_first(inverse, row_start(b) + j, min(right, b) - j)
            of_c += rest * load_first(inverse, row_start(c) + j, min(right, c) - j)
            of_d += rest * load_first(inverse, row_start(d) + j, min(right, d) - j)
        for place, (i, image) in enumerate(((a, of_a), (b, of_b), (c, of_c), (d, of_d))):
            own = x[np.uint64(i)] if at + place < len(rows) else 0.0
            sums += image * splat(own)
            if i < right:
                diagonal += own * inverse[np.uint64(row_start(i) + i)] * own
    return diagonal / 2 + total(sums)


@block_kernel
def _four(rows: Offsets, at: int) -> tuple[int, int, int, int]:
    """The last row stands in for those past the end."""
    last = len(rows) - 1
    a, b = rows[np.uint64(min(at, last))], rows[np.uint64(min(at + 1, last))]
    return a, b, rows[np.uint64(min(at + 2, last))], rows[np.uint64(min(at + 3, last))]


@block_kernel
def _prefetch_rows(matrix: Floats, rows: tuple[int, int, int, int], column: int) -> None:
    """Rows of a packed matrix are too short for the processor to foresee four at a time."""
    for row in rows:
        prefetch(matrix, row_start(row) + column)
