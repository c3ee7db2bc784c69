import json

import pytest

from stream_bandit import load
from tests.support.cli import run_cli


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "clicks.csv"
    path.write_text("item,click,x\n" + "boots,1,1\nboots,0,2\ncoat,0,1\n" * 4 + "coat,perhaps,1\n")
    return path


def test_fit_counts_and_reports_an_invalid_row(log, tmp_path):
    outcome = run_cli("fit", log, "--out", tmp_path / "p", "--json")
    expected = {"examples": 12, "actions": 2, "features": 1, "reward_sum": 4, "rejected": 1}
    assert outcome.json().items() >= expected.items()
    assert 'clicks.csv line 14: click is "perhaps", expected a number' in outcome.err
    assert load(tmp_path / "p").optimism == -1


def test_fit_gives_the_ridge_solution(log, tmp_path):
    run_cli("fit", log, "--out", tmp_path / "p", "--ridge", 3, "--no-intercept")
    mean, _ = load(tmp_path / "p").estimate({"x": 1})["boots"]
    assert mean == pytest.approx(4 / (4 * (1 + 4) + 3))


def test_fit_reads_the_open_bandit_log_without_flags(shared_data):
    result = run_cli("fit", shared_data / "open-bandit" / "random-men.csv", "--json").json()
    expected = {"examples": 10_000, "actions": 34, "features": 59, "reward_sum": 46, "rejected": 0}
    assert result.items() >= expected.items()


def test_a_mostly_invalid_log_leaves_no_policy(log, tmp_path):
    outcome = run_cli("fit", log, "--out", tmp_path / "p", "--action", "x", "--reward", "item")
    assert (outcome.status, (tmp_path / "p").exists()) == (2, False)
    assert "mostly invalid" in outcome.err


def test_fit_does_not_overwrite_its_log(log):
    assert run_cli("fit", log, "--out", log).status == 2
    assert log.read_text().startswith("item,")


def test_forgetting_needs_times(log):
    assert "name it with --time" in run_cli("fit", log, "--half-life", "1d").err


def test_inspect_shows_each_action(log, tmp_path):
    run_cli("fit", log, "--out", tmp_path / "p", "--delay", 0)
    result = run_cli("inspect", tmp_path / "p", "--json").json()
    assert (result["examples"], result["optimism"]) == (12, 1)
    assert {each["action"]: each["count"] for each in result["by_action"]} == {
        "boots": 8,
        "coat": 4,
    }
    assert all(each["low"] < each["mean"] < each["high"] for each in result["by_action"])


def test_inspect_names_a_dropped_field_and_prints_names_literally(tmp_path):
    rows = [{"action": "[red]a\x1b[2J", "reward": 1, "visitor": f"v{n}"} for n in range(500)]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run_cli("fit", tmp_path / "log.jsonl", "--context", "visitor", "--out", tmp_path / "p")
    shown = run_cli("inspect", tmp_path / "p").out
    assert "visitor" in shown
    assert "--hash-features" in shown
    assert r"[red]a\x1b[2J" in shown
