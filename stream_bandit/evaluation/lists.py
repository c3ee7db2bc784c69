"""The weights of slots whose propensities are given the slots before them."""

from typing import NamedTuple

import numpy as np

from stream_bandit.compiled import kernel
from stream_bandit.evaluation.slots import Slots, leaders, sums_by
from stream_bandit.features.menus import Menus
from stream_bandit.model.layout import Floats, Ints, Offsets

_ROUNDING = 1e-3  # logs often round their propensities


class Crossings(NamedTuple):
    """Sums over the logged slots of each row's list."""

    anywhere: Floats  # of the policy's chance there of this row's action
    before: Floats  # [column, row] of a column, over earlier slots, times its chance of theirs here


def crossings(
    menus: Menus, chances: Floats, logged: Ints, lists: Offsets, columns: Floats
) -> Crossings:
    """`logged` is each row's action as a place in `menus.actions`."""
    return Crossings(*_cross(menus.offered(), menus.cells, chances, logged, lists, columns))


@kernel
def _cross(
    offered: Ints, cells: Offsets, chances: Floats, logged: Ints, lists: Offsets, columns: Floats
) -> tuple[Floats, Floats]:
    anywhere, before = np.zeros(len(logged)), np.zeros(columns.shape)
    for run in range(len(lists) - 1):
        for row in range(lists[run], lists[run + 1]):
            for k in range(cells[row + 1] - cells[row]):
                if offered[cells[row] + k] == logged[row]:
                    for other in range(lists[run], lists[run + 1]):
                        chance = chances[cells[other] + k]
                        anywhere[row] += chance
                        for column in range(len(columns) if other > row else 0):
                            before[column, other] += chance * columns[column, row]
    return anywhere, before


def is_even(propensities: Floats, sizes: Offsets, slots: Slots) -> bool:
    """Whether each slot was drawn evenly, from the `sizes` candidates of its list."""
    # The candidates may be all of the list's, or those that were left for its first logged slot.
    since_first = slots.depths - slots.depths[leaders(slots.lists)]
    left = sizes - np.array([slots.depths, since_first, 0 * sizes])
    return bool((abs(propensities * left - 1).min(axis=0) < _ROUNDING).all())


def evening_weights(propensities: Floats, sizes: Offsets, slots: Slots, pages: Offsets) -> Floats:
    """Each page's chance under even choice, over its logged one. NaN if a slot is missing."""
    complete = slots.depths == np.arange(len(sizes)) - leaders(slots.lists)
    steps = -np.log(propensities * np.maximum(sizes - slots.depths, 1))
    return np.exp(np.minimum(sums_by(pages, np.where(complete, steps, np.nan)), 90.0))


def pseudo_inverse_weights(
    own: Floats, anywhere: Floats, offered: Floats, sizes: Offsets, lists: Offsets, pages: Offsets
) -> Floats:
    """Each page's qᵀΓ⁺1ₛ (Swaminathan et al. 2017), for a logger that draws each list evenly.

    For a row, `own` is the policy's chance of its action in its slot, and `offered` the policy's
    chance of any of the logger's `sizes` candidates. Lists are independent, so their terms add.
    """
    n, length = sizes[lists[:-1]], np.diff(lists)
    same_slot, any_slot, mass = sums_by(lists, np.array([own, anywhere, offered]))
    terms = np.zeros(len(own))
    terms[lists[:-1]] = (n - 1) * (
        same_slot
        - mass / n
        + (any_slot - length * mass / n) / np.where(n > length, n - length, np.inf)
    )
    return 1 + sums_by(pages, terms)
