"""Decoded contexts that Kafka deletes while no learner runs."""

import json
import time
from contextlib import closing

import pytest

from stream_bandit.errors import InputError, OperationError
from stream_bandit.pipeline.broker import Outgoing, Partition
from stream_bandit.pipeline.topics.layout import Layout
from stream_bandit.pipeline.topics.snapshots import newest_snapshot
from stream_bandit.pipeline.training.checkpoint import counts_of
from stream_bandit.pipeline.workers.stage import decoder_stage, learner_stage
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit_connectors.memory import MemoryBroker
from tests.support.broker import LocalBroker
from tests.support.kafka import Worker, await_counts, connect, eventually

CONTEXTS = "shop.decoded-impressions"


def shown(number, stamp):
    event = {"id": number, "action": "boots", "context": {"device": "ios"}}
    return Outgoing("shop.impressions", json.dumps(event).encode(), None, 0, round(stamp * 1000))


class Shop:
    def __init__(self):
        self.now = 1_772_355_600
        self.broker = MemoryBroker(lambda: self.now)
        Layout(self.settings()).prepare(self.broker)

    def settings(self, **more):
        return PipelineSettings.of(name="shop", partitions=1, **more)

    def decode(self, **ages):
        for number, age in ages.items():
            self.broker.append(shown(number, self.now - age))
        with closing(decoder_stage(self.broker, self.settings(), self.broker.clock)) as decoder:
            while decoder.step(0):
                pass

    def learn(self, **more):
        with closing(learner_stage(self.broker, self.settings(**more), self.broker.clock)) as stage:
            stage.current().flush()
        return counts_of(newest_snapshot(self.broker, "shop.snapshots"))["examples"]

    def expire(self):
        self.now += 40 * 86_400
        self.broker.trim({Partition(CONTEXTS, 0): self.broker.ends(CONTEXTS)[0]})


@pytest.mark.parametrize("busy_again", [False, True])
def test_a_quiet_partition_loses_nothing_when_it_expires(busy_again):
    shop = Shop()
    shop.decode(a=3600)
    assert shop.learn() == 1
    shop.expire()
    shop.decode(**({"b": 3600} if busy_again else {}))
    assert shop.learn() == 1 + busy_again


@pytest.mark.parametrize("busy_again", [False, True])
@pytest.mark.parametrize("lost", ["half learned", "unread", "before any checkpoint"])
def test_expired_impressions_stop_the_learner_until_the_loss_is_accepted(lost, busy_again):
    shop, learned = Shop(), 0
    if lost != "before any checkpoint":
        shop.decode(a=3600, **({"b": 0} if lost == "half learned" else {}))
        assert (learned := shop.learn()) == 1
    if lost != "half learned":
        shop.decode(b=0)
    shop.expire()
    shop.decode(**({"c": 3600} if busy_again else {}))
    with pytest.raises(OperationError, match=r"impressions\[0\] expired before they were learned"):
        shop.learn()
    shop.decode(d=3600)
    assert shop.learn(accept_loss=True) == learned + busy_again + 1
    shop.decode(e=3600)
    assert shop.learn() == learned + busy_again + 2


def test_lost_rewards_cannot_be_accepted():
    shop = Shop()
    shop.broker.append(Outgoing("shop.rewards", b'{"id": "a"}'))
    shop.decode(a=0)
    shop.broker.trim({Partition("shop.decoded-rewards", 0): 2})
    with pytest.raises(OperationError, match="start again under a new --name"):
        shop.learn(accept_loss=True)


def test_a_delay_that_outlasts_the_decoded_contexts_is_refused():
    shop = Shop()
    with pytest.raises(InputError, match=f"{CONTEXTS} deletes records .* before they are due"):
        Layout(shop.settings(delay="31d")).prepare(shop.broker)


def test_a_topic_that_keeps_contexts_for_longer_than_asked_is_named(caplog):
    shop = Shop()
    assert not caplog.messages
    Layout(shop.settings(keep_copies="1d")).prepare(shop.broker)
    assert "shop.dead-letters keeps contexts for longer" in caplog.text
    assert "retention.ms to 86400000" in caplog.text


@pytest.mark.kafka
def test_kafka_deletes_the_contexts_and_only_an_unlearned_one_is_a_loss():
    soon = {"log.retention.check.interval.ms": 200, "log.initial.task.delay.ms": 0}
    quick = {"window": "1s", "grace": "0s", "partitions": 1, "keep_copies": "5s"}
    with LocalBroker(properties=soon) as kafka, connect(kafka.address) as broker:
        Layout(PipelineSettings.of(name="shop", **quick)).prepare(broker)

        def show(number):
            with closing(broker.producer(["shop.impressions"])) as producer:
                producer.send(shown(number, time.time() - 60))
                producer.flush()

        def await_expiry(beyond):
            return eventually(
                lambda: (
                    (end := broker.ends(CONTEXTS)) == broker.starts(CONTEXTS)
                    and end[0] > beyond
                    and end[0]
                )
            )

        show(1)
        with Worker(kafka.address, "shop", **quick) as worker:
            await_counts(broker, "shop", examples=1)
            assert worker.stop() == 0
        end = await_expiry(0)
        with Worker(kafka.address, "shop", **quick) as worker:
            worker.await_log("learning from example 1 on")
            assert worker.stop() == 0
        show(2)
        with Worker(kafka.address, "shop", stage="decoder", **quick) as worker:
            await_expiry(end)
            assert worker.stop() == 0
        with Worker(kafka.address, "shop", **quick) as worker:
            assert worker.process.wait(90) == 1
            assert "expired before they were learned" in worker.log
