"""The input topics, read as runs of records that account for every offset."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from stream_bandit.errors import OperationError
from stream_bandit.events.batches import Span, microseconds
from stream_bandit.events.records import Record
from stream_bandit.pipeline.acl import on_topics
from stream_bandit.pipeline.broker import Broker, Partition
from stream_bandit.pipeline.topics.layout import require_access
from stream_bandit.pipeline.topics.retention import youngest_expired


class Run(NamedTuple):
    partition: Partition
    records: Sequence[Record]
    span: Span

    def halves(self) -> tuple[Run, Run]:
        middle, span = len(self.records) // 2, self.span
        border = self.records[middle].offset
        before = Span(span.first, border, lost_until=span.lost_until)
        return (
            Run(self.partition, self.records[:middle], before),
            Run(self.partition, self.records[middle:], Span(border, span.next)),
        )


class InputReader:
    """Reads partitions from their `committed` offsets, or else from their starts."""

    def __init__(
        self,
        broker: Broker,
        partitions: Collection[Partition],
        committed: Mapping[Partition, int],
        *,
        accept_loss: bool = False,
    ) -> None:
        self._broker, topics = broker, {partition.topic for partition in partitions}
        require_access(broker, on_topics(sorted(topics), "Read"))
        starts = {topic: broker.starts(topic) for topic in topics}
        self._ends = {topic: broker.ends(topic) for topic in topics}
        self._next: dict[Partition, int] = {}
        self._after_gap: set[Partition] = set()  # deleted records precede their next run
        for partition in partitions:
            start, offset = starts[partition.topic][partition.number], committed.get(partition)
            if offset is not None and offset > self._ends[partition.topic][partition.number]:
                raise OperationError(describe_rewind(partition, offset))
            if offset is not None and offset < start and not accept_loss:
                raise OperationError(describe_loss(partition, offset, start))
            if start > (offset or 0):
                self._after_gap.add(partition)
            self._next[partition] = max(start, offset or 0)
        self._consumer = broker.consumer(self._next)

    def poll(self, partitions: Collection[Partition], timeout: float, now: float) -> Iterator[Run]:
        polled = self._consumer.poll(partitions, timeout)
        for partition in partitions:
            records, first = polled.get(partition, ()), self._next[partition]
            position, lost_until = self._consumer.position(partition), None
            if partition in self._after_gap:
                if not records and position < self._ends[partition.topic][partition.number]:
                    continue
                expired = youngest_expired(self._broker, partition.topic, now)
                survivor = records[0].timestamp / 1000 if records else now
                lost_until = microseconds(min(expired, survivor))
                self._after_gap.remove(partition)
            elif position == first:
                continue
            self._next[partition] = position
            yield Run(partition, records, Span(first, position, lost_until=lost_until))

    def close(self) -> None:
        self._consumer.close()


def describe_loss(partition: Partition, first: int, end: int) -> str:
    return (
        f"Kafka deleted offsets {first} to {end - 1} of {partition} before they were read: "
        "raise the topic's retention, and give --accept-loss once to go on without them"
    )


def describe_rewind(partition: Partition, offset: int) -> str:
    return (
        f"{partition} ends before offset {offset}, which was already read: "
        "if the topic was made anew, start again under a new --name"
    )
