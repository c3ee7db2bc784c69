"""The inverse of B = I + SGS, for a diagonal S and a positive semi-definite G.

LAPACK would give up on a pivot that rounding has spoiled. Here it is mended.
"""

import math

import numpy as np

from stream_bandit.compiled import inner, long_kernel
from stream_bandit.model.layout import Floats, Offsets, row_start
from stream_bandit.model.products import add_strip
from stream_bandit.model.vectors import (
    LANES,
    add_tile,
    aligned_zeros,
    load,
    load_first,
    padded,
    row_step,
    splat,
    splat_at,
    store,
)

_ROUNDING = 1e-15


@inner
def _finish_row(root: Floats, step: int, top: int, i: int, whole: float) -> None:
    """Forward substitution from the rows since `top`. `whole` is Bᵢᵢ."""
    pivot = -root[np.uint64(i * step + i)]
    for k in range(top, i):
        pivot -= root[np.uint64(k * step + i)] ** 2
    # A true pivot is at least 1. One below the rounding error would only magnify that.
    reciprocal = 1 / math.sqrt(max(pivot, 1.0, _ROUNDING * (i + 1) * whole))
    for j in range(0, step, LANES):
        row = load(root, i * step + j)
        for k in range(top, i):
            row += splat_at(root, k * step + i) * load(root, k * step + j)
        store(root, i * step + j, row * splat(-reciprocal))
    root[np.uint64(i * step + i)] = reciprocal
    for k in range(top, i):
        root[np.uint64(k * step + i)] = 0.0


@inner
def _fill_above(root: Floats, sums: Floats, kept: float, places: Offsets, scale: Floats) -> None:
    """Write −SGS on and above the diagonal. A product with a diagonal turns whole tiles at once."""
    size, step = len(places), row_step(len(places))
    strip, factors = aligned_zeros(LANES * step), aligned_zeros(LANES * step)
    for top in range(0, size, LANES):
        for i in range(top, top + LANES):
            factors[(i - top) * (step + 1)] = -kept * scale[i] if i < size else 0.0
        for i in range(top, min(top + LANES, size)):
            source, target = row_start(places[i]), (i - top) * step
            if places[i] - places[0] == i:
                for j in range(0, i + 1, LANES):
                    given = load_first(sums, source + places[0] + j, i + 1 - j)
                    store(strip, target + j, given * load_first(scale, j, size - j))
            else:
                for j in range(i + 1):
                    strip[np.uint64(target + j)] = sums[np.uint64(source + places[j])] * scale[j]
        for j in range(0, top + 1, LANES):
            add_tile(root, j * step + top, strip, j, factors, 0, step, LANES)


@long_kernel
def inverse_root(sums: Floats, kept: float, places: Offsets, scale: Floats) -> Floats:
    """L⁻¹, with rows `row_step` apart, where LLᵀ = B. G is `kept` · the `places` of packed `sums`.

    While it runs, a row that is done has Lᵀ to the right of the diagonal, and any other has −B.
    """
    size, step = len(places), row_step(len(places))
    root, diagonal = aligned_zeros(padded(size) * step), np.empty(size)
    _fill_above(root, sums, kept, places, scale)
    for i in range(size):
        root[i * step + i] -= 1
        diagonal[i] = -root[i * step + i]
    for top in range(0, size, LANES):
        at = top * step
        for left in range(0, top, 2 * LANES):
            first, width = left * step, min(2 * LANES, top - left)
            add_strip(
                root, at + left, root, first + top, root, first + left, step, top - left, width
            )
        add_strip(root, at + top, root, top, root, top, step, top, size - top)
        for k in range(top):
            store(root, k * step + top, splat(0.0))
        for i in range(top, min(top + LANES, size)):
            for j in range(top, i):
                root[np.uint64(i * step + j)] = 0.0
        for i in range(top, min(top + LANES, size)):
            _finish_row(root, step, top, i, diagonal[i])
    return root
