"""Records held by column, since most runs are decoded without a look at any one of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from operator import attrgetter
from typing import Any

from stream_bandit.events.records import Headers, PlainRecord, Record


def records_of(*columns: Iterable[Any]) -> list[PlainRecord]:
    """A named tuple's own constructor runs in Python, and takes twice as long."""
    return list(map(tuple.__new__, repeat(PlainRecord), zip(*columns, strict=True)))


@dataclass(slots=True)
class RecordColumns(Sequence[PlainRecord]):
    """No record is made until it is asked for.

    >>> records = RecordColumns.of([PlainRecord(7, 0, None, b"{}"), PlainRecord(8, 0, b"e", None)])
    >>> records.offsets, records.value_bytes, records[-1].key, len(records[1:])
    ([7, 8], 2, b'e', 1)
    """

    offsets: list[int] = field(default_factory=list)
    timestamps: list[int] = field(default_factory=list)
    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    headers: list[Headers] = field(default_factory=list)

    @classmethod
    def of(cls, records: Sequence[Record]) -> RecordColumns:
        if isinstance(records, cls):
            return records
        return cls(*(list(map(attrgetter(name), records)) for name in PlainRecord._fields))

    @property
    def value_bytes(self) -> int:
        return sum(map(len, filter(None, self.values)))

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: Any) -> Any:
        kind: Any = RecordColumns if isinstance(rows, slice) else PlainRecord
        return kind(*(column[rows] for column in self._columns()))

    def __iter__(self) -> Iterator[PlainRecord]:
        return iter(records_of(*self._columns()))

    def _columns(self) -> tuple[list[Any], ...]:
        return self.offsets, self.timestamps, self.keys, self.values, self.headers
