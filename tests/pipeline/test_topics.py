"""Topics as teams really have them, on the real broker and under default settings."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import confluent_kafka
import numpy as np
import pytest
from kafka import KafkaProducer

from stream_bandit import Bandit
from stream_bandit.errors import OperationError
from stream_bandit.pipeline.broker import Outgoing, Partition
from stream_bandit.pipeline.decoding.dead_letters import read_dead_letters
from stream_bandit.pipeline.topics.snapshots import newest_snapshot
from stream_bandit.pipeline.training.checkpoint import counts_of
from stream_bandit.pipeline.training.replay import replay
from stream_bandit.pipeline.training.topic_history import TopicHistory
from stream_bandit.pipeline.workers.worker import run_worker
from stream_bandit.settings.pipeline import PipelineSettings
from tests.support.kafka import Worker, await_counts, connect, eventually, fresh_name
from tests.support.timelines import RIDGE, START, Rules, assert_matches_offline, timeline

DEFAULTS = Rules(window=600_000, grace=30_000)
FOR_EVER = {"retention.ms": "-1"}


@pytest.fixture
def broker(brokers):
    with connect(brokers) as kafka:
        yield kafka


@contextmanager
def running(broker, **settings):
    stop = threading.Event()
    with ThreadPoolExecutor() as threads:
        worker = threads.submit(
            run_worker, broker, PipelineSettings.of(**settings), time.time, stop
        )
        try:
            yield worker
        finally:
            stop.set()
        worker.result()


def key_of(event):
    return str(event.body["id"]).encode() if isinstance(event.body, dict) else None


def librdkafka(brokers, topic, events, partitioner="consistent_random", codec="none", **place):
    options = {"partitioner": partitioner, "compression.type": codec}
    producer = confluent_kafka.Producer({"bootstrap.servers": brokers, **options})
    for event in events:
        producer.produce(
            topic, event.value, timestamp=event.stamp, **{"key": key_of(event), **place}
        )
    assert producer.flush(30) == 0


def kafka_python(brokers, topic, events, codec=None, **place):
    with KafkaProducer(bootstrap_servers=brokers, compression_type=codec, linger_ms=20) as producer:
        for event in events:
            where = {"key": key_of(event), **place}
            producer.send(topic, event.value, timestamp_ms=event.stamp, **where)


def java(brokers, topic, events, **options):
    """librdkafka's murmur2 places keys as the Java client does."""
    librdkafka(brokers, topic, events, "murmur2_random", **options)


