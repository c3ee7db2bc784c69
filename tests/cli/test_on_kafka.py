"""The main job, through the commands, on the real broker."""

import json
import random
import time

import numpy as np
import pytest

from stream_bandit import load
from stream_bandit.pipeline.broker import Outgoing
from stream_bandit_connectors.kafka import Client
from tests.support.cli import run_cli
from tests.support.kafka import (
    Worker,
    await_counts,
    connect,
    dead_address,
    eventually,
    flags,
    fresh_name,
)

T0 = 1_772_355_600


@pytest.fixture
def broker(brokers):
    with connect(brokers) as kafka:
        yield kafka


@pytest.fixture(params=["made up", "open bandit"])
def log(request, tmp_path):
    if request.param == "open bandit":
        return request.getfixturevalue("shared_data") / "open-bandit" / "random-men.csv"
    rng, rows = random.Random(1), ["id,time,item,click,device,price"]
    for n in range(6000):
        device, click = rng.choice(["ios", "web"]), int(rng.random() < 0.1)
        page = f"{n // 3},{T0 + 40 * n}"  # three rows share an id, and each is an example
        rows.append(f"{page},{rng.randrange(9)},{click},{device},{rng.expovariate(0.01)}")
    (path := tmp_path / "log.csv").write_text("\n".join(rows))
    return path


def assert_same_model(path, other):
    one, two = load(path), load(other)
    for context in ({}, {"device": "ios", "price": 80}, {"user-item_affinity_14": 1.0}):
        first, second = one.estimate(context), two.estimate(context)
        assert first.keys() == second.keys()
        np.testing.assert_allclose([second[a] for a in first], list(first.values()), 0, 1e-8)


@pytest.mark.parametrize("run_first", [True, False])
def test_send_run_and_replay_give_what_fit_gives(brokers, broker, log, tmp_path, run_first):
    where = flags(brokers=brokers, name=(name := fresh_name()))
    fitted = run_cli("fit", log, "--out", tmp_path / "fit", "--json").json()
    if not run_first:
        assert run_cli("send", log, *where).status == 0
    with Worker(brokers, name) as worker:
        if run_first:
            worker.await_log("learning from")
            assert run_cli("send", log, *where).status == 0
        await_counts(broker, name, examples=fitted["examples"])
        inspected = run_cli("inspect", *where, "--out", tmp_path / "run", "--json").json()
        replayed = run_cli("replay", *where, "--out", tmp_path / "replay", "--json").json()
        assert worker.stop() == 0
    for count in ("examples", "actions", "features", "reward_sum"):
        assert fitted[count] == inspected[count] == replayed[count]
    assert_same_model(tmp_path / "fit", tmp_path / "run")
    assert_same_model(tmp_path / "fit", tmp_path / "replay")


def test_a_client_closes_the_loop_and_run_resumes_where_it_stopped(brokers, broker):
    name, quick = fresh_name(), {"window": "1s", "grace": "200ms"}

    def serve(client, visits):
        for _ in range(visits):
            choice = client.choose({"cold": True}, ["boots", "coat"])
            if choice.action == "coat":
                client.reward(choice.id)
            yield choice

    with Client(brokers, name) as client:
        first = list(serve(client, 200))
        assert {(choice.propensity, choice.policy) for choice in first} == {(0.5, None)}
        with Worker(brokers, name, **quick) as worker:
            await_counts(broker, name, examples=200)
            assert worker.stop() == 0
            assert "rank_one_updates=" in worker.log
        eventually(lambda: client.policy.summary().examples == 200)
        second = list(serve(client, 100))
        assert sum(choice.action == "coat" for choice in second) > 90
    with Worker(brokers, name, **quick) as worker:
        snapshot = await_counts(broker, name, examples=300, pending=0)
        assert "learning from example 200" in worker.log
    coats = sum(choice.action == "coat" for choice in first + second)
    assert snapshot.bandit().summary().reward_sum == coats
    refused = run_cli("run", *flags(brokers=brokers, name=name, combine="sum", **quick))
    assert refused.status == 2
    assert 'combine "max", not "sum"' in refused.err


