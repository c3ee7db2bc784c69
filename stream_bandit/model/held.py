"""Terms w·vvᵀ of a wide matrix, held back so that one pass over it adds them all.

Each entry still takes the terms one by one and in order. So the sums, whose terms are the
examples, come out the same to the last bit whenever they are released. The inverse's terms are its
Sherman–Morrison updates, and the single calls read it with those that are still held.
"""

import numpy as np

from stream_bandit.compiled import compiler, inner
from stream_bandit.model.layout import WEAR, Floats, Ints, Offsets, add_scaled, dot, row_start
from stream_bandit.model.stages import block_kernel
from stream_bandit.model.vectors import (
    LANES,
    aligned_zeros,
    load,
    load_first,
    prefetch,
    splat_at,
    store_first,
)

#: The rows v [action, place, column], their weights, and each action's number, then that of all.
Held = tuple[Floats, Floats, Offsets]

#: How many terms an action holds. Those of its inverse cost each reader a little.
OF_SUMS, OF_INVERSE = 32, 8
# A narrower matrix is quick to rewrite, and not much larger than the rows would be.
_NARROWEST = 96
# A tile stays in eight registers, which keeps the adders busy.
_LINES, _COLUMNS = 4, 2 * LANES

_IN_ORDER = {"fastmath": {"contract"}, "error_model": "numpy"}


def make_held(actions: int, size: int, deepest: int) -> Held:
    """The rows take a quarter of the matrices' memory at most, and only once they are used."""
    depth = min(deepest, size // 8) if size >= _NARROWEST else 0
    # Whole tiles, and an odd number of vectors, so that rows do not evict each other.
    shape = actions, depth, size + -size % _COLUMNS + LANES
    rows = aligned_zeros.py_func(np.prod(shape)).reshape(shape)  # type: ignore[attr-defined]
    return rows, np.zeros((actions, depth)), np.zeros(actions + 1, np.int64)


@inner
def nothing_held() -> Held:
    return np.empty((0, 0, 0)), np.empty((0, 0)), np.zeros(1, np.int64)


@block_kernel
def count_held(held: Held, action: int) -> int:
    """While nothing is held, the arrays may be from a time of fewer actions."""
    count: int = held[2][np.uint64(action)] if held[2][-1] else 0
    return count


@compiler(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_IN_ORDER)
def _add_tile(
    out: Floats, top: int, left: int, widths: tuple[int, ...], scales: Floats, rows: Floats
) -> None:
    """Add to so many entries of each line from `top` on its scales times the rows."""
    p, q = row_start(top) + left, row_start(top + 1) + left
    r, s = row_start(top + 2) + left, row_start(top + 3) + left
    a, e = load_first(out, p, widths[0]), load_first(out, p + LANES, widths[0] - LANES)
    b, f = load_first(out, q, widths[1]), load_first(out, q + LANES, widths[1] - LANES)
    c, g = load_first(out, r, widths[2]), load_first(out, r + LANES, widths[2] - LANES)
    d, h = load_first(out, s, widths[3]), load_first(out, s + LANES, widths[3] - LANES)
    for k in range(len(scales) // _COLUMNS):
        first, second = load(rows[k], left), load(rows[k], left + LANES)
        at = _COLUMNS * k + (top & _COLUMNS - 1)
        scale = splat_at(scales, at)
        a, e = a + scale * first, e + scale * second
        scale = splat_at(scales, at + 1)
        b, f = b + scale * first, f + scale * second
        scale = splat_at(scales, at + 2)
        c, g = c + scale * first, g + scale * second
        scale = splat_at(scales, at + 3)
        d, h = d + scale * first, h + scale * second
    for line, (start, first, second) in enumerate(((p, a, e), (q, b, f), (r, c, g), (s, d, h))):
        store_first(out, start, widths[line], first)
        store_first(out, start + LANES, widths[line] - LANES, second)


@block_kernel
def _width(line: int, left: int, size: int) -> int:
    return line + 1 - left if line < size else 0


@compiler(no_cpython_wrapper=True, **_IN_ORDER)
def release_one(matrices: Floats, held: Held, action: int, size: int) -> None:
    """matrix += Σ w·vvᵀ, in bands whose tiles share their part of the rows while it is cached."""
    rows, weights, counts = held
    out, own, count = matrices[action], rows[action], counts[action]
    scales, whole = np.empty(_COLUMNS * count), (_COLUMNS, _COLUMNS, _COLUMNS, _COLUMNS)
    for band in range(0, size, _COLUMNS):
        for k in range(count):
            for line in range(_COLUMNS):
                scales[_COLUMNS * k + line] = weights[action, k] * own[k, np.uint64(band + line)]
        coming = row_start(band + _COLUMNS)
        for left in range(0, band + 1, _COLUMNS):
            for top in range(band, min(band + _COLUMNS, size), _LINES):
                for _ in range(_LINES * _COLUMNS // LANES + 1):
                    prefetch(out, coming)
                    coming += LANES
                if left < band and top + _LINES <= size:
                    _add_tile(out, top, left, whole, scales, own)
                else:
                    upper = _width(top, left, size), _width(top + 1, left, size)
                    lower = _width(top + 2, left, size), _width(top + 3, left, size)
                    _add_tile(out, top, left, upper + lower, scales, own)
    counts[action], counts[-1] = 0, counts[-1] - count


@compiler(**_IN_ORDER)
def release(
    matrices: Floats, held: Held, size: int, actions: Ints, ledger: Floats, least_wear: float
) -> None:
    for action in actions:
        if count_held(held, action) and not ledger[action, WEAR] < least_wear:
            release_one(matrices, held, np.int64(action), size)  # type: ignore[arg-type]


@inner
def next_row(held: Held, action: int) -> Floats:
    """Where to write the v of a term, before `hold`."""
    row: Floats = held[0][action, held[2][action]]
    return row


@inner
def is_worth_holding(held: Held, nonzero: int, size: int) -> bool:
    """A term that is mostly zero touches too little of the matrix."""
    return held[0].shape[1] > 0 and 2 * nonzero > size


@inner
def hold(matrices: Floats, held: Held, action: int, weight: float, size: int) -> None:
    _, weights, counts = held
    weights[action, counts[action]] = weight
    counts[action], counts[-1] = counts[action] + 1, counts[-1] + 1
    if counts[action] == weights.shape[1]:
        release_one(matrices, held, action, size)


@block_kernel
def _along(row: Floats, index: Ints, x: Floats) -> float:
    if not len(index):
        return dot(row, 0, x, 0, len(x))
    total = 0.0
    for i in range(len(index)):
        total += row[np.uint32(index[i])] * x[i]
    return total


@block_kernel
def add_held_product(held: Held, action: int, index: Ints, x: Floats, out: Floats) -> None:
    """out += Σ w·vvᵀx. `index` has the columns of x, or is empty if x is dense."""
    for k in range(count_held(held, action)):
        row = held[0][action, k]
        add_scaled(out, 0, held[1][action, k] * _along(row, index, x), row, 0, len(out))


@block_kernel
def held_variance(held: Held, action: int, index: Ints, x: Floats) -> float:
    """Σ w·(vᵀx)², for an x as above."""
    total = 0.0
    for k in range(count_held(held, action)):
        along = _along(held[0][action, k], index, x)
        total += held[1][action, k] * along * along
    return total
