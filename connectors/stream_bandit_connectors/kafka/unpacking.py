"""Fetched records, unpacked a batch at a time.

kafka-python unpacks each record in Python, which costs more than decoding and learning it, and has
no option for that. Here it is shown each batch as one record whose value is the batch's records.
So it still checks sums, decompresses, skips aborted transactions and keeps the position.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint
from numpy.typing import NDArray

from stream_bandit.compiled import inner, kernel
from stream_bandit.events.columns import records_of
from stream_bandit.events.records import Headers, PlainRecord, Record

_OFFSET, _TIME, _KEY, _KEY_END, _VALUE, _VALUE_END, _HEADERS = range(_COLUMNS := 7)
_SMALLEST_RECORD_BYTES = 7
_BROKEN = -(2**63)


class BatchedRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    """One partition's part of a fetch."""

    def __init__(self, offset: int, partition: Any, batches: Any, **options: Any) -> None:
        super().__init__(offset, partition, _Batches(batches), **options)

    def take(self, n: int) -> list[Record]:
        """Whole batches, until there are `n` records."""
        records: list[Record] = []
        while self and len(records) < n:
            try:
                taken = super().take(1)
            except Exception as error:
                if not records:
                    raise
                self._next_inline_exception = error  # for the next call, as the library does
                break
            if not taken:
                self.drain()  # the library would ask a part that has failed for ever
                break
            records += taken[0].value if isinstance(taken[0].value, list) else taken
        if records and records[0].offset < self.fetch_offset:
            return [each for each in records if each.offset >= self.fetch_offset]
        return records

    def _contains_abort_marker(self, batch: Any) -> bool:
        """Compaction can empty a transaction marker's batch, on which the library's own fails."""
        return bool(batch.records_count and super()._contains_abort_marker(batch))


class _Batches:
    def __init__(self, batches: Any) -> None:
        self._batches = batches

    def next_batch(self) -> Any:
        batch = self._batches.next_batch()
        if type(batch) is DefaultRecordBatch:  # and not a format from before Kafka 0.11
            batch.__class__ = _Batch
        return batch


class _Batch(DefaultRecordBatch):  # type: ignore[misc]
    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        self._maybe_uncompress()
        if records := self._unpack(bytes(self._buffer)):
            yield DefaultRecord(self.size_in_bytes, records[-1].offset, 0, 0, None, records, ())

    def _unpack(self, data: bytes) -> list[PlainRecord]:
        fits = 0 <= self.records_count <= len(data) // _SMALLEST_RECORD_BYTES
        table = np.empty((_COLUMNS, self.records_count if fits else 0), np.int64)
        if not (fits and _scan(data, self._pos, self.base_offset, self.first_timestamp, table)):
            raise CorruptRecordError(f"the batch at offset {self.base_offset} is malformed")
        if self.timestamp_type == self.LOG_APPEND_TIME:
            table[_TIME] = self.max_timestamp
        offsets, times, keys, key_ends, values, value_ends, headers = table.tolist()
        return records_of(
            offsets,
            times,
            [data[at:end] if end >= at else None for at, end in zip(keys, key_ends, strict=True)],
            [data[a:end] if end >= a else None for a, end in zip(values, value_ends, strict=True)],
            [_headers(data, at) if at else () for at in headers],
        )


def _headers(data: bytes, at: int) -> Headers:
    """A name that is not UTF-8 must not stop the stream."""
    count, at = decode_varint(data, at)
    parts: list[Any] = []
    for _ in range(2 * count):
        size, at = decode_varint(data, at)
        parts.append(data[at : at + size] if size >= 0 else None)
        at += max(size, 0)
    names = [name.decode(errors="replace") for name in parts[::2]]
    return list(zip(names, parts[1::2], strict=True))


@inner
def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A zigzag number and where it ends. If there is none, that is past the end of the data."""
    number, shift = np.uint64(0), 0
    while at < len(data) and shift < 64:
        byte = data[at]
        number |= np.uint64(byte & 0x7F) << np.uint64(shift)
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return int(np.int64(number >> np.uint64(1)) ^ -np.int64(number & np.uint64(1))), at
    return _BROKEN, len(data) + 1


@inner
def _field(data: bytes, at: int) -> tuple[int, int, int]:
    """Where some bytes start and end, and what follows starts. Null ends before it starts."""
    size, at = _varint(data, at)
    size = min(max(size, -1), len(data))
    return at, at + size, at + max(size, 0)


@kernel
def _scan(data: bytes, at: int, offset: int, time: int, table: NDArray[np.int64]) -> bool:
    """Fill a column of the table for each record. Return whether they are well formed."""
    for n in range(table.shape[1]):
        at, end, _ = _field(data, at)
        later, at = _varint(data, at + 1)  # after a byte of attributes
        further, at = _varint(data, at)
        table[_OFFSET, n], table[_TIME, n] = offset + further, time + later
        table[_KEY, n], table[_KEY_END, n], at = _field(data, at)
        table[_VALUE, n], table[_VALUE_END, n], first_header = _field(data, at)
        headers, at = _varint(data, first_header)
        table[_HEADERS, n] = first_header if headers else 0
        if not 0 <= headers <= end - at:
            return False
        for _header in range(headers):
            name, name_end, at = _field(data, at)
            at = _field(data, at)[2]
            if name_end < name:
                return False
        if at != end:
            return False
    return at == len(data)
