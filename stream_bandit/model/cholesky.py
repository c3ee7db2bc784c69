"""The inverse of B = I + SGS, for a diagonal S and a positive semi-definite G.

Where G is singular and so large that its rounding errors outweigh I, B may not even be positive
definite. Its diagonal is then raised by a share that outweighs them in turn.
"""

import math

import numpy as np

from stream_bandit.compiled import inner, long_kernel
from stream_bandit.model.layout import Floats, Offsets, row_start
from stream_bandit.model.products import panel_step, place_of
from stream_bandit.model.vectors import (
    LANES,
    WIDEST_TILE,
    add_tile,
    aligned_zeros,
    load,
    load_first,
    padded,
    splat,
    splat_at,
    store,
    turn,
)

_ROUNDING, _RAISE = 1e-15, 30.0


@inner
def _substitute(root: Floats, at: int, i: int, factors: Floats) -> None:
    """Forward substitution for row i of the square at `at`, from the rows above it."""
    row = load(root, at + i * LANES)
    for k in range(i):
        row += splat_at(factors, i * LANES + k) * load(root, at + k * LANES)
    store(root, at + i * LANES, row * splat_at(factors, i * LANES + i))


@inner
def _finish_corner(root: Floats, at: int, top: int, diagonal: Floats, factors: Floats) -> bool:
    """Finish the square on the diagonal, and write the `factors` for the rest of its rows.

    Returns whether its pivots can be trusted. A true one is at least 1.
    """
    sound = True
    for i in range(LANES):
        store(factors, i * LANES, splat(0.0))
    for i in range(min(LANES, len(diagonal) - top)):
        own = np.uint64(at + i * LANES + i)
        pivot = -root[own]
        for k in range(i):
            above = root[np.uint64(at + k * LANES + i)]
            factors[np.uint64(i * LANES + k)], pivot = above, pivot - above**2
            root[np.uint64(at + i * LANES + k)] = root[np.uint64(at + k * LANES + i)] = 0.0
        sound &= pivot >= max(0.5, _ROUNDING * (top + i + 1) * diagonal[top + i])
        reciprocal = 1 / math.sqrt(max(pivot, 1.0))
        factors[np.uint64(i * LANES + i)] = -reciprocal
        _substitute(root, at, i, factors)
        root[own] = reciprocal
    return sound


@inner
def _fill_above(root: Floats, sums: Floats, kept: float, places: Offsets, scale: Floats) -> None:
    """Write −SGS on and above the diagonal."""
    size, step, apart = len(places), padded(len(places)), panel_step(len(places))
    strip, starts = aligned_zeros(LANES * step), np.arange(0, LANES * step, max(step, 1))
    for top in range(0, size, LANES):
        for i in range(top, top + LANES):
            target = (i - top) * step
            if i >= size:
                for j in range(0, step, LANES):
                    store(strip, target + j, splat(0.0))
                continue
            source, own = row_start(places[i]), -kept * scale[i]
            if places[i] - places[0] == i:
                for j in range(0, i + 1, LANES):
                    given = load_first(sums, source + places[0] + j, i + 1 - j)
                    store(strip, target + j, given * load_first(scale, j, size - j) * splat(own))
            else:
                for j in range(i + 1):
                    entry = sums[np.uint64(source + places[j])]
                    strip[np.uint64(target + j)] = entry * scale[j] * own
        for j in range(0, top + 1, LANES):
            turn(root, place_of(j, top, apart), LANES, strip, starts, j)


@long_kernel
def inverse_root(sums: Floats, kept: float, places: Offsets, scale: Floats) -> Floats:
    """L⁻¹, in panels, where LLᵀ = B. G is `kept` · the `places` of packed `sums`."""
    raised = 0.0
    while True:
        root = aligned_zeros(place_of(0, padded(len(places)), panel_step(len(places))))
        _fill_above(root, sums, kept, places, scale)
        if _invert(root, len(places), raised) or raised > 1:
            return root
        raised = _RAISE * max(raised, _ROUNDING * len(places))


@inner
def _invert(root: Floats, size: int, raised: float) -> bool:
    """While it runs, a row that is done has Lᵀ right of the diagonal, and any other has −B."""
    apart, diagonal, factors = panel_step(size), np.empty(size), aligned_zeros(LANES * LANES)
    sound = True
    for i in range(size):
        own = place_of(i, i, apart) + i % LANES
        root[own] += raised * root[own] - 1
        diagonal[i] = -root[own]
    for top in range(0, size, LANES):
        column, rows = 0, min(LANES, size - top)
        while column < size:
            first, end = (column, top) if column < top else (0, padded(size))
            width = min(WIDEST_TILE, end - column)
            out = root, place_of(top, column, apart), LANES, apart
            sources = root, place_of(first, top, apart), root, place_of(first, column, apart)
            add_tile(rows, width, *out, *sources, apart, top - first)
            column += width
        for k in range(top):
            store(root, place_of(k, top, apart), splat(0.0))
        sound &= _finish_corner(root, place_of(top, top, apart), top, diagonal, factors)
        for column in range(0, size, LANES):
            if column != top:
                for i in range(LANES):
                    _substitute(root, place_of(top, column, apart), i, factors)
    return sound
