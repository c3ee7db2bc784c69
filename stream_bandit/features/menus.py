"""The candidates of many rows, in columns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stream_bandit.features.batch import entries_of, starts_of
from stream_bandit.ids import Id


@dataclass(frozen=True, eq=False)
class Menus:
    """Row i has menu m = `codes[i]`: the `actions[entries[j]]`, for j from `starts[m]` up to
    `starts[m + 1]`. A *cell* is one candidate of one row; cells are numbered row by row.

    >>> Menus.of([["boots", "coat"], ["coat"]], np.array([1, 0, 1])).cells
    array([0, 1, 3, 4])
    """

    actions: list[Id]
    entries: NDArray[np.int32]
    starts: NDArray[np.int64]
    codes: NDArray[np.int32]

    @classmethod
    def of(cls, menus: Iterable[Iterable[Id]], codes: NDArray[np.integer]) -> Self:
        places: dict[str, tuple[int, Id]] = {}
        entries: list[int] = []
        starts = [0]
        for menu in menus:
            offered = (places.setdefault(str(each), (len(places), each))[0] for each in menu)
            entries += dict.fromkeys(offered)
            starts.append(len(entries))
        actions = [action for _, action in places.values()]
        return cls(actions, np.array(entries, np.int32), np.array(starts), codes.astype(np.int32))

    @cached_property
    def cells(self) -> NDArray[np.int64]:
        """Each row's first cell, and then the number of cells."""
        return starts_of(np.diff(self.starts).take(self.codes))

    def take(self, rows: NDArray[np.int64] | slice) -> Self:
        return replace(self, codes=self.codes[rows])

    def offered(self) -> NDArray[np.int32]:
        """Each cell's place in `actions`."""
        return self.entries.take(entries_of(self.starts[self.codes], self.cells))
