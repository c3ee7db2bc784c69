"""One action's widths for many dense rows, LANES of them at a time, from its packed inverse."""

from typing import Any

import numpy as np

from stream_bandit.compiled import inner, long_kernel
from stream_bandit.model.entries import row_kernel
from stream_bandit.model.lanes import LANES, add_product, load, repeat, store
from stream_bandit.model.layout import Floats, Offsets, row_start
from stream_bandit.model.stages import MARGIN, MOST_PARTS, block_of, first_parts, join_parts

_SHORTEST_PART = 32
_CACHE_LINE = 8  # in numbers

#: A tile of x as [column, lane], its blocks' shares as [part, lane], and variances as [row, part].
Room = tuple[Floats, Floats, Floats]


@inner
def make_room(rows: int, size: int) -> Room:
    flat = np.zeros(size * LANES + _CACHE_LINE)
    start = -(np.int64(flat.ctypes.data) // flat.itemsize) % _CACHE_LINE
    tile = flat[start : start + size * LANES].reshape(size, LANES)
    return tile, np.empty((MOST_PARTS, LANES)), np.empty((rows, MOST_PARTS))


@long_kernel
def exact_widths(
    inverse: Floats, z: Floats, rows: Offsets, enough: Floats, widths: Floats, room: Room
) -> None:
    """Set √(xᵀA⁻¹x) for `rows`, which it spoils. It may skip a row whose width is not `enough`."""
    (x, shares, variances), size, count = room, z.shape[1], len(rows)
    parts = first = first_parts(size, _SHORTEST_PART)
    while count:
        kept = 0
        for start in range(0, count, LANES):
            stop = min(start + LANES, count)
            _fill(x, z, rows, start, stop)
            for part in range(parts):
                _block(inverse, x, *block_of(size, first, parts, part), shares, part)
            for at in range(start, stop):
                row, ceiling = rows[at], 0.0
                for part in range(parts):
                    share = 2 * shares[part, at - start]
                    ceiling += join_parts(variances[row], first, parts, part, share)
                if parts == 1:
                    widths[row] = ceiling
                elif not ceiling * MARGIN < enough[row]:
                    rows[kept] = row
                    kept += 1
        count, parts = kept, parts // 2


@row_kernel
def _fill(x: Floats, z: Floats, rows: Offsets, start: int, stop: int) -> None:
    """Four rows at a time, since whole runs of lanes are quicker to write."""
    last = stop - 1
    for at in range(start, stop, 4):
        a, b = z[rows[at]], z[rows[min(at + 1, last)]]
        c, d = z[rows[min(at + 2, last)]], z[rows[min(at + 3, last)]]
        for j in range(len(x)):
            lanes = x[j, at - start :]
            lanes[0], lanes[1], lanes[2], lanes[3] = a[j], b[j], c[j], d[j]


@row_kernel
def _block(
    inverse: Floats, x: Floats, top: int, bottom: int, left: int, right: int, out: Floats, at: int
) -> None:
    """out[at] = Σ xᵢA⁻¹ᵢⱼxⱼ over a block, with half of the diagonal. Four rows share each xⱼ."""
    total = zero = repeat(0.0)
    even = top + (bottom - top) % 4
    for i in range(top, even):
        total = _finish_row(total, zero, inverse, x, i, left, right)
    for i in range(even, bottom, 4):
        a = b = c = d = zero
        stop = min(right, i)
        for j in range(left, stop):
            a, b = _add_entry(a, inverse, x, i, j), _add_entry(b, inverse, x, i + 1, j)
            c, d = _add_entry(c, inverse, x, i + 2, j), _add_entry(d, inverse, x, i + 3, j)
        total = _finish_row(total, a, inverse, x, i, stop, right)
        total = _finish_row(total, b, inverse, x, i + 1, stop, right)
        total = _finish_row(total, c, inverse, x, i + 2, stop, right)
        total = _finish_row(total, d, inverse, x, i + 3, stop, right)
    store(out, at, total)


@row_kernel
def _add_entry(image: Any, inverse: Floats, x: Floats, i: int, j: int) -> Any:
    return add_product(image, repeat(inverse[np.uint64(row_start(i) + j)]), load(x, j))


@row_kernel
def _finish_row(
    total: Any, image: Any, inverse: Floats, x: Floats, i: int, left: int, right: int
) -> Any:
    for j in range(left, min(right, i)):
        image = _add_entry(image, inverse, x, i, j)
    if i < right:
        image = add_product(image, repeat(inverse[np.uint64(row_start(i) + i)] / 2), load(x, i))
    return add_product(total, image, load(x, i))
