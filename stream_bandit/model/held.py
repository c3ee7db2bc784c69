"""An action's latest wide rows, held back so that one pass over its sums adds them all.

Each sum still takes the rows one by one and in order. So it comes out the same to the last bit,
whenever they are released.
"""

import numpy as np

from stream_bandit.compiled import compiler, inner, kernel
from stream_bandit.model.layout import Floats, Ints, Offsets, add_scaled, row_start
from stream_bandit.model.vectors import LANES, load, splat_at, store

#: The rows [action, place, column], their weights, and each action's number, then that of all.
Held = tuple[Floats, Floats, Offsets]

_DEEPEST = 32
# The sums of a narrower model are quick to rewrite, and not much larger than the rows would be.
_NARROWEST = 96
# A tile of the sums stays in eight registers, which keeps the adders busy.
_LINES, _COLUMNS = 4, 2 * LANES

_in_order = compiler(fastmath={"contract"}, error_model="numpy", forceinline=True, _nrt=False)


def make_held(actions: int, size: int) -> Held:
    """The rows add an eighth to the model's memory at most, and only once they are used."""
    depth = min(_DEEPEST, size // 8) if size >= _NARROWEST else 0
    counts = np.zeros(actions + 1, np.int64)
    return np.zeros((actions, depth, size)), np.zeros((actions, depth)), counts


@_in_order
def _add_tile(
    out: Floats, starts: tuple[int, ...], at: int, scales: Floats, z: Floats, size: int
) -> None:
    """To the lines at `starts`, add their scales times each row of z from column `at` on."""
    p, q, r, s = starts
    a, b, c, d = load(out, p), load(out, q), load(out, r), load(out, s)
    e, f = load(out, p + LANES), load(out, q + LANES)
    g, h = load(out, r + LANES), load(out, s + LANES)
    for k in range(len(scales) // _LINES):
        left, right = load(z, k * size + at), load(z, k * size + at + LANES)
        scale = splat_at(scales, _LINES * k)
        a, e = a + scale * left, e + scale * right
        scale = splat_at(scales, _LINES * k + 1)
        b, f = b + scale * left, f + scale * right
        scale = splat_at(scales, _LINES * k + 2)
        c, g = c + scale * left, g + scale * right
        scale = splat_at(scales, _LINES * k + 3)
        d, h = d + scale * left, h + scale * right
    for start, first, second in ((p, a, e), (q, b, f), (r, c, g), (s, d, h)):
        store(out, start, first)
        store(out, start + LANES, second)


@_in_order
def _add_lines(own: Floats, top: int, scales: Floats, z: Floats, size: int, edge: Floats) -> None:
    """The tile on the diagonal would spill into the next lines, so it goes through `edge`."""
    p, q, r, s = row_start(top), row_start(top + 1), row_start(top + 2), row_start(top + 3)
    last = top - top % _COLUMNS
    for j in range(0, last, _COLUMNS):
        _add_tile(own, (p + j, q + j, r + j, s + j), j, scales, z, size)
    for line in range(_LINES):
        for j in range(top + line + 1 - last):
            edge[np.uint64(line * _COLUMNS + j)] = own[np.uint64(row_start(top + line) + last + j)]
    _add_tile(edge, (0, _COLUMNS, 2 * _COLUMNS, 3 * _COLUMNS), last, scales, z, size)
    for line in range(_LINES):
        for j in range(top + line + 1 - last):
            own[np.uint64(row_start(top + line) + last + j)] = edge[np.uint64(line * _COLUMNS + j)]


@compiler(fastmath={"contract"}, error_model="numpy")
def _release(sums: Floats, held: Held, action: int) -> None:
    """sums += Σ w·zzᵀ"""
    rows, weights, counts = held
    own, count, size = sums[action], counts[action], rows.shape[2]
    z, scales, edge = rows[action].ravel(), np.empty(_LINES * count), np.zeros(_LINES * _COLUMNS)
    tiled = size - size % _COLUMNS if count > 2 else 0
    for top in range(0, tiled, _LINES):
        for k in range(count):
            for line in range(_LINES):
                scales[_LINES * k + line] = weights[action, k] * z[np.uint64(k * size + top + line)]
        _add_lines(own, top, scales, z, size, edge)
    for i in range(tiled, size):
        for k in range(count):
            add_scaled(own, row_start(i), weights[action, k] * z[k * size + i], z, k * size, i + 1)
    counts[action], counts[-1] = 0, counts[-1] - count


@kernel
def release(sums: Floats, held: Held, actions: Ints) -> None:
    for action in actions:
        if held[2][action]:
            _release(sums, held, np.int64(action))  # type: ignore[arg-type]


@inner
def hold(
    sums: Floats, held: Held, action: int, index: Ints, z: Floats, count: int, weight: float
) -> bool:
    """Take a row that is mostly set. For any other, release those that came before it."""
    rows, weights, counts = held
    place, size = counts[action], rows.shape[2]
    taken: bool = rows.shape[1] > 0 and 2 * count > size
    if taken:
        for column in range(size):
            rows[action, place, column] = 0.0
        for i in range(count):
            rows[action, place, np.uint32(index[i])] = z[i]
        weights[action, place], counts[action], counts[-1] = weight, place + 1, counts[-1] + 1
    if counts[action] >= (rows.shape[1] if taken else 1):
        _release(sums, held, action)
    return taken
