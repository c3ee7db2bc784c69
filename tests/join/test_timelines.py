"""The rules of the join, each as a timeline. The window is 10m and the grace 30s."""

import json

import pytest

from stream_bandit_connectors.memory import MemoryStreams

T0 = 1_772_355_600


def shown(name="e1", at=0, **fields):
    return {"id": name, "time": T0 + at, "action": "boots", "context": {}, **fields}


def clicked(name="e1", at=0, **fields):
    return {"id": name, "time": T0 + at, **fields}


def played(*events, **settings):
    """A later impression moves the watermark, which idleness alone never does."""
    streams = MemoryStreams(**settings)
    streams.send(*events, shown("much later", 86_400))
    streams.advance("1d")
    return streams


def nonzero(streams, *names):
    return {name: streams.counts[name] for name in names if streams.counts[name]}


def test_a_users_test_takes_ten_lines():
    streams = MemoryStreams(window="1m", actions=["boots", "coat"])
    for n in range(100):
        streams.send({"id": n, "action": ["boots", "coat"][n % 2], "context": {"cold": True}})
        streams.send({"id": n, "reward": n % 2})
    assert streams.policy.summary().examples == 0
    streams.advance("90s")
    assert streams.policy.probabilities({"cold": True})["coat"] > 0.99


@pytest.mark.parametrize(
    ("at", "verdict"),
    [
        (-30.001, "orphan_rewards"),
        (-30, "matched_rewards"),
        (600, "matched_rewards"),
        (600.001, "late_rewards"),
        (1200, "late_rewards"),
        (1200.001, "orphan_rewards"),
    ],
)
def test_a_reward_counts_from_the_grace_before_to_the_window_end(at, verdict):
    streams = played(shown(), clicked(at=at))
    assert nonzero(streams, "matched_rewards", "late_rewards", "orphan_rewards") == {verdict: 1}
    assert streams.policy.summary().reward_sum == (verdict == "matched_rewards")
    assert len(streams.dead_letters) == (verdict != "matched_rewards")


def test_a_reward_at_the_window_end_counts_without_any_grace():
    streams = MemoryStreams(grace=0)
    streams.send({"id": 1, "action": "boots", "context": {}})
    streams.advance("10m")
    streams.send({"id": "1"})
    assert streams.policy.summary().reward_sum == 1


@pytest.mark.parametrize(("delay", "age"), [(0, 630), ("1h", 3600), ("inf", 630)])
def test_clicked_and_unclicked_impressions_are_learned_at_the_same_age(delay, age):
    streams = MemoryStreams(delay=delay)
    streams.send(shown("hit"), clicked("hit"), shown("miss"))
    streams.advance(age - 0.01)
    assert nonzero(streams, "examples", "pending") == {"pending": 2}
    streams.advance(0.01)
    assert nonzero(streams, "examples", "pending") == {"examples": 2}


def test_the_effective_delay_sets_the_optimism():
    def optimism(**settings):
        return MemoryStreams(**settings).policy.optimism

    assert optimism() == optimism(delay="630s") > optimism(delay="1d") > optimism(delay="inf") == -1
    assert optimism(window="7d") == optimism(window="7d", horizon="700d") > 0


@pytest.mark.parametrize(("combine", "total"), [("max", 5), ("sum", 10), ("first", 2), ("last", 3)])
def test_rewards_combine_in_order_of_time_and_copies_count_once(combine, total):
    first, retry = clicked(at=1, reward=2), clicked(at=4, reward=5, reward_id="7")
    rewards = clicked(at=3, reward=3), first, first, clicked(at=2, reward=5, reward_id=7), retry
    streams = played(shown(), *rewards, combine=combine)
    assert streams.policy.summary().reward_sum == total
    assert streams.counts["duplicate_rewards"] == 2


def test_an_impression_without_a_reward_gets_the_default():
    streams = played(shown(), shown("e2"), clicked("e2", reward=-5), default_reward=-1)
    assert streams.policy.summary().reward_sum == -1 - 5 - 1


@pytest.mark.parametrize(("at", "duplicates"), [(0, 1), (630, 1), (630.001, 0)])
def test_an_id_repeated_within_window_and_grace_counts_once(at, duplicates):
    assert played(shown(7), shown("7", at), shown("007")).counts["duplicates"] == duplicates


def test_a_lagging_producers_reward_is_late_with_the_window_that_would_have_caught_it():
    streams = MemoryStreams()
    streams.send(shown())
    streams.advance("1h")
    streams.send(clicked(at=5))
    (letter,) = streams.dead_letters
    assert (letter.verdict, streams.counts["window_needed"]) == ("late", 3600 - 30 + 1)
    assert "3571s would have caught it" in letter.reason


def test_idleness_expires_no_reward():
    streams = MemoryStreams()
    streams.send(shown("earlier", -60), clicked(at=5))
    streams.advance("30d")
    streams.send(shown())
    assert streams.policy.summary().reward_sum == 1


def test_a_second_backfill_of_the_same_days_is_joined_rightly():
    streams = played(*(shown(n, 60 * n) for n in range(100)))
    streams.send(*(clicked(f"b{n}", 60 * n + 5) for n in range(100)))
    streams.advance("1s")
    streams.send(*(shown(f"b{n}", 60 * n) for n in range(100)))
    assert (streams.counts["examples"], streams.policy.summary().reward_sum) == (201, 100)


