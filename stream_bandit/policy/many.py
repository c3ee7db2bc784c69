"""The whole distribution of `choose`, for many rows that each have their own candidates."""

import numpy as np

from stream_bandit.compiled import long_kernel
from stream_bandit.model.layout import Floats, Ints, Offsets
from stream_bandit.policy.choose import choose_among
from stream_bandit.policy.distribution import CHANCE


@long_kernel
def chance_rows(
    inverse: Floats,
    table: Floats,
    ledger: Floats,
    stats: Floats,
    meter: Floats,
    rule: Floats,
    scratch: Floats,
    columns: Ints,
    values: Floats,
    starts: Offsets,
    slots: Ints,
    menu_starts: Offsets,
    menu_codes: Ints,
    cells: Offsets,
    position: int,
) -> tuple[Floats, Floats]:
    """Each cell's chance, and each row's score of one action drawn by those chances."""
    chances, scores, no_values = np.empty(cells[-1]), np.empty(len(menu_codes)), np.empty(0)
    for row, menu in enumerate(menu_codes):
        actions = slots[menu_starts[menu] : menu_starts[menu + 1]]
        scores[row] = choose_among(
            inverse,
            table,
            ledger,
            stats,
            meter,
            rule,
            actions,
            no_values,
            scratch,
            columns,
            values,
            starts[row],
            starts[row + 1],
            position + row,
        )[2]
        for k in range(len(actions)):
            chances[np.uint64(cells[row] + k)] = scratch[CHANCE, k]
    return chances, scores


@long_kernel
def choose_rows(
    inverse: Floats,
    table: Floats,
    ledger: Floats,
    stats: Floats,
    meter: Floats,
    rule: Floats,
    actions: Ints,
    worth: Floats,
    scratch: Floats,
    columns: Ints,
    values: Floats,
    starts: Offsets,
    position: int,
) -> tuple[Offsets, Floats, Floats]:
    rows = len(starts) - 1
    places, propensities, scores = np.empty(rows, np.int64), np.empty(rows), np.empty(rows)
    for row in range(rows):
        places[row], propensities[row], scores[row] = choose_among(
            inverse,
            table,
            ledger,
            stats,
            meter,
            rule,
            actions,
            worth,
            scratch,
            columns,
            values,
            starts[row],
            starts[row + 1],
            position + row,
        )
    return places, propensities, scores
