"""One action's widths for many dense rows, a tile of them at a time, from its packed inverse.

A tile is two vectors of rows, in either precision, as a flat [column, row].
"""

import math

import numpy as np

from stream_bandit.compiled import inner, long_kernel
from stream_bandit.model.layout import Floats, Offsets, row_start
from stream_bandit.model.stages import block_kernel
from stream_bandit.model.vectors import (
    LANES,
    Vector,
    aligned_zeros,
    lanes_of,
    load,
    prefetch,
    splat_at,
    splat_like,
    store,
    turn,
)

_TILE = 2 * LANES
_PANEL = 256  # so many columns of a tile stay in the first cache

#: A tile, a number for each of its rows, and where each of them starts.
Room = tuple[Floats, Floats, Offsets]
_Across = tuple[Vector, Vector]


@inner
def make_room(size: int) -> Room:
    """It also fits a tile of singles."""
    return aligned_zeros(size * _TILE), np.empty(_TILE), np.empty(2 * _TILE, np.int64)


@long_kernel
def exact_widths(inverse: Floats, z: Floats, rows: Offsets, widths: Floats, room: Room) -> None:
    """Set √(xᵀA⁻¹x) for `rows`."""
    (x, shares, starts), size, flat = room, z.shape[1], z.reshape(z.size)
    for start in range(0, len(rows), _TILE):
        own = rows[start : start + _TILE]
        fill(x, flat, size, own, starts)
        for left in range(0, size, _PANEL):
            add_up(inverse, x, (left, size, left, min(left + _PANEL, size)), shares)
            for at, row in enumerate(own):
                widths[row] = 2 * shares[at] + (widths[row] if left else 0.0)
        for row in own:
            widths[row] = math.sqrt(max(widths[row], 0.0))


@block_kernel
def fill(x: Floats, z: Floats, size: int, rows: Offsets, starts: Offsets) -> None:
    """Make a tile of these `rows` of a flat z. The last of them fills any spare places."""
    lanes = lanes_of(x)
    for half in range(0, len(rows), lanes):
        for lane in range(lanes):
            starts[lane] = rows[min(half + lane, len(rows) - 1)] * size
        if size < lanes:
            for lane in range(lanes):
                for column in range(size):
                    x[2 * lanes * column + half + lane] = z[starts[lane] + column]
            continue
        for column in range(0, size, lanes):
            left = min(column, size - lanes)
            turn(x, 2 * lanes * left + half, 2 * lanes, z, starts, left)


@block_kernel
def add_up(inverse: Floats, x: Floats, block: tuple[int, int, int, int], shares: Floats) -> None:
    """Σ xᵢA⁻¹ᵢⱼxⱼ over a block, with half of the diagonal. Four of its rows share each xⱼ."""
    top, bottom, left, right = block
    total = zero = splat_like(x, 0.0), splat_like(x, 0.0)
    even = top + (bottom - top) % 4
    for i in range(top, even):
        total = _finish_row(total, zero, inverse, x, i, left, right)
    for i in range(even, bottom, 4):
        a = b = c = d = zero
        stop = min(right, i)
        for j in range(left, stop):
            prefetch(inverse, row_start(i + 4) + (j & 3) * (i + 6) + j)  # the next four rows
            a = _add(a, splat_at(inverse, row_start(i) + j), x, j)
            b = _add(b, splat_at(inverse, row_start(i + 1) + j), x, j)
            c = _add(c, splat_at(inverse, row_start(i + 2) + j), x, j)
            d = _add(d, splat_at(inverse, row_start(i + 3) + j), x, j)
        total = _finish_row(total, a, inverse, x, i, stop, right)
        total = _finish_row(total, b, inverse, x, i + 1, stop, right)
        total = _finish_row(total, c, inverse, x, i + 2, stop, right)
        total = _finish_row(total, d, inverse, x, i + 3, stop, right)
    store(shares, 0, total[0])
    store(shares, lanes_of(x), total[1])


@block_kernel
def _add(image: _Across, factor: Vector, x: Floats, j: int) -> _Across:
    at = 2 * j * lanes_of(x)
    return image[0] + factor * load(x, at), image[1] + factor * load(x, at + lanes_of(x))


@block_kernel
def _finish_row(
    total: _Across, image: _Across, inverse: Floats, x: Floats, i: int, left: int, right: int
) -> _Across:
    """Add row i's entries from `left` on to its `image`, and that times xᵢ to `total`."""
    for j in range(left, min(right, i)):
        image = _add(image, splat_at(inverse, row_start(i) + j), x, j)
    if i < right:
        image = _add(image, splat_at(inverse, row_start(i) + i) * splat_like(x, 0.5), x, i)
    at = 2 * i * lanes_of(x)
    return total[0] + image[0] * load(x, at), total[1] + image[1] * load(x, at + lanes_of(x))