@pytest.mark.parametrize(
    "reward",
    [
        clicked(reward="yes please"),
        clicked(reward=None),
        clicked(reward=float("nan")),
        {"id": "e1", "time": "yesterday"},
        b'{"id": "e1", "reward": 1',
    ],
)
def test_an_impression_whose_only_reward_was_rejected_is_no_zero(reward):
    streams = played(shown(), reward)
    assert nonzero(streams, "examples", "rejected") == {"examples": 1, "rejected": 2}
    assert streams.dead_letters[-1].reason == "its only rewards were rejected"


def test_a_rejected_reward_beside_a_valid_one_spoils_nothing():
    streams = played(shown(), clicked(reward="yes"), clicked(at=1, reward=3))
    assert (streams.counts["rejected"], streams.policy.summary().reward_sum) == (1, 3)


def test_an_impression_that_comes_after_its_reward_was_given_up_still_gets_it():
    streams = played(clicked())
    assert streams.counts["orphan_rewards"] == 1
    streams.send(shown())
    assert (streams.counts["orphan_rewards"], streams.policy.summary().reward_sum) == (0, 1)


def test_a_backfill_behind_live_traffic_keeps_its_clicks():
    streams = MemoryStreams()
    for second in range(0, 3000, 20):
        streams.send(shown(f"live-{second}", second), clicked(f"live-{second}", second, reward=0))
        if second == 1000:
            streams.send(*(clicked(n, -3600) for n in range(50)))
            streams.send(*(shown(n, -3600) for n in range(100)))
        streams.advance(0)
    assert (streams.policy.summary().reward_sum, streams.dead_letters) == (50, [])


def test_rewards_whose_impressions_are_not_yet_due_hold_nothing_back():
    streams = MemoryStreams()
    streams.send(
        shown("unclicked"), *(e for n in range(300) for e in (shown(n, 300), clicked(n, 300)))
    )
    streams.advance("6m")
    assert nonzero(streams, "examples", "pending") == {"examples": 1, "pending": 300}


def test_rewards_from_before_the_first_impression_hold_nothing_back():
    assert played(*(clicked(n, -9000) for n in range(300)), shown()).counts["examples"] == 2


def test_a_retried_reward_without_a_time_is_summed_once():
    streams = MemoryStreams(combine="sum")
    streams.send({"id": 1, "action": "boots", "context": {}})
    for reward in (5, 5, 2):
        streams.advance("1s")
        streams.send({"id": 1, "reward": reward})
    streams.advance("1h")
    assert streams.policy.summary().reward_sum == 7


def test_in_a_shared_topic_a_reward_may_repeat_the_impressions_fields():
    streams = played(shown(), shown(at=5, reward=3), rewards_topic="test.impressions")
    assert streams.policy.summary().reward_sum == 3


def test_raw_json_is_stamped_with_its_time_too():
    assert played(json.dumps(shown()), json.dumps(clicked())).policy.summary().reward_sum == 1


def test_a_float_id_in_a_reward_makes_no_zero():
    assert played(shown(7), clicked(7.0)).counts["rejected"] == 2


def test_a_wild_reward_is_refused_with_its_impression_and_both_can_be_sent_again():
    usual = [event for n in range(2000) for event in (shown(n), clicked(n, reward=n % 3))]
    streams = played(*usual, shown(at=9), clicked(at=9, reward=1e12))
    assert [letter.kind for letter in streams.dead_letters] == ["impression", "reward"]
    before = streams.policy.summary().reward_sum
    streams.send(clicked(at=9, reward=2), shown(at=9))
    assert (before, streams.policy.summary().reward_sum) == (1999, 2001)


def test_nothing_is_learned_while_hundreds_of_rewards_match_nothing():
    streams = played(*(e for n in range(300) for e in (shown(n, n), clicked(f"other-{n}", n))))
    assert streams.policy.summary().examples == 0


@pytest.mark.parametrize(("step", "fewest"), [(50, 700), (3000, 1000)], ids=["live", "backlog"])
def test_impressions_are_no_zeros_while_rewards_have_stopped_matching(step, fewest):
    """Live, the first 200 rewards and the grace are the evidence."""
    streams = MemoryStreams()
    for n in range(3000):
        streams.send(shown(n, n), clicked(f"renamed-{n}" if 1000 <= n < 2000 else n, n))
        if n % step == 0:
            streams.advance(0)
    streams.advance("1h")
    counts, summary = streams.counts, streams.policy.summary()
    assert summary.reward_sum == 2000
    assert fewest <= counts["rejected"] == 3000 - counts["examples"]


def test_where_nearly_all_rewards_are_orphans_the_zeros_still_count():
    others = (clicked(f"other-{n}", n / 10) for n in range(30_000))
    ours = [*(shown(n, n) for n in range(3000)), *(clicked(n, n) for n in range(0, 3000, 30))]
    assert played(*others, *ours).counts["examples"] == 3001


def test_under_steady_traffic_the_rank_one_update_is_the_usual_path():
    streams = MemoryStreams()
    for second in range(0, 3000, 5):
        for n in range(second * 2, second * 2 + 10):
            streams.send(shown(n, second, action=n % 7, context={"x": n % 11, "c": "ab"[n % 2]}))
            streams.send(clicked(n, second, reward=n % 3))
        streams.advance(0)
    counts = streams.counts
    assert counts["rank_one_updates"] > 0.8 * counts["examples"] > 3000
    assert counts["rebuilds"] < 0.1 * counts["rank_one_updates"]
