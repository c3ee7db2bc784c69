"""One action's widths for many dense rows, a tile of them at a time, from its packed inverse."""

import numpy as np

from stream_bandit.compiled import inner, long_kernel
from stream_bandit.model.layout import Floats, Offsets, row_start
from stream_bandit.model.stages import (
    MARGIN,
    MOST_PARTS,
    block_kernel,
    block_of,
    first_parts,
    join_parts,
)
from stream_bandit.model.vectors import LANES, Vector, aligned_zeros, load, splat, splat_at, store

_SHORTEST_PART = 32
_TILE = 2 * LANES

#: A tile's x as [column, row], its blocks' shares as [part, row], and all rows' variances as
#: [row, part]. The first two are flat.
Room = tuple[Floats, Floats, Floats]
#: A number for each row of a tile.
_Across = tuple[Vector, Vector]


@inner
def make_room(rows: int, size: int) -> Room:
    return aligned_zeros(size * _TILE), np.empty(MOST_PARTS * _TILE), np.empty((rows, MOST_PARTS))


@long_kernel
def exact_widths(
    inverse: Floats, z: Floats, rows: Offsets, enough: Floats, widths: Floats, room: Room
) -> None:
    """Set √(xᵀA⁻¹x) for `rows`, which it spoils. It may skip a row whose width is not `enough`."""
    (x, shares, variances), size, count = room, z.shape[1], len(rows)
    parts = first = first_parts(size, _SHORTEST_PART)
    while count:
        kept = 0
        for start in range(0, count, _TILE):
            stop = min(start + _TILE, count)
            _fill(x, z, rows, start, stop)
            for part in range(parts):
                low, high = _block(inverse, x, *block_of(size, first, parts, part))
                store(shares, part * _TILE, low)
                store(shares, part * _TILE + LANES, high)
            for at in range(start, stop):
                row, ceiling = rows[at], 0.0
                for part in range(parts):
                    share = 2 * shares[part * _TILE + at - start]
                    ceiling += join_parts(variances[row], first, parts, part, share)
                if parts == 1:
                    widths[row] = ceiling
                elif not ceiling * MARGIN < enough[row]:
                    rows[kept] = row
                    kept += 1
        count, parts = kept, parts // 2


@block_kernel
def _fill(x: Floats, z: Floats, rows: Offsets, start: int, stop: int) -> None:
    """Four rows at a time, so that their waits for memory overlap."""
    for at in range(start, stop, 4):
        a, b = np.uint64(rows[at]), np.uint64(rows[min(at + 1, stop - 1)])
        c, d = np.uint64(rows[min(at + 2, stop - 1)]), np.uint64(rows[min(at + 3, stop - 1)])
        for j in range(z.shape[1]):
            for lane, value in enumerate((z[a, j], z[b, j], z[c, j], z[d, j])):
                x[np.uint64(j * _TILE + at - start + lane)] = value


@block_kernel
def _block(inverse: Floats, x: Floats, top: int, bottom: int, left: int, right: int) -> _Across:
    """Σ xᵢA⁻¹ᵢⱼxⱼ over a block, with half of the diagonal. Four of its rows share each xⱼ."""
    total = zero = splat(0.0), splat(0.0)
    even = top + (bottom - top) % 4
    for i in range(top, even):
        total = _finish_row(total, zero, inverse, x, i, left, right)
    for i in range(even, bottom, 4):
        a = b = c = d = zero
        stop = min(right, i)
        for j in range(left, stop):
            a = _add(a, splat_at(inverse, row_start(i) + j), x, j)
            b = _add(b, splat_at(inverse, row_start(i + 1) + j), x, j)
            c = _add(c, splat_at(inverse, row_start(i + 2) + j), x, j)
            d = _add(d, splat_at(inverse, row_start(i + 3) + j), x, j)
        total = _finish_row(total, a, inverse, x, i, stop, right)
        total = _finish_row(total, b, inverse, x, i + 1, stop, right)
        total = _finish_row(total, c, inverse, x, i + 2, stop, right)
        total = _finish_row(total, d, inverse, x, i + 3, stop, right)
    return total


@block_kernel
def _add(image: _Across, factor: Vector, x: Floats, j: int) -> _Across:
    at = j * _TILE
    return image[0] + factor * load(x, at), image[1] + factor * load(x, at + LANES)


@block_kernel
def _finish_row(
    total: _Across, image: _Across, inverse: Floats, x: Floats, i: int, left: int, right: int
) -> _Across:
    """Add row i's entries from `left` on to its `image`, and that times xᵢ to `total`."""
    for j in range(left, min(right, i)):
        image = _add(image, splat_at(inverse, row_start(i) + j), x, j)
    if i < right:
        image = _add(image, splat_at(inverse, row_start(i) + i) * splat(0.5), x, i)
    at = i * _TILE
    return total[0] + image[0] * load(x, at), total[1] + image[1] * load(x, at + LANES)
