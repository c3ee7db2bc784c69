"""Commands that are not told the window take the learner's."""

import json

import pytest

from tests.support.cli import run_cli
from tests.support.kafka import Worker, await_counts, connect, flags, fresh_name

START, DAY = 1_772_355_600, 86_400


@pytest.fixture(scope="module")
def sent(brokers, tmp_path_factory):
    """To a learner with a window of a week: an offer bought twice, and one that may yet be."""
    name, folder = fresh_name(), tmp_path_factory.mktemp("events")
    shown = [("a", 0), ("b", 7), ("c", 8)]
    events = {
        "impressions": [
            {"id": id, "time": START + day * DAY, "action": id, "context": {}, "propensity": 0.5}
            for id, day in shown
        ],
        "rewards": [{"id": "a", "time": START + day * DAY, "reward": 10} for day in (2, 3)],
    }
    for kind, each in events.items():
        (folder / kind).write_text("\n".join(map(json.dumps, each)))
    where, files = flags(brokers=brokers, name=name), flags(**{k: folder / k for k in events})
    with connect(brokers) as broker, Worker(brokers, name, window="7d", combine="sum"):
        await_counts(broker, name, examples=0)
    return where, run_cli("send", *where, *files, "--json")


def test_send_holds_back_what_is_pending_for_the_learner(sent):
    _, outcome = sent
    assert (outcome.json()["impressions"], outcome.json()["pending"]) == (1, 2)
    assert "taking the learner's window: 7d" in outcome.err


@pytest.mark.parametrize(
    ("given", "total"), [("", 20), ("--combine max", 10), ("--window 60h", 10)]
)
def test_fit_joins_as_the_learner_does_unless_told_otherwise(sent, given, total):
    assert run_cli("fit", *sent[0], *given.split(), "--json").json()["reward_sum"] == total
