"""A table that grows at one end, forgets at the other, and finds its rows by key.

Every row has a serial number for life. A bucket names its newest row, and each row says how far
back the one before it in that bucket is, so forgetting never has to touch the index. A bucket also
has a mark for each of its keys, so that the search for an absent key seldom reads a row.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import compiler, exact_kernel
from stream_bandit.events.batches import Rows
from stream_bandit.model.vectors import prefetch

LINK = [("key", "<u8"), ("check", "<u4"), ("back", "<u4")]
_SMALLEST = 1024
_ROWS_PER_BUCKET = 2
_MOVE_ROWS = 1 << 16
_FETCHED_AHEAD = 16
_MARK_BITS = 16  # the lowest of a bucket, below its serial
_EMPTY = -1 << _MARK_BITS
# For lookups, which allocate nothing. Counting references to a `View` would cost more than they do.
table_kernel = compiler(nogil=True, forceinline=True, _nrt=False)


class View(NamedTuple):
    """A table as the kernels see it. Serial s is `rows[s - base]`, if s is `first` or later."""

    rows: Rows
    buckets: NDArray[np.int64]
    base: int
    first: int


class Table:
    def __init__(self, dtype: np.dtype[np.void], first: int = 0) -> None:
        self._rows = np.zeros(_SMALLEST, dtype)
        self._buckets = np.full(_SMALLEST, _EMPTY, np.int64)
        self._base = self.first = self.end = first

    def __len__(self) -> int:
        return self.end - self.first

    @property
    def view(self) -> View:
        return View(self._rows, self._buckets, self._base, self.first)

    def between(self, first: int, end: int) -> Rows:
        """The rows with these serials, in place. Keep none of them past the next `reserve`."""
        return self._rows[first - self._base : end - self._base]

    def append(self, rows: Rows) -> None:
        self.reserve(len(rows))
        self.between(self.end, self.end + len(rows))[:] = rows
        _link_all(self.view, self.end, self.end + len(rows))
        self.end += len(rows)

    def reserve(self, count: int) -> None:
        """Make room for `count` more rows, without ever holding two copies of the table."""
        if self.end + count - self._base <= len(self._rows):
            return
        raw, shift = self._rows.view(f"V{self._rows.itemsize}"), self.first - self._base
        for start in range(0, len(self) if shift else 0, _MOVE_ROWS):
            stop = min(start + _MOVE_ROWS, len(self))
            raw[start:stop] = raw[start + shift : stop + shift]
        del raw
        self._base = self.first
        size = (len(self) + count) * 9 // 8 + _SMALLEST
        if len(self):
            self._rows.resize(size, refcheck=False)
        else:  # fresh memory comes in large pages, and only when it is used
            self._rows = np.zeros(size, self._rows.dtype)
        if size > _ROWS_PER_BUCKET * len(self._buckets):
            buckets = 1 << (size // _ROWS_PER_BUCKET).bit_length()
            self._buckets = np.full(buckets, _EMPTY, np.int64)
            _link_all(self.view, self.first, self.end)


@table_kernel
def _bucket(table: View, key: np.uint64) -> int:
    return int(key & np.uint64(len(table.buckets) - 1))


@table_kernel
def expect(table: View, events: Rows, index: int) -> None:
    """Start to fetch the bucket that a loop over `events`, now at `index`, will soon need."""
    later = events[min(index + _FETCHED_AHEAD, len(events) - 1)]
    prefetch(table.buckets.view(np.float64), np.int64(_bucket(table, later["key"])))  # type: ignore[arg-type]


@table_kernel
def _mark(key: np.uint64) -> int:
    """Two of the `_MARK_BITS`, picked by the key's highest bits."""
    high = np.int64(key >> np.uint64(56))
    return int((1 << (high >> 4)) | (1 << (high & 15)))


@table_kernel
def link(table: View, serial: int) -> None:
    """Index a row that was just written at the table's end."""
    row = table.rows[serial - table.base]
    bucket = _bucket(table, row["key"])
    before, marks = table.buckets[bucket] >> _MARK_BITS, table.buckets[bucket] & ~_EMPTY
    is_kept = before >= table.first  # multiplied, since a branch on it is often mispredicted
    row["back"] = (serial - before) * is_kept
    table.buckets[bucket] = (serial << _MARK_BITS) | marks * is_kept | _mark(row["key"])


@exact_kernel
def _link_all(table: View, first: int, end: int) -> None:
    for serial in range(first, end):
        expect(table, table.rows, serial - table.base)
        link(table, serial)


@table_kernel
def _search(table: View, serial: int, key: np.uint64, check: np.uint32) -> int:
    while serial >= table.first:
        row = table.rows[serial - table.base]
        if row["key"] == key and row["check"] == check:
            return serial
        serial = serial - row["back"] if row["back"] else -1
    return -1


@table_kernel
def newest(table: View, event: np.void) -> int:
    """The serial of the newest row with the event's id, or -1."""
    bucket = table.buckets[_bucket(table, event["key"])]
    if _mark(event["key"]) & ~bucket:
        return -1
    return _search(table, bucket >> _MARK_BITS, event["key"], event["check"])


@table_kernel
def older(table: View, serial: int) -> int:
    """The serial of the row before this one with the same id, or -1."""
    row = table.rows[serial - table.base]
    return _search(table, serial - row["back"] if row["back"] else -1, row["key"], row["check"])
