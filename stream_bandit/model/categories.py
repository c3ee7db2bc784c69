"""Tighter ceilings for a context that has both categories and numbers.

A field's one-hot columns add up to the constant, so A⁻¹ keeps the prior's variance in the direction
of their difference. That cancels in a width, but not in a ceiling. So x is cut in two: its ones,
which are few, get their exact width, and only the rest its ceiling. The sum is a ceiling for any x.
"""

import math

import numpy as np

from stream_bandit.model.layout import Floats, Ints, Offsets, row_start
from stream_bandit.model.predict import ceiling_plane
from stream_bandit.model.stages import MARGIN, block_kernel

# Of the whole ceiling. It covers the rounding in all that cancels.
_SLACK = 1e-11


@block_kernel
def _pair_ones(ones: Ints, found: int, pairs: Offsets) -> int:
    """List the places of their pairs. One long loop is much quicker than a short one a row."""
    for i in range(1, found):
        for j in range(i):
            pairs[np.uint64(row_start(i - 1) + j)] = row_start(ones[i]) + ones[j]
    return row_start(found - 1)


@block_kernel
def split_ceilings(
    inverse: Floats,
    table: Floats,
    actions: Ints,
    index: Ints,
    z: Floats,
    count: int,
    scoring: tuple[Floats, Floats, float],
    ones: Ints,
    pairs: Offsets,
    ceilings: Floats,
) -> None:
    """Lower those of `means_and_ceilings` with which an action could overtake the best mean.

    `scoring` has the means, what each action is worth, and the factor of a width in a score.
    `ones` is room for `count` columns, and `pairs` for the pairs of a third of them.
    """
    (means, worth, spread), found = scoring, 0
    for i in range(1, count):
        found += z[i] == 1
    if found < 2 or 3 * found > count or spread <= 0:
        return
    found = 0
    for i in range(1, count):
        ones[np.uint64(found)] = index[i]
        found += z[i] == 1
    best, plane, paired = -np.inf, ceiling_plane(count), 0
    for k in range(len(actions)):
        best = max(best, worth[k] * means[k])
    for k in range(len(actions)):
        gap, whole = best - worth[k] * means[k], ceilings[k]
        if 0 < gap * gap <= (worth[k] * spread) ** 2 * whole:
            action, paired = np.uint32(actions[k]), paired or _pair_ones(ones, found, pairs)
            of_ones, of_rest = _SLACK * whole, whole + _SLACK * whole
            for i in range(found):
                column = np.uint32(ones[i])
                of_rest -= table[plane, column, action]
                of_ones += inverse[action, np.uint64(row_start(ones[i] + 1) - 1)]
            for pair in range(paired):
                of_ones += 2 * inverse[action, np.uint64(pairs[pair])]
            split = MARGIN * (math.sqrt(of_ones) + math.sqrt(of_rest)) ** 2
            ceilings[k] = split if split < whole else whole
