"""One suite for every `Broker`."""

import threading
import time
from contextlib import ExitStack, closing

import pytest

from stream_bandit.errors import InputError, OperationError
from stream_bandit.pipeline.broker import BrokerError, Outgoing, Partition
from stream_bandit.pipeline.topics.reading import read_at, read_until
from stream_bandit_connectors.memory import MemoryBroker
from tests.support.kafka import CLIENTS, connect, dead_address, eventually, fresh_name


@pytest.fixture(params=["memory", *(pytest.param(c, marks=pytest.mark.kafka) for c in CLIENTS)])
def broker(request):
    if request.param == "memory":
        yield MemoryBroker(time.time)
    else:
        with connect(request.getfixturevalue("brokers"), request.param) as kafka:
            yield kafka


@pytest.fixture
def keep():
    with ExitStack() as stack:
        yield lambda resource: stack.enter_context(closing(resource))


@pytest.fixture
def partition(broker):
    broker.create(topic := fresh_name(), 2, {"retention.ms": "-1"})
    return Partition(topic, 0)


def to(partition, *values):
    return [Outgoing(partition.topic, value, partition=partition.number) for value in values]


def values_in(broker, partition):
    # A transaction's marker is written just after its commit returns.
    eventually(lambda: broker.ends(partition.topic, stable=True) == broker.ends(partition.topic))
    with closing(broker.consumer({partition: 0})) as consumer:
        end = broker.ends(partition.topic)[partition.number]
        return [record.value for record in read_until(consumer, partition, end)]


def test_topics_are_made_once_and_can_grow(broker, partition):
    broker.create(partition.topic, 5, {})
    assert (broker.partitions(fresh_name()), broker.partitions(partition.topic)) == (0, 2)
    broker.grow(partition.topic, 3)
    assert broker.starts(partition.topic) == broker.ends(partition.topic) == [0, 0, 0]
    config = broker.config(partition.topic)
    assert (config["retention.ms"], config["cleanup.policy"]) == ("-1", "delete")


def test_a_time_leads_to_the_first_record_at_or_after_it(broker, partition, keep):
    producer = keep(broker.producer([partition.topic]))
    for stamp in (1000, 3000, 2000):
        producer.send(Outgoing(partition.topic, b"", None, 0, stamp))
    producer.flush()
    found = [broker.offsets_at(partition.topic, stamp) for stamp in (1000, 2000, 3001)]
    assert found == [[0, 0], [1, 0], [3, 0]]


def test_a_record_comes_back_whole(broker, partition, keep):
    producer = keep(broker.producer([partition.topic]))
    producer.send(Outgoing(partition.topic, b"value", b"key", 0, 1234, [("why", b"so")]))
    producer.send(Outgoing(partition.topic, None, b"key", 0))
    producer.flush()
    first, tombstone = read_until(keep(broker.consumer({partition: 0})), partition, 2)
    assert (first.offset, first.timestamp, first.key, first.value) == (0, 1234, b"key", b"value")
    assert (list(first.headers), tombstone.value) == ([("why", b"so")], None)


def test_a_partition_that_is_not_asked_for_waits(broker, partition, keep):
    other = Partition(partition.topic, 1)
    keep(broker.transactor(fresh_name(), 10)).commit(to(partition, b"a") + to(other, b"b"))
    consumer = keep(broker.consumer({partition: 0, other: 0}))
    assert [record.value for record in read_until(consumer, partition, 2)] == [b"a"]
    assert (consumer.position(partition), consumer.position(other)) == (2, 0)
    assert [record.value for record in read_until(consumer, other, 2)] == [b"b"]


def test_deleted_records_are_an_error_and_no_reset(broker, partition, keep):
    keep(broker.transactor(fresh_name(), 10)).commit(to(partition, b"a", b"b", b"c"))
    broker.trim({partition: 1})
    assert broker.starts(partition.topic) == [1, 0]
    consumer = keep(broker.consumer({partition: 0}))
    with pytest.raises(BrokerError):
        list(read_until(consumer, partition, 1))
    assert [record.value for record in read_at(consumer, partition, [2, 1])] == [b"b", b"c"]


def test_a_transaction_with_a_failed_send_commits_nothing(broker, partition, keep):
    transactor = keep(broker.transactor(name := fresh_name(), 10))
    with pytest.raises(OperationError):
        transactor.commit(to(partition, b"lost", b"x" * 1_100_000))
    keep(broker.transactor(name, 10)).commit(to(partition, b"kept"))
    assert values_in(broker, partition) == [b"kept"]


def test_a_new_transactor_fences_the_old_one(broker, partition, keep):
    old = keep(broker.transactor(name := fresh_name(), 10))
    old.commit(to(partition, b"before"))
    keep(broker.transactor(name, 10)).commit(to(partition, b"new"))
    with pytest.raises(BrokerError):
        old.commit(to(partition, b"zombie"))
    assert values_in(broker, partition) == [b"before", b"new"]