def test_a_malformed_record_is_a_dead_letter_that_can_be_repaired(brokers, broker, tmp_path):
    where = flags(brokers=brokers, name=(name := fresh_name()))
    with Worker(brokers, name, partitions=1) as worker:
        worker.await_log("learning from")
        producer = broker.producer([topic := f"{name}.impressions"])
        for value in (
            b"\xff{oops",
            b'{"id":1,"action":"a"}',
            b'{"id":2,"action":"a","context":{}}',
        ):
            producer.send(Outgoing(topic, value, timestamp=T0 * 1000))
        producer.flush()
        producer.close()
        await_counts(broker, name, examples=1, rejected=2)
        assert run_cli("dead-letters", *where, "--out", tmp_path / "letters.jsonl").status == 0
        binary, letter = map(json.loads, (tmp_path / "letters.jsonl").read_text().splitlines())
        assert (binary["value_base64"], binary["offset"]) == ("/3tvb3Bz", 0)
        assert (letter["reason"], letter["topic"]) == ("context is missing", topic)
        kept = (tmp_path / "letters.jsonl").read_text()
        wrong_name = run_cli(
            "dead-letters", *where, "--name=none", "--out", tmp_path / "letters.jsonl"
        )
        assert (wrong_name.status, (tmp_path / "letters.jsonl").read_text()) == (2, kept)
        (tmp_path / "bad.jsonl").write_text(json.dumps({**letter, "timestamp": 10**18}))
        assert (
            "line 1: its timestamp"
            in run_cli("dead-letters", *where, "--resend", tmp_path / "bad.jsonl").err
        )
        letter["value"] = {**json.loads(letter["value"]), "context": {}}
        (tmp_path / "letters.jsonl").write_text(json.dumps(letter))
        assert run_cli("dead-letters", *where, "--resend", tmp_path / "letters.jsonl").status == 0
        await_counts(broker, name, examples=2, rejected=2)


def test_send_holds_back_what_is_pending_and_an_infinite_delay_ends_the_run(brokers, tmp_path):
    where = flags(brokers=brokers, name=(name := fresh_name()))
    shown = "".join(f"e{n},{T0 + 60 * n},boots,ios\n" for n in range(30))
    (tmp_path / "shown.csv").write_text("id,time,action,device\n" + shown)
    clicks = "".join(f"e{n},{T0 + 60 * n},{'oops' if n == 3 else 2}\n" for n in range(0, 30, 3))
    (tmp_path / "clicks.csv").write_text("id,time,reward\n" + clicks)
    files = flags(impressions=tmp_path / "shown.csv", rewards=tmp_path / "clicks.csv")
    sent = run_cli("send", *where, *files, "--json").json()
    assert sent == {"impressions": 18, "rewards": 9, "pending": 11, "rejected": 2, "left_out": 0}
    with Worker(brokers, name, delay="inf") as worker:
        assert worker.process.wait(90) == 0
    live = run_cli("inspect", *where, "--json").json()
    replayed = run_cli("replay", *files, "--out", tmp_path / "p", "--json").json()
    assert (live["examples"], live["reward_sum"], live["optimism"]) == (18, 12, -1)
    assert (replayed["examples"], replayed["reward_sum"], replayed["rejected"]) == (18, 12, 2)


def test_a_topic_that_would_delete_records_too_soon_is_refused(brokers, broker, tmp_path):
    where = flags(brokers=brokers, name=(name := fresh_name()))
    broker.create(f"{name}.impressions", 1, {"retention.ms": "3600000"})
    (tmp_path / "log.csv").write_text(f"time,action,reward\n{T0},boots,1\n")
    for command in (["run", "--delay=2h"], ["send", tmp_path / "log.csv"]):
        outcome = run_cli(*command, *where)
        assert outcome.status == 2
        assert f"{name}.impressions deletes records after 1h" in outcome.err
    assert broker.ends(f"{name}.rewards") == [0] * 6


def test_an_unreachable_broker_is_one_line_within_30_seconds():
    started = time.monotonic()
    with dead_address() as address, Worker(address, "shop") as worker:
        assert worker.process.wait(60) == 1
        (line,) = worker.log.splitlines()
    assert line.startswith(f"error: could not reach Kafka at {address}")
    assert time.monotonic() - started < 30
