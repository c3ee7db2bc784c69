"""An action's latest wide rows, held back so that one pass over its sums adds them all.

Each sum still takes the rows one by one and in order. So it comes out the same to the last bit,
whenever they are released.
"""

import numpy as np

from stream_bandit.compiled import compiler, inner
from stream_bandit.model.layout import Floats, Ints, Offsets, add_scaled, row_start

#: The rows [action, place, column], their weights, and each action's number, then that of all.
Held = tuple[Floats, Floats, Offsets]

_DEPTH, _GROUP = 16, 8
# The sums of a narrower model are quick to rewrite, and not much larger than the rows would be.
_NARROWEST = 96
# This many columns of the rows stay in the first cache.
_TILE = 256

_in_order = compiler(fastmath={"contract"}, error_model="numpy")


def make_held(actions: int, size: int) -> Held:
    depth = _DEPTH if size >= _NARROWEST else 0
    counts = np.zeros(actions + 1, np.int64)
    return np.zeros((actions, depth, size)), np.zeros((actions, depth)), counts


@_in_order
def _release(sums: Floats, held: Held, action: int) -> None:
    """sums += Σ w·zzᵀ"""
    rows, weights, counts = held
    own, z, w, count = sums[action], rows[action], weights[action], counts[action]
    size, grouped = z.shape[1], count - count % _GROUP
    for left in range(0, size, _TILE):
        for i in range(left, size):
            start, length = row_start(i) + left, min(_TILE, i + 1 - left)
            for k in range(0, grouped, _GROUP):
                scales = (
                    w[k] * z[k, i],
                    w[k + 1] * z[k + 1, i],
                    w[k + 2] * z[k + 2, i],
                    w[k + 3] * z[k + 3, i],
                    w[k + 4] * z[k + 4, i],
                    w[k + 5] * z[k + 5, i],
                    w[k + 6] * z[k + 6, i],
                    w[k + 7] * z[k + 7, i],
                )
                for j in range(length):
                    total = own[np.uint64(start + j)]
                    for step in range(_GROUP):
                        total += scales[step] * z[np.uint64(k + step), np.uint64(left + j)]
                    own[np.uint64(start + j)] = total
            for k in range(grouped, count):
                if z[k, i] != 0:
                    add_scaled(own, start, w[k] * z[k, i], z[k], left, length)
    counts[action], counts[-1] = 0, counts[-1] - count


@_in_order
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
    if counts[action] >= (_DEPTH if taken else 1):
        _release(sums, held, action)
    return taken
