"""The features that each row gives to some items, such as its candidates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import quote
from stream_bandit.features.batch import ContextBatch, entries_of, starts_of
from stream_bandit.features.catalogue import Features, feature_objects, of_item
from stream_bandit.features.menus import Menus
from stream_bandit.ids import Id, IdColumn


@dataclass(frozen=True, eq=False)
class Described:
    """Row i gives `items[j]` row j of `features`, for j from `starts[i]` up to `starts[i + 1]`.

    >>> described, _ = Described.build([{"boots": {"stock": 2}, "coat": {"stock": 5}}, None])
    >>> described.of_actions(IdColumn.of(["coat", "coat"])).values
    array([5.])
    """

    starts: NDArray[np.int64]
    items: IdColumn
    features: ContextBatch

    @classmethod
    def build(cls, rows: Sequence[Mapping[Id, Any] | None]) -> tuple[Self, dict[int, str]]:
        """From valid ids to their features, for each row. An invalid row comes with its reason."""
        starts = starts_of(np.array([len(row or ()) for row in rows], np.int64))
        items = [item for row in rows for item in row or ()]
        given: list[Any] = [
            {} if each is None else each for row in rows if row for each in row.values()
        ]
        features, refused = ContextBatch.build(given)
        reasons: dict[int, str] = {}
        for entry, reason in refused.items():
            row = int(np.searchsorted(starts, entry, side="right")) - 1
            reasons.setdefault(row, of_item(f"candidate {quote(items[entry])}", reason))
        return cls(starts, IdColumn.of(items), features), reasons

    @classmethod
    def concat(cls, columns: Iterable[Self]) -> Self:
        parts = list(columns)
        return cls(
            starts_of(np.concatenate([np.diff(part.starts) for part in parts])),
            IdColumn.concat(part.items for part in parts),
            ContextBatch.concat(part.features for part in parts),
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + self.items.codes.nbytes + self.features.nbytes

    def take(self, rows: NDArray[np.int64]) -> Self:
        starts = starts_of(np.diff(self.starts)[rows])
        entries = entries_of(self.starts[rows], starts)
        return type(self)(starts, self.items.take(entries), self.features.take(entries))

    def as_objects(self) -> list[dict[str, Features]]:
        """Each row in JSON's terms."""
        items = [str(self.items.values[code]) for code in self.items.codes.tolist()]
        pairs = list(zip(items, feature_objects(self.features), strict=True))
        return [dict(pairs[first:end]) for first, end in pairwise(self.starts.tolist())]

    def of_actions(self, actions: IdColumn) -> ContextBatch:
        """Each row's features for its action. They are empty where it gives none."""
        return self._find(np.arange(len(actions)), actions)

    def of_cells(self, menus: Menus) -> ContextBatch:
        """Likewise for each cell of `menus`."""
        rows = np.repeat(np.arange(len(menus.codes)), np.diff(menus.cells))
        return self._find(rows, IdColumn(menus.actions, menus.offered()))

    def _find(self, rows: NDArray[np.int64], wanted: IdColumn) -> ContextBatch:
        keys = IdColumn.of(map(str, [*self.items.values, *wanted.values]))
        own, others = np.split(keys.codes, [len(self.items.values)])
        own_rows = np.repeat(np.arange(len(self)), np.diff(self.starts))
        # The last entry stands for every pair that is not there, and has no features.
        held = np.append(own_rows * len(keys.values) + own[self.items.codes], 2**62)
        sought, order = rows * len(keys.values) + others[wanted.codes], np.argsort(held)
        found = order[np.searchsorted(held, sought, sorter=order)]
        features = self.features
        starts = np.append(features.starts, features.starts[-1])
        padded = ContextBatch(features.names, starts, features.codes, features.values)
        return padded.take(np.where(held[found] == sought, found, len(features)))
