"""A policy's chance of each candidate in a slot, whatever it would put in the slots before."""

import numpy as np

from stream_bandit.compiled import long_kernel
from stream_bandit.model.layout import Floats, Offsets
from stream_bandit.policy.distribution import CHANCE, SCRATCH_ROWS, distribute_among, draw

#: The lists drawn for each logged one. Any number leaves the estimates unbiased.
DRAWS = 8


@long_kernel
def slot_chances(
    rule: Floats,
    noise: float,
    given: Floats,
    starts: Offsets,
    lists: Offsets,
    depths: Offsets,
    cells: Offsets,
    position: int,
    draws: int,
) -> Floats:
    """Each cell's chance: the exact one given the slots before, averaged over `draws` of those.

    List i has the columns of `given` from `starts[i]` on, and the rows from `lists[i]` on. A slot
    deeper than its list is long counts as the last.
    """
    chances = np.zeros(cells[-1])
    for run in range(len(lists) - 1):
        first, count, end = starts[run], starts[run + 1] - starts[run], lists[run + 1]
        scratch = np.empty((SCRATCH_ROWS, count))
        distribute_among(rule, noise, given, np.arange(first, first + count), scratch)
        top = scratch[CHANCE].copy()
        paths = draws if depths[end - 1] > 0 else 1
        for _ in range(paths):
            among, chance, row = np.arange(first, first + count), top, lists[run]
            for left in range(count, 0, -1):
                if left < count:
                    distribute_among(rule, noise, given, among[:left], scratch)
                    chance = scratch[CHANCE]
                while row < end and (depths[row] == count - left or left == 1):
                    for k in range(left):
                        chances[cells[row] + among[k] - first] += chance[k] / paths
                    row += 1
                if row == end:
                    break
                among[draw(chance, left, position)] = among[left - 1]
                position += 1
    return chances
