"""Reading partitions that the pipeline names itself, apart from any group.

librdkafka drops what it has fetched for a partition that is paused, and the join changes its mind
at every poll. So records that are not asked for wait here, and only a full partition is stopped.
"""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter, methodcaller
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from stream_bandit.errors import OperationError
from stream_bandit.events.records import Headers, PlainRecord, Record
from stream_bandit.pipeline.broker import Partition
from stream_bandit_connectors.cluster.columns import records_of
from stream_bandit_connectors.cluster.limits import BYTES_FOR_EACH_RECORD
from stream_bandit_connectors.confluent.guard import failure, translated

_RECORDS_IN_A_POLL = 10_000
_MOST_WAITING_BYTES = 2 * 2**20
# On a name that is not UTF-8, `headers` sets an error and still returns a half-built list. A call
# from C notices that; a warmed-up call from Python does not, and crashes on the list.
_read_headers = methodcaller("headers")


@dataclass(slots=True)
class _Lane:
    position: int  # after the records that were handed out
    fetched: int  # after those that wait
    waiting: list[PlainRecord] = field(default_factory=list)
    size: int = 0
    fetching: bool = False
    failure: OperationError | None = None

    def add(self, messages: list[Message]) -> None:
        self.waiting += records_of(
            map(Message.offset, messages),
            map(itemgetter(1), map(Message.timestamp, messages)),
            map(Message.key, messages),
            map(Message.value, messages),
            map(_headers, messages),
        )
        self.fetched = self.waiting[-1].offset + 1
        self.size += sum(map(len, messages)) + len(messages) * BYTES_FOR_EACH_RECORD


class Consumer:
    def __init__(self, client: Any, offsets: Mapping[Partition, int]) -> None:
        self._client = client
        self._lanes: dict[tuple[str, int], _Lane] = {
            partition: _Lane(offset, offset) for partition, offset in offsets.items()
        }

    def poll(
        self, partitions: Collection[Partition], timeout: float
    ) -> Mapping[Partition, Sequence[Record]]:
        wanted = {partition: self._lanes[partition] for partition in partitions}
        deadline = time.monotonic() + timeout
        with translated("read"):
            self._start([each for each, lane in wanted.items() if not lane.fetching])
            while not any(lane.failure or lane.fetched > lane.position for lane in wanted.values()):
                self._fetch(max(deadline - time.monotonic(), 0))
                for partition, lane in self._lanes.items():
                    if lane.size > _MOST_WAITING_BYTES and partition not in wanted:
                        self._stop(partition)
                if time.monotonic() >= deadline:
                    break
        for partition, lane in wanted.items():
            if lane.failure:
                failed = lane.failure
                self.seek(partition, lane.position)  # the next poll asks the broker again
                raise failed
        polled = {partition: lane.waiting for partition, lane in wanted.items() if lane.waiting}
        for lane in wanted.values():
            lane.position, lane.waiting, lane.size = lane.fetched, [], 0
        return polled

    def position(self, partition: Partition) -> int:
        return self._lanes[partition].position

    def seek(self, partition: Partition, offset: int) -> None:
        # librdkafka's own `seek` is refused unless the partition is being fetched.
        with translated("seek"):
            self._stop(partition)
        self._lanes[partition] = _Lane(offset, offset)

    def close(self) -> None:
        close_consumer(self._client)

    def _start(self, partitions: list[Partition]) -> None:
        if partitions:
            starts = [TopicPartition(*each, self._lanes[each].fetched) for each in partitions]
            self._client.incremental_assign(starts)
            for partition in partitions:
                self._lanes[partition].fetching = True

    def _stop(self, partition: tuple[str, int]) -> None:
        if (lane := self._lanes[partition]).fetching:
            self._client.incremental_unassign([TopicPartition(*partition)])
            lane.fetching = False

    def _fetch(self, timeout: float) -> None:
        # `consume` would wait for its full count.
        if (first := self._client.poll(timeout)) is None:
            return
        messages, troubles = [first, *self._client.consume(_RECORDS_IN_A_POLL, 0)], []
        # They come in stretches of one partition, and `map` reads a stretch without Python's help.
        # Each error is a stretch of its own, since a `KafkaError` cannot be compared with None.
        errors: list[Any] = list(map(Message.error, messages))
        topics, numbers = map(Message.topic, messages), map(Message.partition, messages)
        places: Iterable[Any] = zip(topics, numbers, map(id, errors), strict=True)
        end = 0
        for (topic, number, _), stretch in groupby(places):
            start, end = end, end + len(list(stretch))
            lane, error = self._lanes.get((topic, number)), errors[start]
            if error is None and lane:
                lane.add(messages[start:end])
            elif lane and error.code() == KafkaError._PARTITION_EOF:
                # This passes the markers, and the aborted and compacted records, at the end.
                lane.fetched = max(lane.fetched, messages[end - 1].offset())
            elif lane:
                lane.failure = failure(f"read {topic}[{number}]", error)
            elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # its group is unused
                troubles.append(error)
        if troubles:
            raise failure("read", troubles[0])


def _headers(message: Any) -> Headers:
    """A header whose name is not UTF-8 must not stop the stream."""
    try:
        return _read_headers(message) or ()
    except UnicodeDecodeError, SystemError:
        return ()


def close_consumer(client: Any) -> None:
    with suppress(KafkaException):
        client.close()
