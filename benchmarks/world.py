"""The events that every library is given: a log of uniform choices with linear rewards."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

# The last contexts of a log, on which a library shows that it has learned.
SCORED_CHOICES = 100
_LEVELS = 4


@dataclass(frozen=True)
class Size:
    actions: int
    features: int
    active: int

    def __str__(self) -> str:
        sparse = f", {self.active} set" if self.active < self.features else ""
        return f"{self.actions:,} × {self.features}{sparse}"


#: The usual sizes, on which every variant is timed.
SIZES = (Size(10, 8, 8), Size(100, 32, 32), Size(250, 250, 10))
_EXTREMES = (Size(2, 1, 1), Size(1000, 64, 64), Size(20, 500, 500))
# The code has been profiled on all of the above. Keep these for reporting.
_UNSEEN = (Size(30, 100, 100), Size(400, 72, 6))
FURTHER_SIZES = (*_EXTREMES, *_UNSEEN)


class World:
    """Each action has a base reward and a slope, of equal effect, under noise as large as each.

    With `strings`, the columns of a sparse size, and half of those of a dense one, are the values
    of fields that hold text. `contexts` has the text, and all the other forms have it one-hot.
    """

    def __init__(self, size: Size, events: int, seed: int, *, strings: bool = False) -> None:
        random = np.random.default_rng(seed)
        self.size, self.seed = size, seed
        sparse = size.active < size.features
        self._fields = 0 if not strings else size.active if sparse else size.features // 8
        self._levels = size.features // size.active if sparse else _LEVELS
        self._columns = columns = self._draw_columns(random, events)
        self._values = values = random.normal(size=columns.shape)
        values[:, : self._fields] = 1.0
        scale = 1 / np.sqrt(columns.shape[1])
        values[:, self._fields :] *= scale
        self.base = random.normal(size=size.actions)
        self.slopes = random.normal(size=(size.features, size.actions))
        self.slopes[: self._fields * self._levels] *= scale
        starts = np.arange(events + 1) * columns.shape[1]
        self.sparse = scipy.sparse.csr_array(
            (values.ravel(), columns.ravel(), starts), (events, size.features)
        )
        self.matrix: Any = self.sparse if columns.shape[1] < size.features else values
        self.actions = random.integers(size.actions, size=events)
        effects = (values * self.slopes[columns, self.actions[:, None]]).sum(axis=1)
        self.rewards = self.base[self.actions] + effects + random.normal(size=events)

    def _draw_columns(self, random: np.random.Generator, events: int) -> Any:
        size, fields, levels = self.size, self._fields, self._levels
        if size.active < size.features and not fields:
            keys = random.random((events, size.features), np.float32)
            return np.sort(np.argpartition(keys, size.active - 1)[:, : size.active])
        texts = np.arange(fields) * levels + random.integers(levels, size=(events, fields))
        return np.hstack([texts, np.tile(np.arange(fields * levels, size.features), (events, 1))])

    @cached_property
    def dense(self) -> Any:
        return self.sparse.toarray() if self.matrix is self.sparse else self.matrix

    @cached_property
    def names(self) -> list[Any]:
        """Each column's feature in `contexts`: a field, or a field and its text."""
        texts = [
            (f"field{field}", f"value{level}")
            for field in range(self._fields)
            for level in range(self._levels)
        ]
        return [*texts, *map(str, range(len(texts), self.size.features))]

    def context(self, row: int) -> dict[str, Any]:
        names, fields = [self.names[each] for each in self._columns[row].tolist()], self._fields
        numbers = zip(names[fields:], self._values[row, fields:].tolist(), strict=True)
        return dict([*names[:fields], *numbers])

    @cached_property
    def contexts(self) -> list[dict[str, Any]]:
        return list(map(self.context, range(len(self.actions))))

    @cached_property
    def events(self) -> list[tuple[dict[str, Any], int, float]]:
        return self.with_outcomes(self.contexts)

    def with_outcomes(self, contexts: Any) -> list[tuple[Any, int, float]]:
        """The first contexts in any form, each with its action and its reward."""
        return list(zip(contexts, self.actions.tolist(), self.rewards.tolist(), strict=False))

    def numbers(self, rows: slice) -> list[dict[int, float]]:
        """Contexts as numbers by column."""
        pairs = zip(self._columns[rows].tolist(), self._values[rows].tolist(), strict=True)
        return [dict(zip(row, numbers, strict=True)) for row, numbers in pairs]

    def candidates(self, count: int) -> list[list[int]]:
        """For each of the first contexts, a fresh fifth of the actions: from 2 to 50 of them."""
        random, actions = np.random.default_rng(self.seed), self.size.actions
        offered = min(max(2, actions // 5), 50)
        return [random.choice(actions, offered, replace=False).tolist() for _ in range(count)]

    def regret_removed(self, choices: list[int]) -> float:
        """For choices on the last contexts: 0 if as good as random, and 1 if the best."""
        truth = self.sparse[-len(choices) :] @ self.slopes + self.base
        earned = truth[np.arange(len(choices)), choices].mean()
        return float((earned - truth.mean()) / (truth.max(axis=1).mean() - truth.mean()))
