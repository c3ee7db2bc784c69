"""Keyed records, packed many at a time just before they are sent.

kafka-python's `send` checks the topic again, makes a future and may wake its thread for each
record, which costs ten times as much as packing it. Here records linger in a plain queue instead,
and that thread packs them together. The library still encodes, sends, retries and splits batches.
"""

import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

import msgspec
from kafka import KafkaProducer, TopicPartition
from kafka.errors import UnknownError
from kafka.producer.record_accumulator import RecordAccumulator

from stream_bandit.pipeline.broker import OnDone, Outgoing
from stream_bandit_connectors.kafka.partitioner import partition_of

# Packing holds up the process's other threads.
MOST_HELD = 500

# Takes the library's error for these records, or anything else once they are written.
type Settle = Callable[[Sequence[Receipt], object], None]
# A batch's first offset, its time and, if it failed, the error of each record.
type _Outcome = tuple[int, int, Callable[[int], BaseException] | None]
# With the number of its topic's partitions.
type _Held = tuple[Outgoing, Receipt, int]


class Receipt(msgspec.Struct, gc=False):
    """What is kept of a record until it is answered. In a batch it stands in for a future."""

    topic: str
    size: int
    on_done: OnDone | None
    settle: Settle

    def rebind(self, batch_future: Any, index: int) -> None:
        """The library calls this when it splits a batch that the broker found too large."""
        batch_future.add_callback(_hear, [self], index)


def _hear(receipts: list[Receipt], first: int, outcome: _Outcome) -> None:
    if (error_at := outcome[2]) is None:
        receipts[0].settle(receipts, None)
        return
    for index, receipt in enumerate(receipts, first):
        receipt.settle([receipt], error_at(index))


class Packer(RecordAccumulator):  # type: ignore[misc]
    _held: deque[_Held]
    _held_since: float | None
    _packing: threading.RLock
    _partitions_of: Callable[[str], set[int] | None]
    _wake: Callable[[], None]

    @classmethod
    def of(cls, client: KafkaProducer) -> Self:
        """The library has no option for its accumulator's class."""
        packer: Self = client._accumulator
        packer._held, packer._held_since, packer._packing = deque(), None, threading.RLock()
        packer._partitions_of = client._metadata.partitions_for_topic
        packer._wake = client._sender.wakeup
        packer.__class__ = cls
        return packer

    def hold(self, record: Outgoing, receipt: Receipt) -> bool:
        """Return whether the record is of a kind that is taken. If so, it will be settled."""
        topic, _, key, partition, timestamp, headers = record
        if key is None or partition is not None or headers or self._closed:
            return False
        if not (partitions := self._partitions_of(topic)):
            return False
        if timestamp is None:
            record = record._replace(timestamp=int(time.time() * 1000))
        self._held.append((record, receipt, len(partitions)))
        if self._closed:  # just now, by another thread
            self.pack()
        elif self._held_since is None:
            self._held_since = time.monotonic()
            self._wake()
        elif len(self._held) >= MOST_HELD:
            self._wake()
        return True

    def pack(self) -> None:
        """Put the held records in batches, which count as having lingered with them."""
        with self._packing:
            # Cleared first, so that a record which comes too late for this round starts the next.
            since, self._held_since = self._held_since, None
            queues = defaultdict[tuple[str, int], deque[_Held]](deque)
            for _ in range(len(self._held)):
                record, _, partitions = held = self._held.popleft()
                queues[record.topic, partition_of(record.key or b"", partitions)].append(held)
            for place, queue in queues.items():
                while queue:
                    self._add_one(TopicPartition(*place), queue.popleft(), since)
                    self._fill(place, queue)

    def _add_one(self, place: TopicPartition, held: _Held, since: float | None) -> None:
        """The library's own way, which opens a batch if need be."""
        record, receipt, _ = held
        try:
            future = self.append(place, record.timestamp, record.key, record.value, [], since)[0]
        except Exception as error:
            receipt.settle([receipt], error)
        else:
            future.add_both(receipt.settle, [receipt])

    def _fill(self, place: tuple[str, int], queue: deque[_Held]) -> None:
        """Move records to the partition's last batch, up to one that it does not take."""
        with self._tp_lock(place):
            if self._closed or not (batches := self._batches.get(place)):
                return
            batch, receipts = batches[-1], []
            append, first = batch.records.append, batch.record_count
            with suppress(TypeError):  # `_add_one` will report it
                while queue:
                    (_, value, key, _, timestamp, _), receipt, _ = queue[0]
                    if not append(timestamp, key, value, ()):
                        break
                    receipts.append(receipt)
                    queue.popleft()
            if receipts:
                batch._record_futures += receipts
                batch.produce_future.add_callback(_hear, receipts, first)

    # The library calls the rest.

    def ready(self, cluster: Any, now: float | None = None) -> tuple[set[int], float, bool]:
        wait, now = math.inf, now or time.monotonic()
        if (since := self._held_since) is not None:
            wait = since + self.config["linger_ms"] / 1000 - now
        if wait <= 0 or len(self._held) >= MOST_HELD:
            self.pack()
            wait = math.inf
        nodes, next_check, lacks_leaders = super().ready(cluster, now)
        return nodes, min(next_check, wait), lacks_leaders

    def begin_flush(self) -> None:
        self.pack()
        super().begin_flush()

    def split_and_reenqueue(self, batch: Any, now: float | None = None) -> int:
        parts: int = super().split_and_reenqueue(batch, now)
        batch.produce_future._latch.set()  # a flush may be waiting for it
        return parts

    def await_flush_completion(self, timeout: float | None = None) -> None:
        """The library's own fails if a batch is split meanwhile. Its parts are awaited instead."""
        while True:
            with suppress(UnknownError):
                super().await_flush_completion(timeout)
                return
            self.begin_flush()
            self._wake()

    @property
    def has_incomplete(self) -> bool:
        return bool(self._held or super().has_incomplete)

    def abort_batches(self, error: BaseException) -> None:
        self.pack()
        super().abort_batches(error)

    def close(self) -> None:
        super().close()
        self.pack()  # which now fails them
