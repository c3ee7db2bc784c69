"""Decoded events put in time order. They wait in a `Store`, with an index in memory."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.events.batches import ANY_TIME, NO_TIME, Batch, ImpressionBatch, Span
from stream_bandit.ids import Coded
from stream_bandit_connectors.files.history.store import Store, Stored

# Of events that are sorted together.
BUCKET_BYTES = 4 << 20


class _Fate(IntEnum):
    READ = 0
    REJECTED = 1
    SKIPPED = 2


class Ordering:
    """Add all batches, then iterate. An event's offset is then its place in time order."""

    def __init__(self) -> None:
        self.count = self.valid = 0  # of all records, and of the valid ones
        self.last_valid_stamp = 0
        self._store = Store()
        self._stored: list[Stored] = []
        self._stamps, self._fates = [np.empty(0, np.int64)], [np.empty(0, np.int8)]
        self._last_stamp, self._is_sorted = 0, True

    def add(self, batch: Batch) -> None:
        """Spans follow each other. A record that has no time stays beside its neighbour."""
        span, rows = batch.span, batch.rows
        if span.first == span.next:
            return
        fates = np.zeros(span.next - span.first, np.int8)
        fates[np.array(span.rejected, np.int64) - span.first] = _Fate.REJECTED
        fates[np.array(span.skipped, np.int64) - span.first] = _Fate.SKIPPED
        places = rows["offset"] - span.first
        is_valid = np.zeros(len(fates), bool)
        is_valid[places] = True
        is_timed = rows["time"] != ANY_TIME
        if len(rows) == len(fates) and is_valid.all() and is_timed.all():
            stamps = rows["stamp"].copy()
        else:
            stamps = np.full(len(fates) + 1, NO_TIME)
            stamps[0], stamps[places[is_timed] + 1] = self._last_stamp, rows["stamp"][is_timed]
            stamps = stamps[np.maximum.accumulate(np.arange(len(stamps)) * (stamps != NO_TIME))][1:]
            rows["stamp"] = stamps[places]
        is_valid &= fates == _Fate.READ.value
        self.last_valid_stamp = int(stamps[is_valid].max(initial=self.last_valid_stamp))
        self.count, self.valid = span.next, self.valid + int(np.count_nonzero(is_valid))
        self._is_sorted &= bool(self._last_stamp <= stamps[0] and (stamps[1:] >= stamps[:-1]).all())
        self._last_stamp = int(stamps[-1])
        self._stamps.append(stamps)
        self._fates.append(fates)
        self._stored.append(self._store.put(batch))

    @property
    def stamps(self) -> NDArray[np.int64]:
        """In microseconds, in the order of adding."""
        return np.concatenate(self._stamps)

    @cached_property
    def order(self) -> NDArray[np.int64]:
        return np.argsort(self.stamps, kind="stable")

    def __iter__(self) -> Iterator[Batch]:
        if self._is_sorted:
            return map(self._store.get, self._stored)
        return self._distributed()

    def close(self) -> None:
        self._stored = []
        self._store.close()

    def _distributed(self) -> Iterator[Batch]:
        """Deal the rows to buckets by their places, so that each is read twice in any order."""
        size = max(BUCKET_BYTES * self.count // max(self._store.weight, 1), 1)
        places = np.empty(self.count, np.int64)
        places[self.order] = np.arange(self.count)
        buckets: defaultdict[int, list[Stored]] = defaultdict(list)
        for batch in map(self._store.get, self._stored):
            batch = replace(batch, span=Span(0, 0), rows=batch.rows.copy())
            batch.rows["offset"] = places[batch.rows["offset"]]
            bucket_of = batch.rows["offset"] // size
            order = np.argsort(bucket_of, kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(bucket_of[order])) + 1):
                if len(rows):
                    buckets[int(bucket_of[rows[0]])].append(self._store.put(_part(batch, rows)))
        del places
        nothing = _part(batch, np.empty(0, np.int64))
        fates = np.concatenate(self._fates)[self.order]
        for bucket, first in enumerate(range(0, self.count, size)):
            own = fates[first : first + size]
            rejected, skipped = (
                (first + np.flatnonzero(own == fate)).tolist()
                for fate in (_Fate.REJECTED, _Fate.SKIPPED)
            )
            span = Span(first, first + len(own), rejected=rejected, skipped=skipped)
            yield merged(span, list(map(self._store.get, buckets.pop(bucket, []))) or [nothing])


def merged(span: Span, parts: list[Any]) -> Batch:
    """Batches of one kind as one, in the order of their offsets."""
    batch: Batch = type(parts[0]).concat(span, parts)
    return batch.take(np.argsort(batch.rows["offset"], kind="stable"))


def _part(batch: Batch, rows: NDArray[np.int64]) -> Batch:
    """Without the ids that only other rows have, which every part would otherwise repeat."""
    part = batch.take(rows)
    if not isinstance(part, ImpressionBatch):
        return part
    coded = {n: _used(each) for n, each in vars(part.details).items() if isinstance(each, Coded)}
    return replace(part, actions=_used(part.actions), details=replace(part.details, **coded))


def _used(column: Coded[Any]) -> Any:
    used, codes = np.unique(column.codes, return_inverse=True)
    return type(column)([column.values[code] for code in used.tolist()], codes.astype(np.int32))
