import json
import time

import numpy as np
import pytest

from stream_bandit.errors import OperationError
from stream_bandit.pipeline.broker import BrokerError
from stream_bandit.pipeline.client import BrokerClient
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.topics import TopicSettings
from stream_bandit_connectors.memory import MemoryBroker

ACTIONS = list(range(50))


@pytest.fixture
def broker():
    return MemoryBroker(time.time)


@pytest.fixture
def client(broker):
    topics, fields = TopicSettings(name="shop", partitions=1), FieldSettings(fields="action=sku")
    with BrokerClient(broker, topics, fields, time.time) as made:
        yield made


def logged(broker, topic):
    return [json.loads(record.value) for record in broker.logs[f"shop.{topic}"][0].records]


def test_a_choice_is_logged_under_the_teams_field_names(client, broker):
    choice = client.choose(np.array([1.0, 2.0]), np.array([3, 4]))
    event = {"id": choice.id, "sku": choice.action, "context": [1, 2], "propensity": 0.5}
    assert logged(broker, "impressions") == [{**event, "candidates": [3, 4]}]


def test_a_retry_gets_the_same_choice_and_is_logged_once(client, broker):
    assert len({client.choose({}, ACTIONS, id=name) for name in (7, "7", 7)}) == 1
    assert len(logged(broker, "impressions")) == 1


def test_an_impression_can_wait_until_it_is_shown_or_rewarded(client, broker):
    seen, clicked, _ = (client.choose({}, ACTIONS, shown=False) for _ in range(3))
    assert logged(broker, "impressions") == []
    client.shown(seen.id)
    client.shown(seen.id)
    client.reward(clicked.id, np.float32(2))
    assert [event["id"] for event in logged(broker, "impressions")] == [seen.id, clicked.id]
    assert logged(broker, "rewards") == [{"id": clicked.id, "reward": 2}]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda client: client.choose({"x": float("nan")}, ACTIONS), '"x"'),
        (lambda client: client.choose({}), "no actions"),
        (lambda client: client.reward("e1", float("inf")), "reward is inf"),
        (lambda client: client.reward(None), "id is None"),
        (lambda client: client.shown("e1"), "not among"),
    ],
)
def test_bad_input_logs_nothing(client, broker, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(client)
    assert logged(broker, "impressions") == logged(broker, "rewards") == []


def test_without_a_broker_choices_go_on_and_rewards_fail_aloud(client, broker, monkeypatch):
    def refuse(_):
        raise BrokerError("too much is waiting")

    monkeypatch.setattr(broker, "append", refuse)
    choice = client.choose({}, ACTIONS)
    assert client.unlogged == 1
    with pytest.raises(OperationError):
        client.reward(choice.id)
