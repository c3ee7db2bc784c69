"""Where a policy's chances fall: on the logged action, on each action, and outside the log."""

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import long_kernel
from stream_bandit.model.layout import Floats, Ints, Offsets

# A logger this sure of its action could have shown no other.
CERTAIN = 1 - 1e-9


@long_kernel
def spread_of(
    entries: Ints,
    menu_starts: Offsets,
    menu_codes: Ints,
    chances: Floats,
    logged: Ints,
    propensities: Floats,
    weights: Floats,
    times: Floats,
    lifetimes: Floats,
    ruled_out: NDArray[np.bool_],
) -> tuple[Floats, Floats, Floats]:
    """Each row's π(a | x) and unsupported chance, and each action's Σ π.

    `lifetimes` has each action's first and last time on offer. `ruled_out` is empty, or marks
    the cells that the logger would not have chosen.
    """
    rows, cell = len(menu_codes), 0
    of_logged, unsupported, shares = np.zeros(rows), np.zeros(rows), np.zeros(len(lifetimes))
    for row, menu in enumerate(menu_codes):
        certain, time = propensities[row] >= CERTAIN, times[row]
        for entry in range(menu_starts[menu], menu_starts[menu + 1]):
            action, chance = np.uint64(entries[np.uint64(entry)]), chances[np.uint64(cell)]
            shares[action] += weights[row] * chance
            if entries[np.uint64(entry)] == logged[row]:
                of_logged[row] = chance
            elif (
                certain
                or not lifetimes[action, 0] <= time <= lifetimes[action, 1]
                or (len(ruled_out) > 0 and ruled_out[cell])
            ):
                unsupported[row] += chance
            cell += 1
    return of_logged, unsupported, shares
