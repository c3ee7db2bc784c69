"""With confluent-kafka, no partition of a backlog waits for another's end."""

from contextlib import closing

import pytest

from stream_bandit.pipeline.broker import Outgoing, Partition
from stream_bandit_connectors.confluent import turns
from stream_bandit_connectors.confluent.turns import (
    FEW_RECORDS,
    PATIENCE_SECONDS,
    TURN_BYTES,
    Turns,
)
from tests.support.kafka import connect, eventually, fresh_name


def test_a_partition_rests_until_the_others_have_had_their_turn():
    shares = Turns(lambda _: FEW_RECORDS + 1)
    shares.note_fetch("a", TURN_BYTES - 1)
    assert shares.resting("ab") == set()
    shares.note_fetch("a", 1)
    assert shares.resting("ab") == {"a"}
    shares.note_fetch("b", TURN_BYTES)
    assert shares.resting("ab") == shares.resting("abc") == set()


@pytest.mark.parametrize(("left", "wanted"), [(FEW_RECORDS, "ab"), (10**6, "a")])
def test_a_partition_that_is_nearly_read_or_unwanted_is_not_waited_for(left, wanted):
    shares = Turns(lambda _: left)
    shares.note_fetch("a", TURN_BYTES)
    assert shares.resting(wanted) == set()


def test_records_that_do_not_come_are_not_awaited_for_long():
    shares = Turns(lambda _: 10**6)
    shares.note_wait(60)
    shares.note_fetch("a", TURN_BYTES)
    assert shares.resting("ab") == {"a"}
    shares.note_wait(PATIENCE_SECONDS)
    assert shares.resting("ab") == set()


def test_partitions_that_take_turns_give_each_record_once(brokers, monkeypatch):
    monkeypatch.setattr(turns, "TURN_BYTES", 2**20)
    with connect(brokers, "confluent") as broker:
        broker.create(topic := fresh_name(), 4, {})
        read = {Partition(topic, number): [] for number in range(4)}
        with closing(broker.producer([topic])) as producer:
            for number in range(4 * 8_000):
                producer.send(Outgoing(topic, bytes(500), partition=number % 4))
            producer.flush()
        with closing(broker.consumer(dict.fromkeys(read, 0))) as consumer:

            def has_read_all():
                for partition, records in consumer.poll(read, 1).items():
                    read[partition] += [record.offset for record in records]
                return sum(map(len, read.values())) >= 4 * 8_000

            eventually(has_read_all)
    assert list(read.values()) == [list(range(8_000))] * 4