def test_members_share_partitions_and_an_old_generation_commits_nothing(broker, partition, keep):
    group, topics = fresh_name(), [partition.topic]
    first = keep(broker.join(group, topics))
    alone = eventually(first.assignment)
    transactor = keep(broker.transactor(fresh_name(), 10))
    transactor.commit(to(partition, b"owner"), {partition: 1}, alone)
    second = keep(broker.join(group, topics))
    theirs = eventually(second.assignment)
    mine = eventually(lambda: first.assignment() != alone and first.assignment())
    assert len(mine.partitions) == len(theirs.partitions) == 1
    assert mine.partitions | theirs.partitions == alone.partitions
    with pytest.raises(BrokerError):
        transactor.commit(to(partition, b"zombie"), {partition: 2}, alone)
    transactor.close()
    assert broker.committed(group, alone.partitions) == {partition: 1}
    assert values_in(broker, partition) == [b"owner"]


def test_offsets_are_taken_after_the_last_record(broker, partition, keep):
    group, offsets = fresh_name(), {partition: 1}
    assignment = eventually(keep(broker.join(group, [partition.topic])).assignment)

    def records():
        yield from to(partition, b"first", b"second")
        offsets[partition] = 2

    keep(broker.transactor(fresh_name(), 10)).commit(records(), offsets, assignment)
    assert broker.committed(group, [partition]) == {partition: 2}


def test_a_sender_hears_of_each_answer_without_a_flush(broker, partition, keep):
    producer, answers = keep(broker.producer([partition.topic])), []
    for record in to(partition, b"a", b"b"):
        producer.send(record, answers.append)
    eventually(lambda: len(answers) == 2)
    assert (answers, values_in(broker, partition)) == ([None, None], [b"a", b"b"])


def test_the_start_of_1970_is_not_taken_for_now(broker, partition, keep):
    keep(broker.transactor(fresh_name(), 10)).commit([Outgoing(partition.topic, b"", None, 0, 0)])
    (record,) = read_until(keep(broker.consumer({partition: 0})), partition, 1)
    assert record.timestamp <= 1


def test_a_long_wait_and_a_seek_lose_and_repeat_nothing(broker, partition, keep):
    other, values = Partition(partition.topic, 1), [b"%9000d" % n for n in range(2_000)]
    keep(broker.transactor(fresh_name(), 30)).commit(to(partition, *values) + to(other, *values))
    consumer = keep(broker.consumer({partition: 0, other: 0}))
    early = eventually(lambda: consumer.poll([other], 0.1))[other]
    assert [record.value for record in read_until(consumer, partition, 2_001)] == values
    assert [record.value for record in [*early, *read_until(consumer, other, 2_001)]] == values
    for offset in (1_500, 3, 900, 2):
        assert [record.value for record in read_at(consumer, other, [offset])] == [values[offset]]


def test_an_offset_past_the_end_is_an_error(broker, partition, keep):
    with pytest.raises(BrokerError):
        list(read_until(keep(broker.consumer({partition: 5})), partition, 6))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_refused_record_reaches_its_sender_and_the_next_flush(brokers, client, keep):
    broker, answers = keep(connect(brokers, client)), []
    broker.create(topic := fresh_name(), 1, {"max.message.bytes": "1000"})
    producer = keep(broker.producer([topic]))
    producer.send(Outgoing(topic, b"x" * 2_000), answers.append)
    with pytest.raises(OperationError, match=topic):
        producer.flush()
    producer.send(Outgoing(topic, b"small"), answers.append)
    producer.flush()
    assert [type(answer) for answer in answers] == [OperationError, type(None)]


@pytest.mark.parametrize("client", CLIENTS)
def test_the_long_timeouts_that_hosted_clusters_advise_are_taken(brokers, client, keep):
    broker = keep(connect(brokers, client, session_timeout_ms="45000", request_timeout_ms="60000"))
    broker.create(topic := fresh_name(), 1, {})
    partition, group = Partition(topic, 0), fresh_name()
    assignment = eventually(keep(broker.join(group, [topic])).assignment)
    keep(broker.transactor(fresh_name(), 15)).commit(
        to(partition, b"a"), {partition: 1}, assignment
    )
    assert values_in(broker, partition) == [b"a"]
    assert broker.committed(group, [partition]) == {partition: 1}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("key", ["compression.type", "partitioner"])
def test_a_property_that_only_a_producer_would_trip_over_is_refused_at_once(client, key):
    with dead_address() as address, pytest.raises(InputError, match=key):
        connect(address, client, **{key: "tulip"})


def test_both_libraries_put_a_key_in_the_same_partition(brokers, keep):
    keys, places = [b"", "é".encode(), *(b"e%d" % n for n in range(100))], []
    for client in CLIENTS:
        broker = keep(connect(brokers, client))
        broker.create(topic := fresh_name(), 7, {})
        producer = keep(broker.producer([topic]))
        for key in keys:
            producer.send(Outgoing(topic, b"", key))
        producer.flush()
        ends = {Partition(topic, number): end for number, end in enumerate(broker.ends(topic))}
        consumer = keep(broker.consumer(dict.fromkeys(ends, 0)))
        places.append([[r.key for r in read_until(consumer, *each)] for each in ends.items()])
    assert places[0] == places[1]
    assert all(places[0])


@pytest.mark.kafka
@pytest.mark.parametrize("client", CLIENTS)
def test_a_producer_closed_with_unsent_records_leaves_no_thread(brokers, client):
    with connect(brokers, client, linger_ms=10_000) as kafka:
        kafka.create(topic := fresh_name(), 1, {})
        before = set(threading.enumerate())
        producer = kafka.producer([topic])
        producer.send(Outgoing(topic, b"unsent"))
        producer.close()
        eventually(lambda: set(threading.enumerate()) <= before, 10)
