"""Input that Kafka deleted, and settings that change, on the in-memory broker."""

import json

import pytest

from stream_bandit.errors import InputError
from stream_bandit.pipeline.broker import Outgoing, Partition
from stream_bandit.pipeline.training.checkpoint import resumable
from stream_bandit.pipeline.training.replay import replay
from stream_bandit.pipeline.training.topic_history import TopicHistory
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit_connectors.memory import MemoryBroker, MemoryStreams

NOW, DAY = 1_772_355_600, 86_400
SHOWN = {"action": "boots", "context": {}}


def test_impressions_are_rejected_only_as_far_as_retention_reaches():
    broker, settings = MemoryBroker(lambda: NOW), PipelineSettings.of(name="shop")
    broker.create("shop.impressions", 1, {"retention.ms": "-1"})
    broker.create("shop.rewards", 2, {"retention.ms": str(7 * DAY * 1000)})
    for partition, stamp in ((1, NOW - 30 * DAY), (0, NOW - DAY)):
        for topic, event, number in (("impressions", SHOWN, 0), ("rewards", {}, partition)):
            value = json.dumps({"id": stamp, **event}).encode()
            broker.append(Outgoing(f"shop.{topic}", value, None, number, stamp * 1000))
    broker.trim({Partition("shop.rewards", 1): 1})
    bandit, counts = replay(TopicHistory(broker, settings, NOW), settings)
    assert (counts.examples, counts.rejected, bandit.summary().reward_sum) == (1, 1, 1)


def test_other_fields_are_a_fresh_start_only_while_no_reward_has_matched():
    streams, mended = MemoryStreams(), PipelineSettings.of(name="test", fields="reward.id=cause")
    streams.send({"id": 1, **SHOWN})
    streams.advance("1h")
    assert resumable(streams._newest(), mended) is None
    streams.send({"id": 2, **SHOWN}, {"id": 2})
    streams.advance("1h")
    with pytest.raises(InputError, match="has learned with fields"):
        resumable(streams._newest(), mended)
