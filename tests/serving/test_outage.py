"""The server on an in-memory broker that can fail, and through many snapshots."""

import gc
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stream_bandit import Bandit
from stream_bandit.pipeline.broker import BrokerError, Partition
from stream_bandit.pipeline.operators.following import Following
from stream_bandit.serving.from_topics import TopicSource
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.topics import TopicSettings
from stream_bandit_connectors.memory import MemoryBroker
from tests.support.kafka import eventually
from tests.support.serving import Publisher, is_listening, serving

CHOICE = {"context": {}, "candidates": ["boots", "coat"]}


class Silent:
    """A producer whose records are answered only when the test says so."""

    def __init__(self):
        self.callbacks = []

    def send(self, record, on_done):
        self.callbacks.append(on_done)

    def flush(self):
        pass

    close = flush


def source_on(broker):
    return TopicSource(broker, TopicSettings(name="shop", partitions=1), FieldSettings(), time.time)


@pytest.fixture
def broker(monkeypatch):
    poll = Following.poll
    # This broker never waits, so the thread that follows it would keep the others from running.
    monkeypatch.setattr(Following, "poll", lambda *given: time.sleep(0.001) or poll(*given))
    return MemoryBroker(time.time)


@pytest.fixture
def silent(broker, monkeypatch):
    producer = Silent()
    monkeypatch.setattr(broker, "producer", lambda _: producer)
    return producer


def test_without_a_broker_it_chooses_says_so_and_refuses_rewards(broker, silent, monkeypatch):
    def fail(*_, **__):
        raise BrokerError("no answer")

    monkeypatch.setattr("stream_bandit.serving.calls.REWARD_SECONDS", 0.05)
    monkeypatch.setattr("stream_bandit.serving.from_topics.SILENT_SECONDS", 0.2)
    monkeypatch.setattr("stream_bandit.serving.from_topics.PROBE_SECONDS", 0.02)
    with serving(source_on(broker)) as caller:
        with monkeypatch.context() as outage:
            outage.setattr(broker, "ends", fail)
            eventually(lambda: caller.health()["broker"] == "down")
            first, _ = (caller.post("choose", **CHOICE) for _ in range(2))
            assert (first["propensity"], first["policy"]) == (0.5, None)
            assert caller.ask("/v1/reward", {"id": first["id"]}).status == 503
            assert caller.health().items() >= {"status": "degraded", "waiting": 2}.items()
        for answer, outcome in zip(
            silent.callbacks, [None, BrokerError("lost"), None], strict=True
        ):
            answer(outcome)
        eventually(lambda: caller.health()["broker"] == "up")
        assert caller.health().items() >= {"logged": 1, "unlogged": 1, "waiting": 0}.items()
        assert "unlogged_decisions_total 1.0" in caller.ask("/metrics").body


@pytest.mark.parametrize(("outcome", "status"), [(None, 200), (BrokerError("lost"), 503)])
def test_a_reward_gets_the_brokers_answer_even_while_stopping(
    broker, silent, monkeypatch, outcome, status
):
    def answer_once_closed(url):
        eventually(lambda: not is_listening(url))
        silent.callbacks[0](outcome)

    monkeypatch.setattr("stream_bandit.serving.calls.REWARD_SECONDS", 200)
    with ThreadPoolExecutor() as pool, serving(source_on(broker)) as caller:
        reply = pool.submit(type(caller)(caller.url).ask, "/v1/reward", {"id": "e1"})
        eventually(lambda: silent.callbacks)
        assert not reply.done()
        pool.submit(answer_once_closed, caller.url)
    assert reply.result().status == status


@pytest.mark.parametrize(("model", "swaps"), [("ridge", 1_000), ("fm", 200)])
def test_memory_is_flat_over_many_swaps(broker, model, swaps):
    def swap(count):
        for _ in range(count):
            bandit.learn_many(np.ones((1, 4)), ["boots"], [1.0])
            version = source.chooser.version
            publisher.publish(bandit, time.time())
            deadline = time.monotonic() + 90
            while source.chooser.version == version:
                assert time.monotonic() < deadline
                time.sleep(0.001)
            assert caller.post("choose", **CHOICE)["policy"] == source.chooser.version
            broker.trim({Partition(t, 0): broker.ends(t)[0] for t in topics})
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    source, bandit = source_on(broker), Bandit(model=model, actions=["boots", "coat"])
    topics = ["shop.snapshots", "shop.impressions"]
    publisher = Publisher(broker.producer(topics), topics[0])
    with serving(source) as caller:
        swap(swaps // 2)
        tracemalloc.start()
        try:
            before = swap(10)
            growth = swap(swaps // 2) - before
        finally:
            tracemalloc.stop()
    assert source.chooser.version > swaps
    assert growth < 200_000
