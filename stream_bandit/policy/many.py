"""`choose` for many rows, which share their candidates or each have their own."""

import numpy as np

from stream_bandit.compiled import long_kernel
from stream_bandit.model.entries import Entries
from stream_bandit.model.held import nothing_held
from stream_bandit.model.layout import Floats, Ints, Offsets
from stream_bandit.policy.choose import Room, choose_among
from stream_bandit.policy.distribution import CHANCE

#: The `starts`, `codes` and `cells` of `Menus`.
MenuArrays = tuple[Offsets, Ints, Offsets]
NO_MENUS: MenuArrays = np.empty(0, np.int64), np.empty(0, np.int32), np.zeros(1, np.int64)


@long_kernel
def choose_rows(
    model: tuple[Floats, Floats, Floats, Floats, Floats],
    rule: Floats,
    slots: Ints,
    menus: MenuArrays,
    worth: Floats,
    scratch: Floats,
    room: Room,
    entries: Entries,
    position: int,
) -> tuple[Offsets, Floats, Floats, Floats]:
    """Each row's drawn place, its propensity and its score, and then each cell's chance.

    A menu is a stretch of `slots`. With `NO_MENUS` each row has them all, and there are no cells.
    """
    (inverse, table, ledger, stats, meter), updates = model, nothing_held()
    (menu_starts, menu_codes, cells), (columns, values, starts) = menus, entries
    rows, actions, chances = len(starts) - 1, slots, np.empty(cells[-1])
    places, propensities, scores = np.empty(rows, np.int64), np.empty(rows), np.empty(rows)
    for row in range(rows):
        if len(menu_codes):
            actions = slots[menu_starts[menu_codes[row]] : menu_starts[menu_codes[row] + 1]]
        places[row], propensities[row], scores[row] = choose_among(
            inverse,
            table,
            ledger,
            stats,
            meter,
            updates,
            rule,
            actions,
            worth,
            scratch,
            room,
            columns,
            values,
            starts[row],
            starts[row + 1],
            position + row,
        )
        if len(menu_codes):
            for k in range(len(actions)):
                chances[np.uint64(cells[row] + k)] = scratch[CHANCE, k]
    return places, propensities, scores, chances