def in_transactions(brokers, topic, events):
    """Each tenth is written twice, the first time in a transaction that is aborted."""
    producer = confluent_kafka.Producer({"bootstrap.servers": brokers, "transactional.id": topic})
    producer.init_transactions(30)
    for first in range(0, len(events), len(events) // 3):
        part = events[first : first + len(events) // 3]
        for written, end in (
            (part, producer.commit_transaction),
            (part[::10], producer.abort_transaction),
        ):
            producer.begin_transaction()
            for event in written:
                producer.produce(topic, event.value, key_of(event), timestamp=event.stamp)
            producer.produce(topic, None, b"tombstone", timestamp=part[-1].stamp)
            producer.flush(30)
            end(30)


def writer(write, partitions, **options):
    return lambda brokers, topic, events: write(brokers, topic, events, **options), partitions


TOPICS = {
    "java gzip, librdkafka snappy": (
        writer(java, 4, codec="gzip"),
        writer(librdkafka, 4, codec="snappy"),
    ),
    "librdkafka lz4, kafka-python zstd": (
        writer(librdkafka, 6, codec="lz4"),
        writer(kafka_python, 4, codec="zstd"),
    ),
    "unkeyed": (
        writer(kafka_python, 3, key=None, codec="snappy"),
        writer(librdkafka, 5, key=None, codec="zstd"),
    ),
    "idle partitions": (writer(java, 3, partition=2), writer(kafka_python, 3, partition=0)),
    "tombstones and aborted transactions": (writer(in_transactions, 2), writer(in_transactions, 3)),
}


def assert_run_and_replay_match_offline(broker, events, **settings):
    settings |= {"ridge": RIDGE, "noise": 1}
    pipeline = PipelineSettings.of(**settings)
    with closing(TopicHistory(broker, pipeline, time.time())) as history:
        bandit, counts = replay(history, pipeline)
    assert_matches_offline(bandit, counts.as_dict(), events, DEFAULTS)
    totals = {name: counts.as_dict()[name] for name in ("impressions", "rejected", "tombstones")}
    with running(broker, **settings):
        snapshot = await_counts(broker, settings["name"], pending=0, **totals)
    assert_matches_offline(snapshot.bandit(), counts_of(snapshot), events, DEFAULTS)


@pytest.mark.parametrize("writers", TOPICS.values(), ids=TOPICS)
def test_the_join_is_right_however_the_topics_were_written(brokers, broker, writers):
    name, events = fresh_name(), timeline(random.Random(2), DEFAULTS, 600)
    for kind, (write, partitions) in zip(("impression", "reward"), writers, strict=True):
        broker.create(topic := f"{name}.{kind}s", partitions, FOR_EVER)
        write(brokers, topic, [event for event in events if event.kind == kind])
    assert_run_and_replay_match_offline(broker, events, name=name)


def test_one_topic_may_hold_both_kinds_under_other_names(brokers, broker):
    events, topic = timeline(random.Random(3), DEFAULTS, 600), fresh_name()
    names = {"time": "at", "action": "sku", "context": "user", "reward": "value"}
    ids = {"impression": "request", "reward": "cause"}

    def translated(kind, stamp, body):
        if isinstance(body, dict):
            theirs = {**names, "id": ids[kind]}
            body = {"reward": 1, **body} if kind == "reward" else body
            body = {theirs.get(key, key): value for key, value in body.items()}
        return type(events[0])(kind, stamp, body)

    broker.create(topic, 3, FOR_EVER)
    with closing(broker.producer([topic])) as producer:
        for event in events:
            producer.send(Outgoing(topic, translated(*event).value, timestamp=event.stamp))
        producer.flush()
    fields = names | {f"{kind}.id": name for kind, name in ids.items()}
    topics = {"impressions_topic": topic, "rewards_topic": topic}
    assert_run_and_replay_match_offline(broker, events, name=fresh_name(), fields=fields, **topics)


def write(broker, topic, *events, stamp=START):
    with closing(broker.producer([topic])) as producer:
        for event in events:
            producer.send(Outgoing(topic, json.dumps(event).encode(), None, 0, stamp))
        producer.flush()


def shown(*names):
    return [{"id": name, "action": "boots", "context": {}} for name in names]


def in_a_transaction(brokers, name):
    producer = confluent_kafka.Producer({"bootstrap.servers": brokers, "transactional.id": name})
    producer.init_transactions(30)
    producer.begin_transaction()
    return producer


def test_rewards_behind_an_open_transaction_are_waited_for(brokers, broker):
    name = fresh_name()
    with running(broker, name=name):
        await_counts(broker, name, examples=0)
        producer = in_a_transaction(brokers, name)
        producer.produce(f"{name}.rewards", b'{"id": 1}', timestamp=START)
        producer.flush(30)
        write(broker, f"{name}.impressions", *shown(1, 2))
        waiting = await_counts(broker, name, pending=2).sequence
        eventually(lambda: newest_snapshot(broker, f"{name}.snapshots").sequence > waiting)
        producer.commit_transaction(30)
        assert await_counts(broker, name, examples=2).bandit().summary().reward_sum == 1


def test_an_old_impression_gets_the_reward_that_follows_it_in_its_transaction(brokers, broker):
    name = fresh_name()
    with running(broker, name=name):
        await_counts(broker, name, examples=0)
        producer = in_a_transaction(brokers, name)
        producer.produce(f"{name}.impressions", json.dumps(*shown(1)), timestamp=START)
        producer.flush(30)
        await_counts(broker, name, pending=1)
        producer.produce(f"{name}.rewards", b'{"id": 1}', timestamp=START)
        producer.commit_transaction(30)
        assert await_counts(broker, name, examples=1).bandit().summary().reward_sum == 1


@pytest.mark.parametrize("stamped", ["when it happened", "when it was written"])
def test_a_lagging_producer_shows_with_the_window_that_it_needs(brokers, broker, stamped):
    name, then = fresh_name(), round(time.time()) - 7200
    with Worker(brokers, name, grace="1s") as worker:
        await_counts(broker, name, examples=0)
        write(broker, f"{name}.impressions", {**shown(1)[0], "time": then}, stamp=then * 1000)
        await_counts(broker, name, examples=1)
        stamp = (then + 5) * 1000 if stamped == "when it happened" else None
        write(broker, f"{name}.rewards", {"id": 1, "time": then + 5}, stamp=stamp)
        counts = counts_of(await_counts(broker, name, late_rewards=1))
        worker.await_log("1 more rewards came late; a window of 7")
    assert 7190 < counts["window_needed"] < 7400


def test_run_holds_back_on_the_wrong_rewards_and_loses_nothing(brokers, broker):
    name, wrong = fresh_name(), fresh_name()
    for topic in (f"{name}.impressions", f"{name}.rewards", wrong):
        broker.create(topic, 1, FOR_EVER)
    write(broker, wrong, *({"id": f"order-{n}"} for n in range(300)))
    write(broker, f"{name}.rewards", *({"id": n} for n in range(300)))
    write(broker, f"{name}.impressions", *shown(*range(1000)))
    with Worker(brokers, name, rewards_topic=wrong) as worker:
        worker.await_log(f"holding back: none of the 300 rewards in {wrong}")
        assert worker.stop() == 0
    with running(broker, name=name):
        snapshot = await_counts(broker, name, examples=1000)
    assert snapshot.bandit().summary().reward_sum == 300


def test_deleted_input_is_an_error_and_accepting_it_makes_no_zeros(broker):
    name = fresh_name()
    with running(broker, name=name):
        await_counts(broker, name, examples=0)
        write(broker, f"{name}.rewards", {"id": 0})
        write(broker, f"{name}.impressions", *shown(0))
        await_counts(broker, name, examples=1)
    for n, stamp in ((1, START + 10**7), (2, START + 2 * 10**7), (3, START + 3 * 10**7)):
        write(broker, f"{name}.rewards", {"id": n}, stamp=stamp)
        write(broker, f"{name}.impressions", *shown(n), stamp=stamp)
    broker.trim({Partition(f"{name}.rewards", 0): 2})
    loss = rf"deleted offsets 1 to 1 of {name}.rewards\[0\]"
    with pytest.raises(OperationError, match=loss), running(broker, name=name) as worker:
        worker.exception(90)
    with running(broker, name=name, accept_loss=True):
        snapshot = await_counts(broker, name, examples=2, rejected=2)
    assert snapshot.bandit().summary().reward_sum == 2


def test_a_poison_record_wedges_nothing(broker):
    name = fresh_name()
    broker.create(topic := f"{name}.impressions", 1, {**FOR_EVER, "max.message.bytes": "9000000"})
    huge = {**shown(1)[0], "padding": "x" * 3_000_000}
    deep = {**shown(2)[0], "context": json.loads('{"a":' * 50 + "1" + "}" * 50)}
    wide = {
        **shown(3)[0],
        "context": {"k" * 190: {"é" * 8 + str(n): "\x01" * 60 for n in range(2000)}},
    }
    write(broker, topic, huge, deep, wide, *shown(4))
    with running(broker, name=name):
        await_counts(broker, name, examples=1, rejected=3)
    letters = sorted(
        read_dead_letters(broker, PipelineSettings.of(name=name).topics),
        key=lambda each: each.offset,
    )
    assert [json.loads(letter.value) for letter in letters] == [huge, deep, wide]
    for letter, limit in zip(letters, ("1,000,000", "8", "900,000"), strict=True):
        assert limit in letter.reason


def test_stages_run_apart_and_workers_share_the_partitions(brokers, broker):
    name = fresh_name()
    with (
        Worker(brokers, name, stage="decoder") as one,
        Worker(brokers, name, stage="decoder") as two,
    ):

        def shares():
            lines = [worker.log.rpartition("decoding ")[2] for worker in (one, two)]
            return [line.count("impressions[") for line in lines]

        eventually(lambda: shares() == [3, 3], otherwise=lambda: one.log + two.log)
        write(broker, f"{name}.impressions", *shown(1, 2))
        assert newest_snapshot(broker, f"{name}.snapshots") is None
        with running(broker, name=name, stage="learner"):
            await_counts(broker, name, examples=2)
            broker.grow(topic := f"{name}.impressions", 7)
            with closing(broker.producer([topic])) as producer:
                producer.send(Outgoing(topic, json.dumps(shown(3)[0]).encode(), None, 6, START))
                producer.flush()
            await_counts(broker, name, examples=3)


@pytest.mark.parametrize(("actions", "features"), [(250, 250), (20, 1000)])
def test_a_model_past_a_megabyte_publishes_and_restores(broker, actions, features):
    name, rng, count = fresh_name(), np.random.default_rng(0), 4 * actions
    contexts = rng.normal(size=(count, features)).round(2)
    events = [
        {"id": n, "action": n % actions, "context": row} for n, row in enumerate(contexts.tolist())
    ]
    settings = {"name": name, "ridge": 1, "noise": 1, "default_reward": 1, "publish_budget": 100}
    for part, total in (
        (events[: -actions // 2], count - actions // 2),
        (events[-actions // 2 :], count),
    ):
        with running(broker, **settings):
            eventually(lambda: broker.partitions(f"{name}.impressions"))
            write(broker, f"{name}.impressions", *part)
            snapshot = await_counts(broker, name, examples=total)
    assert int(broker.config(f"{name}.snapshots")["max.message.bytes"]) < 1.1e6
    assert sum(map(len, snapshot.values.values())) > 50e6
    expected = Bandit(ridge=1, noise=1)
    expected.learn_many(contexts, np.arange(count) % actions, np.ones(count))
    found, wanted = snapshot.bandit().estimate(contexts[0]), expected.estimate(contexts[0])
    np.testing.assert_allclose([found[action] for action in wanted], list(wanted.values()), 0, 1e-8)
