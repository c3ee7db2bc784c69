"""Reading what Kafka's log cleaner leaves behind."""

from contextlib import closing

import pytest

from stream_bandit.pipeline.broker import BrokerError, Outgoing, Partition
from stream_bandit.pipeline.topics.reading import read_until
from stream_bandit_connectors.kafka import unpacking
from tests.support.kafka import connect, eventually, fresh_name

EAGER = {
    "cleanup.policy": "compact",
    "segment.ms": "1",
    "delete.retention.ms": "0",
    "min.cleanable.dirty.ratio": "0",
}


def test_a_transaction_marker_that_was_emptied_is_passed(brokers, monkeypatch):
    emptied, next_batch = [], unpacking._Batches.next_batch

    def watched(batches):
        if (batch := next_batch(batches)) and batch.is_control_batch and not batch.records_count:
            emptied.append(batch.base_offset)
        return batch

    def values(broker):
        with closing(broker.consumer({partition: 0})) as consumer:
            return [record.value for record in read_until(consumer, partition, end)]

    def interrupted():
        yield Outgoing(partition.topic, b"aborted", b"key", 0)
        eventually(lambda: broker.ends(partition.topic) == [1])
        broker.transactor(name, 10).close()  # a successor takes over

    def write_and_read():
        nonlocal end
        producer.send(Outgoing(partition.topic, b"kept", b"key", 0))  # so that a segment rolls
        producer.flush()
        end = broker.ends(partition.topic)[0]
        assert set(values(broker)) == {b"kept"}
        return emptied

    monkeypatch.setattr(unpacking._Batches, "next_batch", watched)
    partition, name, end = Partition(fresh_name(), 0), fresh_name(), 0
    with connect(brokers) as broker:
        broker.create(partition.topic, 1, EAGER)
        with closing(broker.transactor(name, 10)) as fenced, pytest.raises(BrokerError):
            fenced.commit(interrupted())
        with closing(broker.producer([partition.topic])) as producer:
            eventually(write_and_read, 30)
    with connect(brokers, "confluent") as broker:
        assert set(values(broker)) == {b"kept"}
