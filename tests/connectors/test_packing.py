"""Records that kafka-python packs many at a time fare as if each had been sent alone."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from stream_bandit.errors import OperationError
from stream_bandit.pipeline.broker import Outgoing, Partition
from stream_bandit.pipeline.topics.reading import read_until
from stream_bandit_connectors.kafka.packing import MOST_HELD
from tests.support.kafka import connect, eventually, fresh_name

pytestmark = pytest.mark.kafka
NEVER_MS = 600_000


class Topic:
    def __init__(self, broker, producer, name):
        self.broker, self.producer, self.name, self.answers = broker, producer, name, []

    def send(self, value, key=b"key", **others):
        record = Outgoing(self.name, value, key, **others)
        self.producer.send(record, lambda error: self.answers.append((value, error)))

    def records(self):
        partition, (end,) = Partition(self.name, 0), self.broker.ends(self.name)
        with closing(self.broker.consumer({partition: 0})) as consumer:
            return list(read_until(consumer, partition, end))


@contextmanager
def new_topic(brokers, config=None, **properties):
    with connect(brokers, **properties) as broker:
        broker.create(name := fresh_name(), 1, {"retention.ms": "-1"} | (config or {}))
        with closing(broker.producer([name])) as producer:
            yield Topic(broker, producer, name)


def test_records_of_every_kind_stay_whole_and_in_order(brokers):
    rng = random.Random(0)
    kinds = [{}] * 20 + [{"key": None}, {"partition": 0}, {"headers": [("h", b"1")]}]
    sent = [(rng.randbytes(rng.randrange(300)), rng.choice(kinds)) for _ in range(3 * MOST_HELD)]
    with new_topic(brokers, batch_size=2_000, compression_type="lz4") as topic:
        for stamp, (value, kind) in enumerate(sent):
            topic.send(value, timestamp=stamp, **kind)
        topic.producer.flush()
        found = [(r.timestamp, r.value, r.key, list(r.headers)) for r in topic.records()]
    assert found == [
        (stamp, value, kind.get("key", b"key"), kind.get("headers", []))
        for stamp, (value, kind) in enumerate(sent)
    ]
    assert topic.answers == [(value, None) for value, _ in sent]


def test_no_record_of_several_threads_waits_for_a_flush(brokers):
    def send(thread):
        for n in range(300):
            topic.send(b"%d %03d" % (thread, n))
            time.sleep(0.0005)

    with new_topic(brokers, linger_ms=1) as topic, ThreadPoolExecutor(3) as pool:
        list(pool.map(send, range(3)))
        eventually(lambda: len(topic.answers) == 900, 20)
        values = [record.value for record in topic.records()]
    assert sorted(values, key=lambda value: value[0]) == sorted(v for v, _ in topic.answers)


def test_a_full_batch_does_not_linger(brokers):
    with new_topic(brokers, linger_ms=NEVER_MS, batch_size=1_000) as topic:
        for _ in range(MOST_HELD):
            topic.send(b"value")
        eventually(lambda: topic.answers, 20)


def test_each_record_of_a_split_batch_gets_its_own_answer(brokers):
    values = [b"%100d" % n for n in range(50)]
    with new_topic(brokers, {"max.message.bytes": "1000"}, linger_ms=200) as topic:
        for value in [*values, too_large := b"x" * 2_000]:
            topic.send(value)
        eventually(lambda: len(topic.answers) > len(values), 20)
        assert [record.value for record in topic.records()] == values
    assert sorted(value for value, error in topic.answers if not error) == values
    assert [value for value, error in topic.answers if error] == [too_large]


def test_a_flush_waits_for_the_parts_of_a_batch_that_is_split_again_and_again(brokers):
    values = [b"%100d" % n for n in range(50)]
    with new_topic(brokers, {"max.message.bytes": "1000"}, linger_ms=NEVER_MS) as topic:
        for value in values:
            topic.send(value)
        topic.producer.flush()
        assert sorted(topic.answers) == [(value, None) for value in values]


def test_a_callback_that_fails_costs_no_other_its_answer(brokers):
    with new_topic(brokers, linger_ms=NEVER_MS) as topic:
        for _ in range(3):
            topic.producer.send(Outgoing(topic.name, b"", b"key"), lambda _: 1 / 0)
        topic.send(b"last")
        topic.producer.flush()
        assert (topic.answers, topic.producer.queued_bytes) == ([(b"last", None)], 0)


def test_a_record_that_cannot_be_packed_fails_alone(brokers):
    with new_topic(brokers, linger_ms=NEVER_MS) as topic:
        for value in b"first", "text", b"last":
            topic.send(value)
        with pytest.raises(TypeError):
            topic.producer.flush()
        assert [value for value, error in topic.answers if not error] == [b"first", b"last"]


def test_a_record_past_the_clients_limit_is_refused_at_once(brokers):
    with new_topic(brokers, max_request_size=2_000) as topic:
        topic.send(b"small")
        with pytest.raises(OperationError, match="max_request_size"):
            topic.send(b"x" * 2_000)
        topic.producer.flush()
        assert (topic.answers, topic.producer.queued_bytes) == ([(b"small", None)], 0)


def test_closing_answers_for_all_that_was_held_and_takes_no_more(brokers):
    with new_topic(brokers, linger_ms=NEVER_MS) as topic:
        for _ in range(10):
            topic.send(b"value")
        topic.producer.close()
        eventually(lambda: len(topic.answers) == 10, 20)
        with pytest.raises(OperationError, match="closed"):
            topic.send(b"late")
