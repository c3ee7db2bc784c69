"""`action_ttl`, and the limit on actions."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit import Bandit, InputError, load
from stream_bandit.factors import items
from stream_bandit.features import vocabulary
from stream_bandit.model import state
from stream_bandit.snapshot.reader import SnapshotReader
from stream_bandit.snapshot.writer import SnapshotWriter
from stream_bandit_connectors.memory import MemoryStreams
from tests.support.bandits import estimates
from tests.support.cli import run_cli
from tests.support.headlines import DAY, START, events_of, headlines, size_of, through_kafka

PROBE = {"device": "web", "visits": 2}
both_models = pytest.mark.parametrize("model", ["ridge", "fm"])


def days(count, first=0, new=12, shown=60):
    return [row for day in range(first, count) for row in headlines(day, new=new, shown=shown)]


def unlisted(rows):
    return [row | {"candidates": None} for row in rows]


def teach(bandit, rows, batch=10**9, *, features=True):
    for start in range(0, len(rows), batch):
        part = {key: [row[key] for row in rows[start : start + batch]] for key in rows[0]}
        given = {"times": part["time"], "candidates": part["candidates"]}
        given |= {"action_features": part["action_features"]} if features else {}
        bandit.learn_many(part["context"], part["action"], part["reward"], **given)
    bandit.refit()
    return bandit


def saved(bandit):
    return SnapshotWriter().records(bandit, sequence=0, published_at=0, extra=b"")


def limit_actions(monkeypatch, most):
    monkeypatch.setattr(state, "MAX_ACTIONS", most)
    monkeypatch.setattr(items, "MAX_ITEMS", most)


def assert_alike(one, other):
    assert list(one.totals().items()) == list(other.totals().items())
    assert vars(one.idleness) == vars(other.idleness)
    assert_allclose(estimates(one, PROBE), estimates(other, PROBE), atol=1e-8)


@both_models
def test_an_action_expires_after_its_ttl_and_comes_back_as_a_new_one(model):
    bandit = Bandit(model=model, action_ttl="1d")
    bandit.learn({}, 7, 1, time=START)
    bandit.learn({}, "b", 1, time=START + DAY)
    assert list(bandit.totals()) == [7, "b"]
    bandit.learn({}, "b", 0, time=START + DAY * 33 / 32)
    assert list(bandit.totals()) == ["b"]
    bandit.learn({}, 7, 0)
    assert bandit.totals() == {"b": (2, 1), 7: (1, 0)}
    assert (bandit.summary().examples, bandit.summary().reward_sum) == (4, 2)


@both_models
@pytest.mark.parametrize(
    "offer",
    [
        lambda bandit: bandit.learn({}, "busy", 0, candidates=["busy", "7"]),
        lambda bandit: bandit.choose({}, ["busy", 7]),
        lambda bandit: bandit.choose_many([{}], ["busy", 7]),
        lambda bandit: bandit.rank({}, 1, ["busy", 7]),
        lambda bandit: bandit.grid({}, {"top": ["busy"], "new": [7]}, 1, 1),
    ],
)
def test_an_offer_keeps_an_action_and_a_mere_question_does_not(model, offer):
    bandit = Bandit(model=model, action_ttl="1d", actions=["declared"])
    bandit.learn_many([{}] * 2, [7, "idle"], [1, 1], times=[START] * 2)
    for hour in range(0, 72, 12):
        bandit.learn({}, "busy", 0, time=START + 3600 * hour)
        offer(bandit)
        if hour <= 24:
            bandit.bounds({}, ["idle"])
    assert list(bandit.totals()) == ["declared", 7, "busy"]
    assert bandit.totals()[7] == (1, 1)


@both_models
def test_actions_from_before_the_first_time_get_a_whole_ttl(model):
    bandit = Bandit(model=model)
    bandit.learn({}, "old", 1, time=START - 9 * DAY)
    bandit.reconfigure(Bandit(model=model, action_ttl="1d").settings)
    bandit.learn_many([{}] * 2, ["new"] * 2, [0, 0], times=[START, START + DAY])
    assert "old" in bandit.totals()
    bandit.learn({}, "new", 0, time=START + 1.5 * DAY)
    assert list(bandit.totals()) == ["new"]


@both_models
@pytest.mark.parametrize(("most", "ttl"), [(1000, "1d"), (15, "2d"), (15, None)])
def test_batches_and_restarts_leave_no_trace(model, most, ttl, monkeypatch, tmp_path):
    limit_actions(monkeypatch, most)
    rows, settings = days(7), {"model": model, "action_ttl": ttl}
    whole = teach(Bandit(**settings), rows)
    assert 10 < len(whole.totals()) < 40
    for batch in (1, 37):
        assert_alike(teach(Bandit(**settings), rows, batch), whole)
    teach(Bandit(**settings), rows[:250]).save(tmp_path / "policy")
    resumed = teach(load(tmp_path / "policy"), rows[250:])
    assert_alike(resumed, whole)
    assert resumed.summary().examples == len(rows)
    assert resumed.summary().reward_sum == sum(row["reward"] for row in rows)


@both_models
@pytest.mark.parametrize("ttl", ["1d", None])
def test_single_examples_give_the_model_of_a_batch(model, ttl):
    rows = unlisted(days(4, shown=200))
    single = Bandit(model=model, action_ttl=ttl)
    for row in rows:
        single.learn(row["context"], row["action"], row["reward"], time=row["time"])
    single.refit()
    assert_alike(single, teach(Bandit(model=model, action_ttl=ttl), rows, features=False))


@both_models
def test_a_log_that_runs_backwards_leaves_the_same_actions(model):
    rows = unlisted(days(6))
    recent = {row["action"] for row in rows if row["time"] >= rows[-1]["time"] - DAY}
    assert set(teach(Bandit(model=model, action_ttl="1d"), rows[::-1]).totals()) == recent


@pytest.mark.parametrize(("half_life", "new"), [(None, 40), ("5d", 15)])
def test_the_prior_is_that_of_a_model_that_let_nothing_go(half_life, new, monkeypatch):
    # At 40 a day more expire than the prior keeps one by one. Features come and go after that.
    monkeypatch.setattr(vocabulary, "MAX_CATEGORIES", 20)
    rows = days(12, new=new, shown=300)
    rows += [
        row | {"context": row["context"] | {"late": at % 2, "user": str(at // 10)}}
        for at, row in enumerate(days(13, 12, new=new, shown=300))
    ]
    pair = [Bandit(action_ttl=ttl, half_life=half_life) for ttl in ("3d", None)]
    short, endless = (teach(each, rows, 100, features=False) for each in pair)
    assert len(endless.totals()) - len(short.totals()) > 7 * new
    found, expected = (each.bounds(PROBE, ["unseen", rows[-1]["action"]]) for each in pair)
    assert_allclose([*found.values()], [*expected.values()], atol=1e-8)


@both_models
def test_what_features_taught_outlives_every_action_that_taught_it(model, tmp_path, caplog):
    bandit = teach(Bandit(model=model, action_ttl="1d"), days(10, shown=400))
    bandit.learn(PROBE, "only", 0, time=START + 20 * DAY)
    assert "more than action_ttl" in caplog.text
    bandit.save(tmp_path / "policy")
    bandit = load(tmp_path / "policy")
    bandit.refit()
    assert list(bandit.totals()) == ["only"]
    found = bandit.bounds(PROBE, {"a": {"section": "sport"}, "b": {"section": "money"}})
    assert_allclose([found["a"][1], found["b"][1]], [0.7, 0.3], atol=0.08)


def test_a_model_that_grows_wide_keeps_fewer_expired_actions(tmp_path):
    bandit = teach(Bandit(action_ttl="1d"), days(10, new=40, shown=200))
    bandit.learn(np.ones(200), "wide", 1, action_features={"section": "sport"})
    bandit.save(tmp_path / "policy")
    assert_alike(load(tmp_path / "policy"), bandit)
    with bandit.locked_state() as own:
        assert len(own.model.expired.labels) == len(own.features.expired) == 100


def test_an_early_wild_value_is_wiped_also_after_its_action_expired():
    bandit = Bandit(action_ttl="1d")
    bandit.learn({}, "wild", 1e15, time=START)
    for row in range(400):
        bandit.learn({}, row % 4, row % 2, time=START + 2 * DAY)
    bandit.refit()
    assert bandit.bounds({}, ["unseen"])["unseen"][1] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(("model", "wrong"), [("ridge", 1e30), ("fm", 2)])
def test_a_refused_batch_expires_nothing(model, wrong):
    bandit = teach(Bandit(model=model, action_ttl="1d", loss="logistic"), days(3))
    before, later = saved(bandit), days(8, 3)
    later[-1]["reward"] = wrong
    with pytest.raises(InputError, match=f"row {len(later) - 1}"):
        teach(bandit, later)
    assert saved(bandit) == before


@both_models
def test_at_the_limit_the_longest_idle_action_makes_room(model, monkeypatch):
    limit_actions(monkeypatch, 3)
    bandit = Bandit(model=model)
    for action in "abcad":
        bandit.learn({}, action, 1)
    assert list(bandit.totals()) == ["a", "c", "d"]
    assert set(bandit.probabilities({}, ["c", "e"])) == {"c", "e"}
    assert list(bandit.totals()) == ["c", "d", "e"]
    page = bandit.grid({}, {"old": ["c"], "new": ["f", "g"]}, 2, 2)
    assert {shelf.id: {card.action for card in shelf.cards} for shelf in page} == {
        "old": {"c"},
        "new": {"f", "g"},
    }
    with pytest.raises(InputError, match="limit of 3 actions"):
        bandit.choose({}, list("wxyz"))
    with pytest.raises(InputError, match="nan"):
        bandit.choose({"x": np.nan}, ["z"])
    assert (list(bandit.totals()), bandit.summary().examples) == (["c", "f", "g"], 5)


@both_models
def test_a_reader_holds_nothing_of_expired_actions(model):
    bandit, writer, reader = (
        Bandit(model=model, action_ttl="1d"),
        SnapshotWriter(),
        SnapshotReader(),
    )
    served, topic = None, {}
    for day in range(30):
        teach(bandit, days(day + 1, day))
        for key, value in writer.records(bandit, sequence=day, published_at=0, extra=b""):
            reader.add(key, value)
            topic[key] = value
        served = reader.latest().bandit(served)
        served.choose(PROBE)
    assert served.totals() == bandit.totals()
    assert {key for key in topic if topic[key]} == dict(saved(bandit)).keys()
    assert model == "ridge" or served.item_terms.size < 3 * len(served.totals())


@both_models
def test_the_stream_and_the_commands_give_the_same_model(model, tmp_path):
    rows, streams = days(6), MemoryStreams(model=model, action_ttl="1d")
    for first in range(0, len(rows), 50):
        rewards, impressions = events_of(rows[first : first + 50])
        streams.send(*sorted(rewards + impressions, key=lambda event: event["time"]))
        streams.advance("1s")
    streams.advance("1h")
    streams.policy.refit()
    expected = teach(Bandit(model=model, action_ttl="1d"), rows)
    assert_alike(streams.policy, expected)
    for name, events in zip(("r", "i", "log"), (*events_of(rows), rows), strict=True):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, events)))
    files = "--impressions", tmp_path / "i.jsonl", "--rewards", tmp_path / "r.jsonl"
    for command in ("fit", tmp_path / "log.jsonl"), ("replay", *files, "--until", START + 9 * DAY):
        flags = "--model", model, "--action-ttl", "1d", "--out", tmp_path / "policy", "--json"
        assert run_cli(*command, *flags).json()["examples"] == len(rows)
        assert_alike(load(tmp_path / "policy"), expected)


def test_candidates_with_features_keep_their_actions_in_a_stream():
    streams = MemoryStreams(action_ttl="1d")
    for day, action in enumerate(["offered", "idle", "busy", "busy", "busy"]):
        offer = {each: {"price": 3} for each in (action, "offered")}
        event = {"id": day, "time": START + day * DAY, "action": action, "context": {}}
        streams.send(event | {"candidates": offer})
    streams.advance("1h")
    assert list(streams.policy.totals()) == ["offered", "busy"]


def test_a_log_without_times_is_refused(tmp_path):
    (tmp_path / "log.csv").write_text("item,click\nboots,1\n")
    outcome = run_cli("fit", tmp_path / "log.csv", "--action-ttl", "1d")
    assert (outcome.status, "no time column for action_ttl" in outcome.err) == (2, True)


@pytest.mark.kafka
def test_a_changing_catalogue_leaves_the_snapshot_flat_on_kafka(brokers):
    load = {"days": 30, "every": 10, "new": 100, "shown": 300}
    snapshots = [each for _, _, each in through_kafka(brokers, **load, action_ttl="2d")]
    assert max(map(size_of, snapshots)) < 1.1 * size_of(snapshots[0])
    expected = teach(Bandit(action_ttl="2d"), days(30, new=100, shown=300))
    assert snapshots[-1].bandit().totals() == expected.totals()
