"""A stretch of a file's rows, before any column has a meaning."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit_connectors.files import cells

# An Arrow array, or a list of JSON values.
Column = Any
# Why rows of a block are invalid, by row. The first reason found for a row stays.
Reasons = dict[int, str]

SAMPLE_CELLS = 1_000


class Rejected(NamedTuple):
    line: int
    reason: str


@dataclass(frozen=True)
class Block:
    """`rows` is an Arrow record batch or a list of JSON objects, and row i starts on `lines[i]`."""

    rows: Any
    lines: NDArray[np.int64]
    unreadable: list[Rejected] = field(default_factory=list)
    # The cells are text that may spell any type, as in CSV.
    untyped: bool = False
    decimal_comma: bool = False
    skipped: int = 0  # records that ask to be left out
    # Whether the file leaves no doubt of its decimal mark, so that the other one parts thousands.
    has_one_mark: Callable[[], bool] = field(default=lambda: False)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def is_json(self) -> bool:
        return isinstance(self.rows, list)

    def number(self, cell: object, words: dict[str, float]) -> float | None:
        try:
            return cells.parse_number(cell, self.decimal_comma, words)
        except cells.AmbiguousNumber as doubt:
            if self.has_one_mark():
                return doubt.as_thousands
            raise

    def shifted(self, by: int) -> Block:
        unreadable = [Rejected(line + by, reason) for line, reason in self.unreadable]
        return replace(self, lines=self.lines + by, unreadable=unreadable)

    def names(self) -> list[str]:
        if self.is_json:
            return list(dict.fromkeys(chain.from_iterable(self.rows)))
        return list(self.rows.schema.names)

    def sample(self, name: str) -> list[Any]:
        """The column's first cells that have a value."""
        if self.is_json:
            return self._samples.get(name, [])
        return list(self.column(name).drop_null()[:SAMPLE_CELLS].to_pylist())

    @cached_property
    def _samples(self) -> dict[str, list[Any]]:
        samples: dict[str, list[Any]] = {}
        for row in self.rows:
            for name, cell in row.items() if isinstance(row, dict) else ():
                if cell is not None and len(found := samples.setdefault(name, [])) < SAMPLE_CELLS:
                    found.append(cell)
        return samples

    def column(self, name: str) -> Column:
        return [row.get(name) for row in self.rows] if self.is_json else self.rows.column(name)


def holds(texts: Any, *needles: bytes) -> bool:
    """Search a whole column's bytes at once, far faster than cell by cell."""
    data = bytes(texts.buffers()[2] or b"")
    # The search for one byte is many times quicker than that for two.
    return any(needle[-1] in data and needle in data for needle in needles)
