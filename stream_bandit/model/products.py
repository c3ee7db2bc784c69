"""Products leftᵀ·right by tiles that stay in registers.

Unlike BLAS, they copy neither factor and skip the triangle that is not wanted. A matrix is flat,
with rows of whole vectors that are `step` apart.
"""

from typing import Any

import numpy as np

from stream_bandit.compiled import compiler, inner, long_kernel
from stream_bandit.model.layout import Floats, Offsets, row_start
from stream_bandit.model.vectors import (
    LANES,
    add_tile,
    add_two_tiles,
    aligned_zeros,
    load,
    load_first,
    prefetch,
    splat,
    store,
    store_first,
)

# How many more zeros each column of a factor begins with than the one before. As literals, each
# would compile the kernel anew.
FULL: Any = np.int64(0)
TRIANGULAR: Any = np.int64(1)


@compiler(_nrt=False, no_cpython_wrapper=True)
def add_strip(
    out: Floats,
    out_at: int,
    left: Floats,
    left_at: int,
    right: Floats,
    right_at: int,
    step: int,
    depth: int,
    width: int,
) -> None:
    """`add_tile` for `width` columns of `right`."""
    for column in range(0, width, 2 * LANES):
        if column + LANES < width:
            add_two_tiles(
                out, out_at + column, left, left_at, right, right_at + column, step, depth
            )
        else:
            add_tile(out, out_at + column, left, left_at, right, right_at + column, step, depth)


@inner
def move_strip(packed: Floats, target: int, strip: Floats, source: int, length: int) -> None:
    """Add the start of a strip's row to `packed`, and leave zeros in those vectors."""
    whole = length & -LANES
    for j in range(0, whole, LANES):
        store(packed, target + j, load(packed, target + j) + load(strip, source + j))
        store(strip, source + j, splat(0.0))
    if whole < length:
        last = load_first(packed, target + whole, length - whole) + load(strip, source + whole)
        store_first(packed, target + whole, length - whole, last)
        store(strip, source + whole, splat(0.0))


@long_kernel
def add_gram(
    packed: Floats, places: Offsets, left: Floats, right: Floats, step: int, depth: int, skip: int
) -> None:
    """Add leftᵀ·right, which is symmetric, to the rows and columns `places`, which rise.

    `skip` says whether `left` is FULL, or lower TRIANGULAR.
    """
    size, strip = len(places), aligned_zeros(LANES * step)
    for top in range(0, size, LANES):
        first, rows = skip * top * step, depth - skip * top
        for column in range(0, top + LANES, 2 * LANES):
            # The strip's place in a large matrix arrives while the tiles keep the processor busy.
            for line in range(2 * LANES):
                prefetch(packed, row_start(places[top]) + (column + line) * LANES)
            width = min(2 * LANES, top + LANES - column)
            add_strip(strip, column, left, first + top, right, first + column, step, rows, width)
        for i in range(top, min(top + LANES, size)):
            source, target = (i - top) * step, row_start(places[i])
            if places[i] - places[0] == i:
                move_strip(packed, target + places[0], strip, source, i + 1)
            else:
                for j in range(i + 1):
                    packed[np.uint64(target + places[j])] += strip[np.uint64(source + j)]
                for j in range(0, i + 1, LANES):
                    store(strip, source + j, splat(0.0))
