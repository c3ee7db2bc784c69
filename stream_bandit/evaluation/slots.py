"""Where each row of a block stood: its page, its list and its place in that list.

A *list* is the slots of one shelf of a page, or of a whole page that has no shelves. Blocks with
pages come from `arrange`: they hold whole pages, each in reading order.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stream_bandit.features.joined import Joined
from stream_bandit.model.layout import Floats, Offsets

#: Rows and positions past this count as one slot in the reward model and in the table of slots.
LAST_PLACE = 99
PLACES = (LAST_PLACE + 1) ** 2


@dataclass(frozen=True, eq=False)
class Slots:
    lists: Offsets  # each list's first row, and then the number of rows
    depths: Offsets  # how many slots of its list lie before a row
    places: Offsets  # the row of the grid and the depth, as one number below PLACES

    @classmethod
    def of(cls, block: Joined, origin: tuple[float, float]) -> Self:
        """`origin` is what the log calls its top row and its first position."""
        rows, depths = (
            np.zeros(len(block), np.int64)
            if column is None
            else np.nan_to_num(np.minimum(column - first, 2**31)).astype(np.int64)
            for column, first in zip(
                (block.details.rows, block.details.positions), origin, strict=True
            )
        )
        places = np.minimum(rows, LAST_PLACE) * (LAST_PLACE + 1) + np.minimum(depths, LAST_PLACE)
        return cls(list_starts(block), depths, places)


def page_starts(block: Joined) -> Offsets | None:
    """Each page's first row, and then the number of rows."""
    return None if block.details.pages is None else _starts([block.details.pages.codes])


def list_starts(block: Joined) -> Offsets:
    details = block.details
    if details.pages is None or details.positions is None:
        return np.arange(len(block) + 1)
    # NaN differs from itself, so a row without a position is a list of its own.
    keys: list[NDArray[np.number]] = [details.pages.codes, details.positions * 0]
    if details.rows is not None:
        keys.append(np.nan_to_num(details.rows, nan=-np.inf))
    if details.shelves is not None:
        keys.append(details.shelves.codes)
    return _starts(keys)


def leaders(starts: Offsets) -> Offsets:
    """For each row, the first row of its page or list.

    >>> leaders(np.array([0, 2, 3]))
    array([0, 0, 2])
    """
    return np.repeat(starts[:-1], np.diff(starts))


def sums_by(starts: Offsets, columns: Floats) -> Floats:
    """The last axis summed within each page or list."""
    return np.add.reduceat(columns, starts[:-1], axis=-1)


def _starts(keys: list[NDArray[np.number]]) -> Offsets:
    changes = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.flatnonzero(np.concatenate([[True], changes, [True]]))
