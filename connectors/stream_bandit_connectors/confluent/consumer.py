"""Reading partitions that the pipeline names itself, apart from any group.

librdkafka drops what it has fetched for a partition that is paused, and the join changes its mind
at every poll. So records that are not asked for wait here, and only a full partition is stopped.
"""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter, methodcaller
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from stream_bandit.errors import OperationError
from stream_bandit.events.columns import RecordColumns
from stream_bandit.events.records import Headers, Record
from stream_bandit.pipeline.broker import Partition
from stream_bandit_connectors.cluster.limits import BYTES_FOR_EACH_RECORD
from stream_bandit_connectors.confluent.guard import failure, translated
from stream_bandit_connectors.confluent.silence import Silence, reaches_kafka
from stream_bandit_connectors.confluent.turns import PATIENCE_SECONDS, Turns

_RECORDS_IN_A_POLL = 10_000
_MOST_WAITING_BYTES = 2 * 2**20
# On a name that is not UTF-8, `headers` sets an error and still returns a half-built list. A call
# from C notices that; a warmed-up call from Python does not, and crashes on the list.
_read_headers = methodcaller("headers")


@dataclass(slots=True)
class _Lane:
    position: int  # after the records that were handed out
    fetched: int  # after those that wait
    waiting: RecordColumns = field(default_factory=RecordColumns)
    size: int = 0
    fetching: bool = False
    failure: OperationError | None = None

    def add(self, messages: list[Message]) -> int:
        """Return the bytes that they take."""
        waiting = self.waiting
        waiting.offsets += map(Message.offset, messages)  # type: ignore[arg-type]
        waiting.timestamps += map(itemgetter(1), map(Message.timestamp, messages))
        waiting.keys += map(Message.key, messages)
        waiting.values += map(Message.value, messages)
        waiting.headers += _headers(messages)
        self.fetched = waiting.offsets[-1] + 1
        size = sum(map(len, messages)) + len(messages) * BYTES_FOR_EACH_RECORD
        self.size += size
        return size


class Consumer:
    def __init__(self, connect: Callable[[], Any], offsets: Mapping[Partition, int]) -> None:
        self._client, self._connect, self._silence = connect(), connect, Silence()
        self._lanes: dict[tuple[str, int], _Lane] = {
            partition: _Lane(offset, offset) for partition, offset in offsets.items()
        }
        self._turns = Turns[tuple[str, int]](self._records_left)

    def poll(
        self, partitions: Collection[Partition], timeout: float
    ) -> Mapping[Partition, Sequence[Record]]:
        wanted = {partition: self._lanes[partition] for partition in partitions}
        deadline = time.monotonic() + timeout
        with translated("read"):
            self._steer(wanted)
            while not any(lane.failure or lane.fetched > lane.position for lane in wanted.values()):
                self._fetch(min(max(deadline - time.monotonic(), 0), PATIENCE_SECONDS))
                self._steer(wanted)  # now that little is queued, a stop drops little
                if time.monotonic() >= deadline:
                    break
        for partition, lane in wanted.items():
            if lane.failure:
                failed = lane.failure
                self.seek(partition, lane.position)  # the next poll asks the broker again
                raise failed
        polled = {partition: lane.waiting for partition, lane in wanted.items() if lane.waiting}
        for lane in wanted.values():
            lane.position, lane.waiting, lane.size = lane.fetched, RecordColumns(), 0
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

    def _steer(self, wanted: Mapping[Partition, _Lane]) -> None:
        resting = self._turns.resting(wanted)
        for partition, lane in self._lanes.items():
            is_full = lane.size > _MOST_WAITING_BYTES and partition not in wanted
            if is_full or partition in resting:
                self._stop(partition)
        self._start([p for p, lane in wanted.items() if not (lane.fetching or p in resting)])

    def _records_left(self, partition: tuple[str, int]) -> int:
        """As of the broker's last answer."""
        _, end = self._client.get_watermark_offsets(TopicPartition(*partition), cached=True)
        return int(end) - self._lanes[partition].fetched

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

    def _replace_if_cut_off(self) -> None:
        """A new client goes on from where each lane had got to."""
        topic = next((topic for (topic, _), lane in self._lanes.items() if lane.fetching), None)
        if topic and not reaches_kafka(self._client, topic):
            cut_off, self._client = self._client, self._connect()
            for lane in self._lanes.values():
                lane.fetching = False
            close_consumer(cut_off)
        self._silence.end()

    def _fetch(self, timeout: float) -> None:
        started = time.monotonic()
        first = self._client.poll(timeout)  # `consume` would wait for its full count
        self._turns.note_wait(time.monotonic() - started)
        if first is None:
            if self._silence.is_long():
                self._replace_if_cut_off()
            return
        self._silence.end()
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
                self._turns.note_fetch((topic, number), lane.add(messages[start:end]))
            elif lane and error.code() == KafkaError._PARTITION_EOF:
                # This passes the markers, and the aborted and compacted records, at the end.
                lane.fetched = max(lane.fetched, messages[end - 1].offset())
            elif lane:
                lane.failure = failure(f"read {topic}[{number}]", error)
            elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # its group is unused
                troubles.append(error)
        if troubles:
            raise failure("read", troubles[0])


def _headers(messages: list[Message]) -> list[Headers]:
    """A header whose name is not UTF-8 must not stop the stream."""
    found: list[Headers] = []
    for message in messages:
        try:
            found.append(_read_headers(message) or ())
        except UnicodeDecodeError, SystemError:
            found.append(())
    return found


def close_consumer(client: Any) -> None:
    with suppress(KafkaException):
        client.close()
