"""A broker in memory, with Kafka's transactions, fencing and groups. Nothing in it waits."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from stream_bandit.errors import OperationError
from stream_bandit.events.records import PlainRecord
from stream_bandit.pipeline.acl import Acl
from stream_bandit.pipeline.broker import (
    Assignment,
    BrokerError,
    Clock,
    OnDone,
    Outgoing,
    Partition,
)
from stream_bandit_connectors.memory.log import Log

_DEFAULT_CONFIG = {
    "cleanup.policy": "delete",
    "retention.ms": "604800000",
    "max.message.bytes": "1048588",
}


@dataclass
class _Group:
    members: list[_Membership] = field(default_factory=list)
    generation: int = 0
    offsets: dict[Partition, int] = field(default_factory=dict)


class MemoryBroker:
    def __init__(self, clock: Clock, poll_records: int = 10_000) -> None:
        self.clock, self.poll_records = clock, poll_records
        self.logs: dict[str, list[Log]] = {}
        self.groups: dict[str, _Group] = defaultdict(_Group)
        self.epochs: dict[str, int] = defaultdict(int)
        self._configs: dict[str, Mapping[str, str]] = {}
        self._unkeyed = itertools.count()

    def partitions(self, topic: str) -> int:
        return len(self.logs.get(topic, ()))

    def denied(self, topic: str, acls: Collection[Acl]) -> list[Acl]:
        return []

    def config(self, topic: str) -> Mapping[str, str]:
        return self._configs[topic]

    def create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        if topic not in self.logs:
            self.logs[topic] = [Log() for _ in range(partitions)]
            self._configs[topic] = {**_DEFAULT_CONFIG, **config}

    def grow(self, topic: str, partitions: int) -> None:
        self.logs[topic] += [Log() for _ in range(partitions - self.partitions(topic))]
        for group in self.groups.values():
            group.generation += 1

    def starts(self, topic: str) -> list[int]:
        return [log.start for log in self.logs[topic]]

    def ends(self, topic: str, *, stable: bool = False) -> list[int]:
        return [log.end for log in self.logs[topic]]

    def offsets_at(self, topic: str, timestamp: int) -> list[int]:
        return [
            next((each.offset for each in log.records if each.timestamp >= timestamp), log.end)
            for log in self.logs[topic]
        ]

    def trim(self, offsets: Mapping[Partition, int]) -> None:
        for partition, offset in offsets.items():
            self.log(partition).trim(offset)

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        offsets = self.groups[group].offsets
        return {partition: offsets[partition] for partition in partitions if partition in offsets}

    def consumer(self, offsets: Mapping[Partition, int]) -> _Consumer:
        return _Consumer(self, dict(offsets))

    def join(self, group: str, topics: Collection[str]) -> _Membership:
        return _Membership(self, group, sorted(topics))

    def producer(self, topics: Collection[str]) -> _Producer:
        return _Producer(self)

    def transactor(self, transactional_id: str, timeout: float) -> _Transactor:
        self.epochs[transactional_id] += 1
        return _Transactor(self, transactional_id, self.epochs[transactional_id])

    def log(self, partition: Partition) -> Log:
        return self.logs[partition.topic][partition.number]

    def append(self, record: Outgoing) -> Log:
        number, logs = record.partition, self.logs[record.topic]
        if number is None:
            number = (zlib.crc32(record.key) if record.key else next(self._unkeyed)) % len(logs)
        timestamp = round(self.clock() * 1000) if record.timestamp is None else record.timestamp
        log = logs[number]
        log.records.append(
            PlainRecord(log.end, timestamp, record.key, record.value, record.headers)
        )
        log.end += 1
        return log

    def check_size(self, record: Outgoing) -> None:
        size = len(record.key or b"") + len(record.value or b"")
        if size > int(self.config(record.topic)["max.message.bytes"]):
            raise OperationError(f"a record of {size:,} bytes is too large for {record.topic}")


@dataclass
class _Consumer:
    broker: MemoryBroker
    positions: dict[Partition, int]

    def poll(
        self, partitions: Collection[Partition], timeout: float
    ) -> dict[Partition, list[PlainRecord]]:
        polled = {}
        for partition in partitions:
            log, position = self.broker.log(partition), self.positions[partition]
            if not log.start <= position <= log.end:
                raise BrokerError(f"{partition} does not hold offset {position}")
            records, self.positions[partition] = log.read(position, self.broker.poll_records)
            if records:
                polled[partition] = records
        return polled

    def position(self, partition: Partition) -> int:
        return self.positions[partition]

    def seek(self, partition: Partition, offset: int) -> None:
        self.positions[partition] = offset

    def close(self) -> None:
        self.positions.clear()


class _Membership:
    def __init__(self, broker: MemoryBroker, name: str, topics: list[str]) -> None:
        self._broker, self._name, self._topics = broker, name, topics
        self._group = broker.groups[name]
        self._enter()

    def _enter(self) -> None:
        self._group.members.append(self)
        self._group.generation += 1

    def assignment(self) -> Assignment:
        members = self._group.members
        if self not in members:
            self._enter()
        partitions = [
            Partition(topic, number)
            for topic in self._topics
            for number in range(self._broker.partitions(topic))
        ]
        share = partitions[members.index(self) :: len(members)]
        return Assignment(self._name, frozenset(share), self._group.generation)

    def close(self) -> None:
        if self in self._group.members:
            self._group.members.remove(self)
            self._group.generation += 1


@dataclass
class _Producer:
    broker: MemoryBroker

    def send(self, record: Outgoing, on_done: OnDone | None = None) -> None:
        self.broker.check_size(record)
        self.broker.append(record)
        if on_done:
            on_done(None)

    def flush(self) -> None:
        """Each record was written as it was sent."""

    def close(self) -> None:
        """It holds nothing."""


@dataclass
class _Transactor:
    broker: MemoryBroker
    transactional_id: str
    epoch: int

    def commit(
        self,
        records: Iterable[Outgoing],
        offsets: Mapping[Partition, int] | None = None,
        assignment: Assignment | None = None,
    ) -> None:
        broker, written = self.broker, list(records)
        for record in written:
            broker.check_size(record)
        if broker.epochs[self.transactional_id] != self.epoch:
            raise BrokerError(f"another worker has taken over {self.transactional_id}")
        if offsets and assignment:
            group = broker.groups[assignment.group]
            if group.generation != assignment.generation:
                raise BrokerError(f"the group {assignment.group} has rebalanced")
            group.offsets.update(offsets)
        for log in {broker.append(record) for record in written}:
            log.end += 1  # Kafka's commit marker takes an offset

    def close(self) -> None:
        """It holds nothing."""
