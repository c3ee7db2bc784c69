"""The sums ZᵀWZ of a block of rows, while the memory brings the next block.

Z lies in panels, each of which has one vector of every row, so that a tile reads it in order.
"""

from stream_bandit.compiled import compiler, inner
from stream_bandit.model.layout import Floats, Offsets, row_start
from stream_bandit.model.products import move_strip
from stream_bandit.model.vectors import (
    LANES,
    PACE_UNIT,
    WIDEST_TILE,
    add_panel_tile,
    padded,
    prefetch,
)


@inner
def panel_step(rows: int) -> int:
    """With a row to spare, and an odd number of them, lest the panels evict each other."""
    return ((rows + 1) | 1) * LANES


@compiler(_nrt=False, no_cpython_wrapper=True)
def add_panel_gram(
    packed: Floats,
    size: int,
    left: Floats,
    right: Floats,
    apart: int,
    depth: int,
    strip: Floats,
    values: Floats,
    coming: Offsets,
    per_row: int,
) -> None:
    """packed += leftᵀ·right. `strip` is LANES rows of zeros, and is left so.

    `coming` has `per_row` places in `values` for each row. Asked for at once, they would hold up
    the arithmetic, so they are spread evenly over it.
    """
    step, tiles = padded(size), 0
    for top in range(0, size, LANES):
        tiles += top // WIDEST_TILE + 1
    pace, asked = per_row * PACE_UNIT // tiles, 0
    for top in range(0, size, LANES):
        rows = min(LANES, size - top)
        for column in range(0, top + LANES, WIDEST_TILE):
            width = min(WIDEST_TILE, top + LANES - column)
            for line in range(column, column + width):
                prefetch(packed, row_start(top) + line * LANES)
            factors = left, top // LANES * apart, right, column // LANES * apart, apart, depth
            add_panel_tile(strip, column, step, rows, width, *factors, values, coming, asked, pace)
            asked += pace * depth
        for i in range(top, top + rows):
            move_strip(packed, row_start(i), strip, (i - top) * step, i + 1)
