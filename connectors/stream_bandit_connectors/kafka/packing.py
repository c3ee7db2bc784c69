"""Keyed records, packed many at a time just before they are sent.

kafka-python's `send` checks the topic again, makes a future and may wake its thread for each
record, which costs ten times as much as packing it. Here records linger in a plain queue instead,
and that thread packs them together. The library still encodes, sends, retries and splits batches.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Self

from kafka import KafkaProducer, TopicPartition
from kafka.producer.record_accumulator import RecordAccumulator

from stream_bandit.pipeline.broker import Outgoing
from stream_bandit_connectors.kafka.partitioner import partition_of

# Takes the library's error, or anything else once the record is written.
Settle = Callable[[object], None]
# Packing holds up the process's other threads.
MOST_HELD = 500


class Packer(RecordAccumulator):  # type: ignore[misc]
    _held: deque[tuple[Outgoing, int, Settle]]  # with the number of the topic's partitions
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

    def hold(self, record: Outgoing, settle: Settle) -> bool:
        """Return whether the record is of a kind that is taken. If so, `settle` will be called."""
        topic, _, key, partition, timestamp, headers = record
        if key is None or partition is not None or headers or self._closed:
            return False
        if not (partitions := self._partitions_of(topic)):
            return False
        if timestamp is None:
            record = record._replace(timestamp=int(time.time() * 1000))
        self._held.append((record, len(partitions), settle))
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
            for record, partitions, settle in [
                self._held.popleft() for _ in range(len(self._held))
            ]:
                try:
                    self._add(record, partitions, settle, since)
                except Exception as error:
                    settle(error)

    def _add(self, record: Outgoing, partitions: int, settle: Settle, since: float | None) -> None:
        topic, value, key, _, timestamp, _ = record
        assert key is not None
        place = topic, partition_of(key, partitions)
        if batches := self._batches.get(place):
            with self._tp_locks[place]:
                last = batches[-1] if batches and not self._closed else None
                if last and (packed := last.records.append(timestamp, key, value, ())):
                    receipt = _Receipt(settle)
                    receipt.rebind(last.produce_future, packed.offset)
                    last._record_futures.append(receipt)
                    return
        self.append(TopicPartition(*place), timestamp, key, value, [], since)[0].add_both(settle)

    # The library calls the rest.

    def ready(self, cluster: Any, now: float | None = None) -> tuple[set[int], float, bool]:
        wait, now = float("inf"), now or time.monotonic()
        if (since := self._held_since) is not None:
            wait = since + self.config["linger_ms"] / 1000 - now
        if wait <= 0 or len(self._held) >= MOST_HELD:
            self.pack()
            wait = float("inf")
        nodes, next_check, lacks_leaders = super().ready(cluster, now)
        return nodes, min(next_check, wait), lacks_leaders

    def begin_flush(self) -> None:
        self.pack()
        super().begin_flush()

    @property
    def has_incomplete(self) -> bool:
        return bool(self._held or super().has_incomplete)

    def abort_batches(self, error: BaseException) -> None:
        self.pack()
        super().abort_batches(error)

    def close(self) -> None:
        super().close()
        self.pack()  # which now fails them


class _Receipt:
    """Stands in for a record's future."""

    __slots__ = ("_index", "_settle")

    def __init__(self, settle: Settle) -> None:
        self._settle = settle

    def rebind(self, batch_future: Any, index: int) -> None:
        """The library calls this too, when it splits a batch that the broker found too large."""
        self._index = index
        batch_future.add_callback(self._hear)

    def _hear(self, outcome: tuple[int, int, Callable[[int], BaseException] | None]) -> None:
        error_at = outcome[2]
        self._settle(error_at(self._index) if error_at else None)
