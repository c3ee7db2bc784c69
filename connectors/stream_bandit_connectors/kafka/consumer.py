"""Reading partitions that the pipeline names itself, apart from any group."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from kafka import KafkaConsumer, TopicPartition

from stream_bandit.events.records import Record
from stream_bandit.pipeline.broker import BrokerError, Partition
from stream_bandit_connectors.kafka.guard import translated, within
from stream_bandit_connectors.kafka.unpacking import BatchedRecords


class Consumer:
    def __init__(self, client: KafkaConsumer, offsets: Mapping[Partition, int]) -> None:
        self._client = client
        client._fetcher.PartitionRecords = BatchedRecords
        self._active = set(offsets)
        client.assign([TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            self.seek(partition, offset)

    def poll(
        self, partitions: Collection[Partition], timeout: float
    ) -> Mapping[Partition, Sequence[Record]]:
        wanted = set(partitions)
        self._client.pause(*(TopicPartition(*each) for each in self._active - wanted))
        self._client.resume(*(TopicPartition(*each) for each in wanted - self._active))
        self._active = wanted
        with translated("read"):
            polled = self._client.poll(timeout * 1000)
        return {Partition(*partition): records for partition, records in polled.items()}

    def position(self, partition: Partition) -> int:
        # `position()` also revalidates every assigned partition, which makes a poll of n
        # partitions take n² steps. The next poll does that anyway.
        return int(
            self._client._subscription.assignment[TopicPartition(*partition)].position.offset
        )

    def seek(self, partition: Partition, offset: int) -> None:
        self._client.seek(TopicPartition(*partition), offset)

    def close(self) -> None:
        close_consumer(self._client)


def close_consumer(client: KafkaConsumer) -> None:
    with suppress(BrokerError):
        within(5, "close a consumer", lambda: client.close(autocommit=False, timeout_ms=2_000))
