"""Reading a known stretch of a partition."""

from collections.abc import Collection, Iterator

from stream_bandit.events.records import Record
from stream_bandit.pipeline.broker import BrokerError, Consumer, Partition

POLL_SECONDS = 0.1
_MOST_EMPTY_POLLS = 300


def read_until(consumer: Consumer, partition: Partition, end: int) -> Iterator[Record]:
    """The records from the consumer's position up to offset `end`, and perhaps a few more."""
    empty_polls = 0
    while (position := consumer.position(partition)) < end:
        yield from consumer.poll([partition], POLL_SECONDS).get(partition, ())
        empty_polls = empty_polls + 1 if consumer.position(partition) == position else 0
        if empty_polls > _MOST_EMPTY_POLLS:
            raise BrokerError(f"{partition} gave nothing between offsets {position} and {end}")


def read_at(consumer: Consumer, partition: Partition, offsets: Collection[int]) -> Iterator[Record]:
    """The records at these offsets, in order, but for those that compaction has removed."""
    wanted, position = set(offsets), -1
    for offset in sorted(wanted):
        if offset >= position:
            consumer.seek(partition, offset)
            records = read_until(consumer, partition, offset + 1)
            yield from (record for record in records if record.offset in wanted)
            position = consumer.position(partition)
