"""An update's two passes over a packed symmetric matrix: a product, and a term of rank one."""

import numpy as np

from stream_bandit.model.layout import Floats, add_scaled, row_start
from stream_bandit.model.stages import block_kernel, prefetch_rows
from stream_bandit.model.vectors import (
    LANES,
    load,
    load_first,
    prefetch,
    splat,
    splat_at,
    store,
    total,
)

#: A shorter row is mostly the ends of its vectors.
SHORTEST = 64
_AHEAD = 256  # entries


@block_kernel
def add_product(matrix: Floats, x: Floats, size: int, out: Floats) -> None:
    """out += matrix · x, four rows at a time. Both need LANES zeros after their `size` entries."""
    for a in range(0, size, 4):
        b, c, d = min(a + 1, size - 1), min(a + 2, size - 1), min(a + 3, size - 1)
        x_a, x_b = splat_at(x, a), splat_at(x, a + 1)
        x_c, x_d = splat_at(x, a + 2), splat_at(x, a + 3)
        of_a, of_b, of_c, of_d = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for j in range(0, d, LANES):
            prefetch_rows(matrix, (a + 4, a + 5, a + 6, a + 7), j)
            in_a = load_first(matrix, row_start(a) + j, a - j)
            in_b = load_first(matrix, row_start(b) + j, b - j)
            in_c = load_first(matrix, row_start(c) + j, c - j)
            in_d = load_first(matrix, row_start(d) + j, d - j)
            across = load(x, j)
            of_a, of_b = of_a + across * in_a, of_b + across * in_b
            of_c, of_d = of_c + across * in_c, of_d + across * in_d
            store(out, j, load(out, j) + (x_a * in_a + x_b * in_b) + (x_c * in_c + x_d * in_d))
        for place, image in enumerate((of_a, of_b, of_c, of_d)):
            if a + place < size:
                i = np.uint64(a + place)
                out[i] += total(image) + matrix[np.uint64(row_start(a + place)) + i] * x[i]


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
