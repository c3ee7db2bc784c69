import json

import numpy as np
import pytest

from stream_bandit import Bandit, load
from stream_bandit.settings.shop import ShopSettings
from stream_bandit.simulation.traffic import Traffic
from tests.support.cli import run_cli
from tests.support.kafka import fresh_name

SMALL = ("--items", 8, "--users", 60, "--json")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_learned_the_small_log(path):
    (log,) = Traffic(ShopSettings(items=8, users=60), seed=0).logs()
    expected, found = Bandit(delay="inf"), load(path)
    expected.learn_many(log.contexts, log.actions, log.clicks)
    expected.refit()
    assert found.summary().examples == len(log)
    for action, estimate in expected.estimate(np.full(8, 1 / 8)).items():
        assert found.estimate(np.full(8, 1 / 8))[action] == pytest.approx(estimate, rel=1e-6)


@pytest.mark.parametrize("name", ["log.csv", "log.tsv", "log.jsonl.gz", "log.parquet"])
def test_fit_reads_the_joined_log_without_flags(name):
    run_cli("simulate", *SMALL, "--out", name).json()
    run_cli("fit", name, "--out", "p", "--json").json()
    assert_learned_the_small_log("p")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_replay_joins_every_delayed_click(suffix):
    files = "--impressions", f"i.{suffix}", "--rewards", f"r.{suffix}"
    run_cli("simulate", *SMALL, *files).json()
    run_cli("replay", *files, "--until", "2021-01-01", "--out", "p", "--json").json()
    assert_learned_the_small_log("p")


def test_the_topics_get_the_same_events(brokers):
    topics = "--brokers", brokers, "--name", fresh_name()
    run_cli("simulate", *SMALL, *topics).json()
    run_cli("replay", *topics, "--out", "p", "--json").json()
    assert_learned_the_small_log("p")


def test_clicks_are_delayed_and_ids_are_unique_in_a_long_run(folder):
    flags = "--users", 2_100, "--items", 3, "--click-delay", "2m", "--json"
    totals = run_cli("simulate", *flags, "--impressions", "i.csv", "--rewards", "r.jsonl").json()
    rows = [line.split(",", 2) for line in (folder / "i.csv").read_text().splitlines()[1:]]
    shown = {name.strip('"'): int(time) for name, time, _ in rows}
    clicks = map(json.loads, (folder / "r.jsonl").read_text().splitlines())
    delays = [(click["time"] - shown[click["id"]]) / 1000 for click in clicks]
    assert (len(shown), len(delays)) == (totals["impressions"], totals["clicks"])
    assert min(delays) >= 0
    assert np.mean(delays) == pytest.approx(120, rel=0.1)


def test_the_seed_decides_the_file(folder):
    for name, seed in (("a.csv", 1), ("b.csv", 1), ("c.csv", 2)):
        run_cli("simulate", *SMALL, "--seed", seed, "--out", name).json()
    first, same, other = ((folder / f"{name}.csv").read_bytes() for name in "abc")
    assert first == same != other


def test_a_run_without_clicks_writes_an_empty_file(folder):
    files = "--impressions", "i.jsonl", "--rewards", "r.jsonl"
    runs = (run_cli("simulate", "--users", 1, "--seed", n, *files, "--json") for n in range(99))
    assert any(run.json()["impressions"] == 0 for run in runs)
    assert (folder / "r.jsonl").read_bytes() == b""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--impressions i.csv", "--rewards"),
        ("--impressions i.csv --rewards i.csv", "different files"),
        ("--epsilon 2", "--epsilon"),
        ("--out absent/log.csv", "absent/log.csv"),
        ("--name shop", "brokers"),
    ],
)
def test_a_mistake_is_named(arguments, cause):
    status, _, err = run_cli("simulate", *arguments.split())
    assert status == 2
    assert cause in err


def test_the_environment_cannot_aim_it_at_a_live_bandit(monkeypatch):
    monkeypatch.setenv("STREAM_BANDIT_BROKERS", "127.0.0.1:1")
    monkeypatch.setenv("STREAM_BANDIT_NAME", "shop")
    status, _, err = run_cli("simulate", *SMALL)
    assert status == 2
    assert "the flag --name" in err
