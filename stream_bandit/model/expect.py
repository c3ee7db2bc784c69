"""The kernel that reads what a model expects of a policy's chances."""

import numpy as np

from stream_bandit.compiled import inner, long_kernel
from stream_bandit.features.vocabulary import CONSTANT, DROPPED
from stream_bandit.model.layout import ACTIONS, MIN_MAGNITUDE, THETA, Floats, Ints, Offsets, dot

_SHORT = 4  # a menu that would not fill a vector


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
    means, known, stride = np.empty(len(rows)), int(meter[ACTIONS]), table.shape[2]
    thetas, by_slot = table[THETA].ravel(), np.empty(known)
    for at in range(len(rows)):
        row = np.uint64(rows[at])
        first, cell = menu_starts[np.uint64(menu_codes[row])], cells[row]
        offered = cells[row + np.uint64(1)] - cell
        entries = range(np.uint64(starts[row]), np.uint64(starts[row + np.uint64(1)]))
        mean = 0.0
        if offered > _SHORT and 4 * offered > known:  # in the table's order, the sums vectorise
            for slot in range(known):
                by_slot[slot] = 0.0
            for k in range(offered):
                by_slot[np.uint64(slots[np.uint64(first + k)])] = chances[np.uint64(cell + k)]
            mean = dot(thetas, CONSTANT * stride, by_slot, 0, known)
            for entry in entries:
                if _counts(columns[entry], values[entry]):
                    mean += values[entry] * dot(thetas, columns[entry] * stride, by_slot, 0, known)
        else:
            for k in range(offered):
                slot = slots[np.uint64(first + k)]
                score = thetas[np.uint64(CONSTANT * stride + slot)]
                for entry in entries:
                    if _counts(columns[entry], values[entry]):
                        score += values[entry] * thetas[np.uint64(columns[entry] * stride + slot)]
                mean += chances[np.uint64(cell + k)] * score
        means[at] = mean
    return means


@inner
def _counts(column: int, value: float) -> bool:
    return column > DROPPED and abs(value) >= MIN_MAGNITUDE
