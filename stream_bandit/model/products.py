"""Products leftᵀ·right by tiles that stay in registers.

Unlike BLAS, they copy neither factor and skip the triangle that is not wanted. A matrix is flat,
and lies in panels that are `apart`. Each panel has one vector of every row, so that a tile reads
it in order.
"""

from typing import Any

import numpy as np

from stream_bandit.compiled import compiler, inner, long_kernel
from stream_bandit.model.layout import Floats, Offsets, row_start
from stream_bandit.model.vectors import (
    LANES,
    PACE_UNIT,
    WIDEST_TILE,
    add_tile,
    aligned_zeros,
    load,
    load_first,
    padded,
    prefetch,
    splat,
    store,
    store_first,
)

# How many more zeros each column of a factor begins with than the one before. As literals, each
# would compile the kernel anew.
FULL: Any = np.int64(0)
_TRIANGULAR: Any = np.int64(1)
_NO_LINES: Any = np.int64(0)


@inner
def panel_step(rows: int) -> int:
    """With a row to spare, which also keeps the panels from evicting each other."""
    return (padded(rows) + 1) * LANES


@inner
def place_of(row: int, column: int, apart: int) -> int:
    """Of the vector that begins at this column."""
    return column // LANES * apart + row * LANES


@inner
def _move_row(packed: Floats, places: Offsets, i: int, strip: Floats, source: int) -> None:
    """Add row i from the strip, and leave zeros there."""
    target, whole = row_start(places[i]), i & -LANES
    if places[i] - places[0] == i:
        target += places[0]
        for j in range(0, whole, LANES):
            store(packed, target + j, load(packed, target + j) + load(strip, source + j))
        last = load_first(packed, target + whole, i + 1 - whole) + load(strip, source + whole)
        store_first(packed, target + whole, i + 1 - whole, last)
    else:
        for j in range(i + 1):
            packed[np.uint64(target + places[j])] += strip[np.uint64(source + j)]
    for j in range(0, i + 1, LANES):
        store(strip, source + j, splat(0.0))


@compiler(_nrt=False, no_cpython_wrapper=True)
def add_gram(
    packed: Floats,
    places: Offsets,
    left: Floats,
    right: Floats,
    apart: int,
    depth: int,
    skip: int,
    strip: Floats,
    values: Floats,
    coming: Offsets,
    per_row: int,
) -> None:
    """Add leftᵀ·right, which is symmetric, to the rows and columns `places`, which rise.

    `skip` says whether `left` is FULL, or lower triangular. `strip` is LANES rows of zeros.
    `coming` has `per_row` places in `values` for each row, and one to spare. They are prefetched
    evenly throughout, since all at once they would hold up the arithmetic.
    """
    size, step, tiles = len(places), padded(len(places)), 0
    for top in range(0, size, LANES):
        tiles += top // WIDEST_TILE + 1
    pace, asked = per_row * PACE_UNIT // max(tiles, 1), 0
    for top in range(0, size, LANES):
        rows, first = min(LANES, size - top), skip * top
        for column in range(0, top + LANES, WIDEST_TILE):
            width = min(WIDEST_TILE, top + LANES - column)
            # The strip's place in a large matrix arrives while the tiles keep the processor busy.
            for line in range(column, column + width):
                prefetch(packed, row_start(places[top]) + line * LANES)
            out = strip, column, step, LANES
            factors = left, place_of(first, top, apart), right, place_of(first, column, apart)
            add_tile(rows, width, *out, *factors, apart, depth - first, values, coming, asked, pace)
            asked += pace * depth
        for i in range(top, top + rows):
            _move_row(packed, places, i, strip, (i - top) * step)


@long_kernel
def add_root_gram(packed: Floats, places: Offsets, root: Floats) -> None:
    """`add_gram` of a lower triangular matrix with itself."""
    size, nowhere = len(places), np.zeros(1, np.int64)
    strip, apart = aligned_zeros(LANES * padded(size)), panel_step(size)
    add_gram(packed, places, root, root, apart, size, _TRIANGULAR, strip, root, nowhere, _NO_LINES)
