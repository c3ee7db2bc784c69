"""Drops the rows that a candidate cannot win, by its staged widths in single precision.

That takes half the time of doubles. Columns are scaled by the prior's deviations, so that no entry
of A⁻¹ is above 1. With u = 2⁻²⁴ and n columns, a block's sum is off by at most
(n + 8)·u·Σ|xᵢA⁻¹ᵢⱼxⱼ|, and so a variance by n·(n + 8)·u·Σxᵢ²A⁻¹ᵢᵢ. The diagonal is raised by more
than that, which makes each result a ceiling.
"""

import math
from typing import Any

import numpy as np

from stream_bandit.compiled import inner, long_kernel
from stream_bandit.model.layout import Floats, Offsets, row_start
from stream_bandit.model.stages import MARGIN, block_of, join_parts
from stream_bandit.model.vectors import lanes_of
from stream_bandit.policy.tiles import Room, add_up, fill

_PARTS, _NARROWEST = 4, 128
_ROUNDING = 1.1 * 2.0**-24
# No sum of products overflows below the first, and the second covers all that can underflow.
_LARGEST, _LEAST_WIDTH = 1e15, 1e-12

#: The columns' scales, and in singles a block's flat z and one inverse. All are empty for short
#: rows, whose exact widths cost no more.
Sieve = tuple[Floats, Any, Any]


def make_sieve(prior_variances: Floats, rows: int) -> Sieve:
    size = len(prior_variances) if len(prior_variances) >= _NARROWEST else 0
    z, inverse = np.empty(rows * size, np.float32), np.empty(size * (size + 1) // 2, np.float32)
    return np.sqrt(prior_variances[:size]), z, inverse


@long_kernel
def round_rows(z: Floats, sieve: Sieve) -> None:
    """A value that is too large becomes NaN, so that its row is never dropped."""
    scales, rounded, _ = sieve
    for row in range(len(z)):
        for column in range(len(scales)):
            value = z[row, column] * scales[column]
            at = np.uint64(row * len(scales) + column)
            rounded[at] = value if abs(value) < _LARGEST else math.nan


@inner
def _round_inverse(inverse: Floats, scales: Floats, rounded: Any) -> None:
    size, reciprocals = len(scales), np.zeros(len(scales))
    for i in range(size):
        reciprocals[i] = own = 1 / scales[i] if scales[i] > 0 else 0.0
        for j in range(i):
            at = np.uint64(row_start(i) + j)
            rounded[at] = inverse[at] * own * reciprocals[j]
        diagonal = inverse[row_start(i) + i] * own * own
        rounded[row_start(i) + i] = diagonal * (1 + size * (size + 8) * _ROUNDING) + _LEAST_WIDTH**2


@long_kernel
def sift(inverse: Floats, sieve: Sieve, rows: Offsets, enough: Floats, room: Room) -> int:
    """Move the `rows` whose width may be `enough` to the front, and return their number."""
    scales, z, rounded = sieve
    x: Any = room[0].view(np.float32)
    shares: Any = room[1].view(np.float32)
    size, count, tile = len(scales), len(rows), 2 * lanes_of(x)
    if not size or 2 * count < tile:  # one tile of doubles then costs less
        return count
    _round_inverse(inverse, scales, rounded)
    variances, ceilings = np.empty((count, _PARTS)), np.empty(tile)
    parts = _PARTS
    while parts:
        kept = 0
        for start in range(0, count, tile):
            own = rows[start : min(start + tile, count)]
            fill(x, z, size, own, room[2])
            ceilings[:] = _LEAST_WIDTH
            for part in range(parts):
                add_up(rounded, x, block_of(size, _PARTS, parts, part), shares)
                for at in range(len(own)):
                    ceilings[at] += join_parts(
                        variances[start + at], _PARTS, parts, part, 2.0 * shares[at]
                    )
            for at, row in enumerate(own):
                if not ceilings[at] * MARGIN < enough[row]:
                    rows[kept] = row
                    for part in range(parts):
                        variances[kept, part] = variances[start + at, part]
                    kept += 1
        count, parts = kept, parts // 2
    return count
