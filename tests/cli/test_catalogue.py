"""Item features through the commands, from files and on the real broker."""

import json
from contextlib import closing

import pytest

from stream_bandit import load
from stream_bandit.pipeline.broker import Outgoing
from stream_bandit.pipeline.topics.snapshots import newest_snapshot
from stream_bandit_connectors.memory import MemoryStreams
from tests.support.cli import run_cli
from tests.support.kafka import Worker, await_counts, connect, eventually, flags, fresh_name


@pytest.mark.parametrize("model", ["ridge", "fm"])
def test_open_bandit_goes_through_fit_and_evaluate(shared_data, tmp_path, model):
    folder, policy = shared_data / "open-bandit", tmp_path / "policy"
    items = flags(catalogue=folder / "items-men.csv", model=model)
    fitted = run_cli("fit", folder / "thompson-men.csv", *items, "--out", policy, "--json")
    assert (fitted.json()["examples"], fitted.json()["rejected"]) == (10_000, 0)
    assert 'moved the columns "user-item_affinity_*"' in fitted.err
    assert "user_feature_*" not in fitted.err
    assert len(load(policy).catalogue) == 34
    scored = run_cli("evaluate", folder / "random-men.csv", "--policy", policy, "--json")
    assert 'moved the columns "user-item_affinity_*"' in scored.err
    estimate = scored.json()["estimates"]["snips"]
    assert estimate["low"] <= estimate["value"] <= estimate["high"]
    assert 0 <= estimate["value"] < 0.05


def test_a_catalogue_with_other_ids_is_pointed_out(tmp_path):
    (log := tmp_path / "log.csv").write_text("item,click\nboots,1\n")
    (items := tmp_path / "items.csv").write_text("id,price\n1,80\n")
    assert "1 of the 1 actions shown" in run_cli("fit", log, "--catalogue", items).err
    assert run_cli("fit", log, "--catalogue", items, "--out", items).status == 2


def test_an_item_never_shown_is_scored_by_its_features_in_the_stream():
    streams = MemoryStreams(model="fm", window="1s", seed=0)
    streams.stock({item: {"colour": "red" if item % 2 else "grey"} for item in range(22)})
    for n in range(1500):
        streams.send({"id": n, "action": n % 20, "context": {}}, {"id": n, "reward": n % 2})
    streams.advance("1m")
    bounds = streams.policy.bounds({}, [20, 21])
    assert bounds[21][1] > bounds[20][1] + 0.2


def test_the_topic_is_followed_restored_and_replayed(brokers, tmp_path):
    where = flags(brokers=brokers, name=(name := fresh_name()))
    (sent := tmp_path / "sent.csv").write_text("id,price\n7,1\nb,2\nc,3\n")
    (own := tmp_path / "own.csv").write_text("id,price\n7,99\nfile,4\n")
    (log := tmp_path / "log.csv").write_text("item,click,shelf,position\n7,1,new,0\nb,0,new,1\n")
    assert run_cli("send", log, "--catalogue", sent, *where, "--json").json()["items_written"] == 3

    def write(*records):
        with closing(broker.producer([topic := f"{name}.catalogue"])) as producer:
            for key, value in records:
                producer.send(Outgoing(topic, value, key))
            producer.flush()

    def await_prices(prices):
        def found():
            snapshot = newest_snapshot(broker, f"{name}.snapshots")
            return {item: each["price"] for item, each in snapshot.bandit().catalogue.items()}

        eventually(lambda: found() == prices, 60, found)

    with connect(brokers) as broker:
        assert broker.config(f"{name}.catalogue")["cleanup.policy"] == "compact"
        with Worker(brokers, name):  # it is killed at the end of the block
            assert len(await_counts(broker, name, examples=2).bandit().catalogue) == 3
            write((b"c", None), (b"b", b'{"price": [1, "x"]}'), (b"\0\0\0\7", b"{}"))
            write((b"d", b'{"id": "d", "price": 5}'))
            await_prices({7: 1, "b": 2, "d": 5})
        write((b"b", None))
        with Worker(brokers, name, catalogue=own) as worker:
            await_prices({7: 1, "d": 5, "file": 4})
            assert worker.stop() == 0

    run_cli("dead-letters", *where, "--out", letters := tmp_path / "letters.jsonl")
    reasons = [json.loads(line)["reason"] for line in letters.read_text().splitlines()]
    assert [reason[:23] for reason in reasons] == [
        'item "b": field "price"',
        'its key is "\\u0000\\u000',
    ]
    assert run_cli("replay", *where, "--out", tmp_path / "policy").status == 0
    assert dict(load(tmp_path / "policy").catalogue) == {7: {"price": 1}, "d": {"price": 5}}
    pruned = run_cli("send", "--catalogue", sent, "--prune", *where, "--json").json()
    assert pruned == {"items": 3, "items_written": 2, "items_removed": 1}
