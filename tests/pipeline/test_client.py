import json
import time

import numpy as np
import pytest

from stream_bandit.errors import OperationError
from stream_bandit.pipeline.broker import BrokerError
from stream_bandit.pipeline.clients.client import BrokerClient
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.topics import TopicSettings
from stream_bandit_connectors.memory import MemoryBroker, MemoryStreams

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


SHELVES = {"new": [1, 2, 3], "sale": [2, 3, 4, 5], "gifts": []}


def test_each_card_of_a_grid_is_an_impression_with_the_candidates_left_for_it(client, broker):
    page = client.grid({"device": "ios"}, SHELVES, 2, 2, unique=True, titles={"new": "Just in"})
    assert {shelf.title for shelf in page} == {"Just in", "sale"}
    expected, placed = [], []
    for row, shelf in enumerate(page):
        for position, card in enumerate(shelf.cards):
            left = [item for item in SHELVES[shelf.id] if item not in placed]
            slot = {"id": card.id, "page": card.page, "row": row, "position": position}
            slot |= {"shelf": shelf.id, "shelf_propensity": 1 / (2 - row), "sku": card.action}
            slot |= {"propensity": pytest.approx(1 / len(left)), "candidates": left}
            expected.append({**slot, "context": {"device": "ios"}})
            placed.append(card.action)
    assert logged(broker, "impressions") == expected
    assert len({event["id"] for event in expected}) == len(expected) > 2


def test_a_retried_page_is_the_same_page_and_is_logged_once(client, broker):
    shelves = {"a": ACTIONS, "b": ACTIONS}
    assert client.grid({}, shelves, 2, 3, id=7) == client.grid({}, shelves, 2, 3, id="7")
    assert client.rank({}, 4, ACTIONS, id="list") == client.rank({}, 4, ACTIONS, id="list")
    assert len(logged(broker, "impressions")) == 6 + 4
    with pytest.raises(ValueError, match="already given to a call of rank"):
        client.choose({}, ACTIONS, id="list")


def test_only_slots_that_are_seen_or_rewarded_are_logged(client, broker):
    context = {"visits": 1}
    cards = client.rank(context, 5, ACTIONS, id="a:1", shown=False)
    context["visits"] = 2
    client.shown(cards[0].id)
    client.reward(cards[3].id)
    client.shown(cards[3].id)
    events = logged(broker, "impressions")
    assert [(event["position"], event["context"]["visits"]) for event in events] == [(0, 1), (3, 1)]
    with pytest.raises(ValueError, match="not among"):
        client.shown("a:1:5")
    with pytest.raises(ValueError, match="is a page's"):
        client.reward("a:1")
    client.shown("a:1")
    assert [event["position"] for event in logged(broker, "impressions")] == [0, 3, 1, 2, 4]


def test_the_chosen_features_are_logged_as_the_model_saw_them(client, broker):
    client.policy.stock({7: {"price": 80, "colour": "red"}})
    client.choose({}, [7])
    client.choose({}, {"7": {"price": 60}})
    client.rank({}, 1, {"hat": {"look": {"size": "s"}}})
    assert [event["action_features"] for event in logged(broker, "impressions")] == [
        {"price": 80, "colour": "red"},
        {"price": 60, "colour": "red"},
        {"look.size": "s"},
    ]
    assert logged(broker, "impressions")[1]["candidate_features"] == {"7": {"price": 60}}


def test_old_pages_make_way_when_memory_is_spent(client, monkeypatch):
    monkeypatch.setattr("stream_bandit.pipeline.clients.recent.MAX_BYTES", 2_000)
    pages = [client.rank({}, 2, ACTIONS, shown=False) for _ in range(20)]
    client.shown(pages[-1][0].id)
    with pytest.raises(ValueError, match="not among"):
        client.shown(pages[0][0].id)


def test_memory_streams_learn_the_seen_slots_of_their_clients_pages():
    streams = MemoryStreams(window="1m", seed=0)
    top, _ = streams.client.grid({}, SHELVES, 2, 3, shown=False)
    streams.client.shown(top.cards[0].id)
    streams.client.reward(top.cards[1].id)
    streams.advance("2m")
    totals = streams.client.policy.totals()
    assert {item: total for item, total in totals.items() if total[0]} == {
        top.cards[0].action: (1, 0),
        top.cards[1].action: (1, 1),
    }
