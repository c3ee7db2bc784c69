import json
import random

import pytest

from stream_bandit import load
from tests.support.cli import run_cli
from tests.support.kafka import flags
from tests.support.timelines import Rules, assert_matches_offline, timeline

T0 = 1_772_355_600


@pytest.fixture
def replay(tmp_path):
    def run(impressions, rewards, *options):
        for name, events in (("shown.jsonl", impressions), ("clicks.jsonl", rewards)):
            lines = [each if isinstance(each, str) else json.dumps(each) for each in events]
            (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        files = flags(impressions=tmp_path / "shown.jsonl", rewards=tmp_path / "clicks.jsonl")
        return run_cli("replay", *files, "--out", tmp_path / "p.policy", "--json", *options)

    return run


def shown(name, at):
    return {"id": name, "time": T0 + at, "action": "boots", "context": {}}


def test_shuffled_files_give_the_offline_join(replay, tmp_path):
    rng, rules = random.Random(5), Rules(combine="sum")
    events = [event for event in timeline(rng, rules, 7_000) if isinstance(event.body, dict)]
    timed = [event._replace(body={**event.body, "time": event.stamp}) for event in events]
    shuffled = rng.sample(timed, len(timed))
    files = [
        [event.body for event in shuffled if event.kind == kind]
        for kind in ("impression", "reward")
    ]
    counts = replay(*files, *flags(until="2026-01-01", **rules.settings())).json()
    # Rewards of one moment count in the order of the file.
    assert_matches_offline(load(tmp_path / "p.policy"), counts, shuffled, rules)
    sorts = ("matched_rewards", "duplicate_rewards", "late_rewards", "orphan_rewards")
    assert sum(counts[name] for name in sorts) == counts["rewards"]


def test_the_clock_stops_at_the_last_event_or_at_until(replay):
    impressions = [shown("due", 0), shown("due", 1), shown("pending", 1)]
    rewards = [{"id": "pending", "time": T0 + 5}, {"id": "nobody", "time": T0 + 630}]
    names = ("impressions", "examples", "duplicates", "pending", "orphan_rewards", "reward_sum")
    for options, expected in [
        ((), [3, 1, 1, 1, 1, 0]),
        (("--until", T0 + 631), [3, 2, 1, 0, 1, 1]),
        (("--until", T0 + 631, "--delay", "1h"), [3, 0, 1, 2, 1, 0]),
    ]:
        counts = replay(impressions, rewards, *options).json()
        assert [counts[name] for name in names] == expected


def test_invalid_records_are_reported_with_their_lines(replay):
    impressions = [shown(3, 3), "", "{oops", shown(1, 1), shown(2, 2), shown(4, 9e9)]
    rewards = [{"id": 1, "time": T0 + 3}, {"id": 2, "time": T0 + 3, "reward": "yes please"}]
    outcome = replay(impressions, rewards, "--until", T0 + 999)
    assert (outcome.json()["examples"], outcome.json()["rejected"]) == (2, 4)
    for place in (
        "shown.jsonl line 3: it is not a JSON",
        "shown.jsonl line 5: its only rewards were rejected",
        "shown.jsonl line 6: time is 2311",
        'clicks.jsonl line 2: reward is "yes please"',
    ):
        assert place in outcome.err


@pytest.mark.parametrize(
    ("rewards", "cause"),
    [
        ([{"id": f"x{n}", "time": T0 + n} for n in range(300)], "none of the 300 rewards"),
        ([{"id": n} for n in range(300)], "mostly invalid"),
    ],
)
def test_rewards_that_cannot_be_the_right_ones_leave_no_policy(replay, tmp_path, rewards, cause):
    outcome = replay([shown(n, n) for n in range(1000)], rewards)
    assert outcome.status == 2
    assert cause in outcome.err.splitlines()[-1]
    assert not (tmp_path / "p.policy").exists()


def test_no_rewards_at_all_is_said(replay):
    outcome = replay([shown(1, 0), shown(2, 999)], [])
    assert outcome.json()["examples"] == 1
    assert "no reward" in outcome.err


def test_a_missing_file_is_one_line(tmp_path):
    outcome = run_cli(
        "replay", *flags(impressions="no.jsonl", rewards="no.jsonl", out=tmp_path / "p")
    )
    assert (outcome.status, outcome.err) == (2, "error: no.jsonl does not exist\n")


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("naming", [("--reward", "paid"), ("--fields", "reward=paid")])
def test_a_reward_under_another_name_is_found_in_any_format(tmp_path, suffix, naming):
    (tmp_path / "shown.csv").write_text(f"id,time,action\n1,{T0},boots\n2,{T0 + 999},coat\n")
    (tmp_path / "paid.csv").write_text(f"id,time,paid\n1,{T0},9.5\n")
    (tmp_path / "paid.jsonl").write_text(json.dumps({"id": 1, "time": T0, "paid": 9.5}))
    files = flags(impressions=tmp_path / "shown.csv", rewards=tmp_path / f"paid.{suffix}")
    outcome = run_cli("replay", *files, *naming, "--out", tmp_path / "p", "--json")
    assert outcome.json()["reward_sum"] == 9.5


def test_an_invalid_event_does_not_move_the_clock(replay):
    rewards = [{"id": 1, "time": T0}, {"id": 2, "time": T0 + 86_400, "reward": "oops"}]
    assert replay([shown(n, n) for n in range(100)], rewards).json()["pending"] == 100


def test_one_file_for_both_kinds_is_refused(tmp_path):
    (path := tmp_path / "events.jsonl").write_text(json.dumps(shown(1, 0)))
    outcome = run_cli("replay", *flags(impressions=path, rewards=path, out=tmp_path / "p"))
    assert (outcome.status, "both kinds" in outcome.err) == (2, True)
