"""Past versions: whole policies in the history topic, and a short entry for each in another."""

import logging
import math
from collections.abc import Iterator
from contextlib import closing

import msgspec
from xxhash import xxh32_intdigest

from stream_bandit.bandit import Bandit
from stream_bandit.pipeline.broker import Broker, Outgoing, Partition
from stream_bandit.pipeline.topics.reading import read_until
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.settings.topics import TopicSettings
from stream_bandit.snapshot import records
from stream_bandit.snapshot.reader import Snapshot, SnapshotReader
from stream_bandit.snapshot.writer import SnapshotWriter

_FIRST_GAP_SECONDS = 1.0
# This share of the budget may be spent at once, and the rest comes in over the history's length.
_BURST = 0.1
log = logging.getLogger(__name__)


class Kept(msgspec.Struct, frozen=True):
    version: int
    published_at: float
    examples: int
    size: int  # in bytes
    offset: int  # its records lie in the history topic from here on
    credit: float  # the bytes of the budget that were left to spend


def version_base(topics: TopicSettings) -> int:
    """A shadow counts from a number of its own, so that a version also tells whose it is."""
    return (1 + xxh32_intdigest(topics.shadow.encode()) % 99_999) * 10**9 if topics.shadow else 0


def kept_versions(broker: Broker, topics: TopicSettings) -> list[Kept]:
    """Oldest first. A version that has been kept twice is there twice."""
    if not broker.partitions(topics.versions):
        return []
    partition = Partition(topics.versions, 0)
    first, end = broker.starts(partition.topic)[0], broker.ends(partition.topic, stable=True)[0]
    if first >= end:
        return []
    with closing(broker.consumer({partition: first})) as consumer:
        values = [record.value or b"" for record in read_until(consumer, partition, end)]
    start = broker.starts(topics.history)[0]
    return [kept for value in values if (kept := records.decode(value, Kept)).offset >= start]


def find_version(broker: Broker, topic: str, version: int, offset: int = 0) -> Snapshot | None:
    """Search a topic of snapshots, from `offset` on."""
    partition, reader = Partition(topic, 0), SnapshotReader()
    end = broker.ends(topic, stable=True)[0]
    with closing(broker.consumer({partition: max(offset, broker.starts(topic)[0])})) as consumer:
        for record in read_until(consumer, partition, end):
            reader.add(record.key, record.value)
            if (snapshot := reader.latest()) and snapshot.version >= version:
                return snapshot if snapshot.version == version else None
    return None


class VersionKeeper:
    """Keeps versions often after a start, when a rollback is likeliest, and then less often."""

    def __init__(self, broker: Broker, settings: PipelineSettings) -> None:
        self._broker, self._topics, self._run = broker, settings.topics, settings.run
        kept = kept_versions(broker, settings.topics)
        self._last = kept[-1] if kept else None
        self._budget = settings.run.history_budget * 1e6
        self._size = self._last.size if self._last else 0
        self._started: float | None = None
        self._next_try = -math.inf

    def records(self, bandit: Bandit, version: int, now: float) -> Iterator[Outgoing]:
        """What to publish, if it is time. Assumes that it is published."""
        self._started = now if self._started is None else self._started
        if not self._is_due(version, now, self._started):
            return
        whole = SnapshotWriter().records(
            bandit, sequence=version, published_at=now, extra=b"", version=version
        )
        size = sum(len(key) + len(value or b"") for key, value in whole)
        if size > self._budget:
            self._next_try = now + self._run.history_every
            log.warning(
                "version %d is not kept: raise --history-budget above %.3g", version, size / 1e6
            )
            return
        self._size = size
        if (credit := self._credit(now)) < size:
            return
        topics, examples = self._topics, bandit.summary().examples
        offset = self._broker.ends(topics.history)[0]
        self._last = Kept(version, now, examples, size, offset, credit - size)
        yield from (Outgoing(topics.history, value, key, 0) for key, value in whole)
        yield Outgoing(topics.versions, msgspec.json.encode(self._last), partition=0)

    def _is_due(self, version: int, now: float, started: float) -> bool:
        if now < self._next_try or self._credit(now) < self._size:
            return False
        if self._last is None:
            return True
        since = now - self._last.published_at
        if version == self._last.version:  # again, before it expires
            return since >= self._run.history / 2
        return since >= min(max((now - started) / 4, _FIRST_GAP_SECONDS), self._run.history_every)

    def _credit(self, now: float) -> float:
        most = max(_BURST * self._budget, self._size)
        if self._last is None:
            return most
        share = max(now - self._last.published_at, 0) / self._run.history
        return min(self._last.credit + share * max(self._budget - most, 0), most)
