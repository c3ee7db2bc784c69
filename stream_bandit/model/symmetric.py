"""Two passes over a packed symmetric matrix: a product, and a term of rank one."""

import numpy as np

from stream_bandit.compiled import inner
from stream_bandit.model.layout import Floats, add_scaled, row_start
from stream_bandit.model.stages import block_kernel
from stream_bandit.model.vectors import (
    LANES,
    Vector,
    load,
    load_first,
    prefetch,
    splat,
    splat_at,
    store,
    total,
)

_AHEAD = 256  # entries
_Four = tuple[Vector, Vector, Vector, Vector]


@inner
def times(matrix: Floats, vector: Floats, size: int) -> Floats:
    """matrix · vector"""
    x, product = np.zeros(size + LANES), np.zeros(size + LANES)
    for i in range(size):
        x[i] = vector[i]
    add_product(matrix, x, size, product)
    return product[:size]


@block_kernel
def add_product(matrix: Floats, x: Floats, size: int, out: Floats) -> None:
    """out += matrix · x, four rows at a time. Both need LANES zeros after their `size` entries."""
    for a in range(0, size, 4):
        b, c, d = min(a + 1, size - 1), min(a + 2, size - 1), min(a + 3, size - 1)
        p, q, r, s = row_start(a), row_start(b), row_start(c), row_start(d)
        own = splat_at(x, a), splat_at(x, a + 1), splat_at(x, a + 2), splat_at(x, a + 3)
        images, whole = (splat(0.0), splat(0.0), splat(0.0), splat(0.0)), a & -LANES
        for j in range(0, whole, LANES):
            for line in range(4):  # the next rows are one stretch of memory
                prefetch(matrix, s + _AHEAD + 4 * j + line * LANES)
            rows = (
                load(matrix, p + j),
                load(matrix, q + j),
                load(matrix, r + j),
                load(matrix, s + j),
            )
            images = _add_both_ways(rows, x, j, own, images, out)
        rows = (
            load_first(matrix, p + whole, a - whole),
            load_first(matrix, q + whole, b - whole),
            load_first(matrix, r + whole, c - whole),
            load_first(matrix, s + whole, d - whole),
        )
        for place, image in enumerate(_add_both_ways(rows, x, whole, own, images, out)):
            if a + place < size:
                i = np.uint64(a + place)
                out[i] += total(image) + matrix[np.uint64(row_start(a + place)) + i] * x[i]


@block_kernel
def _add_both_ways(rows: _Four, x: Floats, j: int, own: _Four, images: _Four, out: Floats) -> _Four:
    """An entry stands for two: one goes to its column in `out`, and one to its row's image."""
    (a, b, c, d), (of_a, of_b, of_c, of_d), across = rows, images, load(x, j)
    store(out, j, load(out, j) + (own[0] * a + own[1] * b) + (own[2] * c + own[3] * d))
    return of_a + across * a, of_b + across * b, of_c + across * c, of_d + across * d


@block_kernel
def add_square(matrix: Floats, scale: float, u: Floats, size: int) -> None:
    """matrix += scale·uuᵀ. A row's last vector overlaps the one before, so it is read first."""
    for row in range(size):
        if u[np.uint64(row)] == 0:
            continue
        start, last, own = row_start(row), row + 1 - LANES, scale * u[np.uint64(row)]
        if last < 0:
            add_scaled(matrix, start, own, u, 0, row + 1)
            continue
        end = load(matrix, start + last) + splat(own) * load(u, last)
        for j in range(0, last, LANES):
            prefetch(matrix, start + j + _AHEAD)
            store(matrix, start + j, load(matrix, start + j) + splat(own) * load(u, j))
        prefetch(matrix, start + last + _AHEAD)
        store(matrix, start + last, end)
