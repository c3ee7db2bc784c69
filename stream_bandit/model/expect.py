"""The kernel that reads what a model expects of a policy's chances."""

import numpy as np

from stream_bandit.compiled import long_kernel
from stream_bandit.features.vocabulary import FIRST_FEATURE
from stream_bandit.model.layout import ACTIONS, SIZE, THETA, Floats, Ints, Offsets, dot, gather


@long_kernel
def expect_rows(
    table: Floats,
    meter: Floats,
    columns: Ints,
    values: Floats,
    starts: Offsets,
    slots: Ints,
    menu_starts: Offsets,
    menu_codes: Ints,
    cells: Offsets,
    chances: Floats,
    rows: Offsets,
) -> Floats:
    """For each of `rows`, Σ π(b)·xᵀθ_b."""
    means = np.empty(len(rows))
    room = int(meter[SIZE]) + FIRST_FEATURE
    index, z = np.empty(room, np.int32), np.empty(room)
    known, stride = int(meter[ACTIONS]), table.shape[2]
    thetas, by_slot = table[THETA].ravel(), np.empty(known)
    for at, row in enumerate(rows):
        start, stop = starts[row], starts[row + 1]
        count = gather(columns, values, start, stop, 0.0, index, z)
        first, cell, offered = menu_starts[menu_codes[row]], cells[row], cells[row + 1] - cells[row]
        mean = 0.0
        if 4 * offered > known:  # in the table's order, the sums vectorise
            by_slot[:] = 0.0
            for k in range(offered):
                by_slot[np.uint64(slots[np.uint64(first + k)])] = chances[np.uint64(cell + k)]
            for i in range(1, count):
                mean += z[i] * dot(thetas, index[i] * stride, by_slot, 0, known)
        else:
            for k in range(offered):
                for i in range(1, count):
                    mean += chances[cell + k] * z[i] * thetas[index[i] * stride + slots[first + k]]
        means[at] = mean
    return means
