"""Each boundary of the ledger, to the microsecond. The window is 10s and the grace 2s."""

import math

import numpy as np
import pytest

from stream_bandit.events.batches import ANY_TIME, FOREVER, microseconds
from stream_bandit.join import ledger as ledger_module
from stream_bandit.join.ledger import Ledger
from stream_bandit.join.matching import HELD_ROW, SEEN_ROW, Outcome, State, unmatched_stamps
from stream_bandit.join.table import Table
from stream_bandit.settings.join import AttributionSettings, JoinSettings
from tests.support.rows import TICK, impression, reward


def holding(*rewards, now=0, remembered=100, kind=JoinSettings, first=50, **settings):
    """Serials begin at `first`, so that they are not mistaken for places."""
    ledger = Ledger(kind(window=10, grace=2, **settings), remembered)
    ledger.seen, ledger.held = Table(SEEN_ROW, first), Table(HELD_ROW, first)
    for rows in rewards:
        ledger.hold(rows, 0, now)
    return ledger


def close(ledger, *impressions):
    return ledger.close(np.concatenate(impressions)).outcomes.tolist()


def settle(ledger, closed=math.inf, arrived_by=0):
    return [refusal.verdict for refusal in ledger.settle(microseconds(closed), arrived_by)[0]]


def states(ledger):
    return ledger.held.between(ledger.held.first, ledger.held.end)["state"].tolist()


@pytest.mark.parametrize(
    ("shown", "clicked", "counts"),
    [
        ((100, 0), (100, 10 + TICK), False),
        ((100, 3), (100, 0), False),
        ((100, 0), (112, 5), True),
        ((100, 0), (112 + TICK, 5), False),
        ((100, 50), (110, None), True),
        ((100, None), (110, 500), True),
    ],
)
def test_own_times_decide_if_both_have_one_and_stamps_end_the_wait(shown, clicked, counts):
    outcomes = close(holding(reward(1, *clicked)), impression(1, *shown))
    assert outcomes == [Outcome.REWARDED if counts else Outcome.UNREWARDED]


@pytest.mark.parametrize(("combine", "value"), [("first", 3), ("last", 4)])
def test_own_times_put_rewards_in_order(combine, value):
    ledger = holding(reward(1, 1, 1, value=4), reward(1, 2, 0, value=3), combine=combine)
    assert ledger.close(impression(1, 0, 0)).values.tolist() == [value]


def test_an_unplaced_rejected_reward_spoils_its_impression_at_any_time():
    rejected = reward(1, 9000, value=math.nan)
    rejected["time"] = ANY_TIME
    ledger = holding(rejected)
    assert (close(ledger, impression(1, 0)), ledger.counts.rewards) == ([Outcome.SPOILED], 0)


@pytest.mark.parametrize(
    ("times", "known"),
    [((102,), False), ((102 + TICK,), True), ((500, 0), False), ((102, 500), False)],
)
def test_an_impression_that_may_have_lost_a_reward_is_no_zero(times, known):
    ledger = holding()
    ledger.lose_rewards_until(microseconds(100))
    ledger.lose_rewards_until(microseconds(5))
    outcomes = close(ledger, impression(1, *times))
    assert outcomes == [Outcome.UNREWARDED if known else Outcome.FORGOTTEN]


@pytest.mark.parametrize("first", [0, 50])
def test_an_id_that_came_back_is_a_duplicate_of_any_of_its_impressions(first):
    ledger = holding(first=first)
    close(ledger, impression(1, 100), impression(1, 200))
    assert (close(ledger, impression(1, 105)), len(ledger.seen)) == ([Outcome.DUPLICATE], 2)


@pytest.mark.parametrize(("closed", "verdicts"), [(17, []), (17 + TICK, ["late"])])
def test_a_reward_stays_open_while_an_impression_could_claim_it(closed, verdicts):
    ledger = holding(reward(1, 15))
    close(ledger, impression(1, 0))
    assert (settle(ledger, closed), ledger.open_rewards) == (verdicts, 1 - len(verdicts))
    assert (settle(ledger), ledger.open_rewards) == (["late"][len(verdicts) :], 0)


@pytest.mark.parametrize(
    ("watermark", "arrived_by", "verdicts"),
    [(62 + TICK, 7, ["orphan"]), (62, 7, []), (70, 6, [])],
)
def test_an_orphan_waits_for_later_impressions_and_for_the_clock(watermark, arrived_by, verdicts):
    ledger = holding(reward(1, 50), now=7)
    assert settle(ledger, 1000, arrived_by) == []
    close(ledger, impression(2, watermark))
    assert (settle(ledger, 1000, arrived_by), ledger.open_rewards) == (verdicts, 1 - len(verdicts))


def test_when_the_input_ends_without_an_impression_its_rewards_are_orphans():
    (refusal,), _ = holding(reward(1, 50)).settle(FOREVER, 0)
    assert refusal.reason == "no impression near its time has its id"


@pytest.mark.parametrize(
    ("shown", "clicked", "arrived", "needed"),
    [
        ([(100,)], (115,), 0, 15),
        ([(40,), (100,)], (115,), 0, 15),
        ([(100,), (140,)], (115,), 0, 15),
        ([(100, 100)], (130, 98), 0, 28),
        ([(100,)], (110,), 149, 48),
        ([(100,)], (105,), 105, 10.001),
    ],
)
def test_a_late_reward_names_the_least_window_for_it(shown, clicked, arrived, needed):
    ledger, delays = holding(), []
    ledger.note_delays = delays.extend
    close(ledger, *(impression(1, *times) for times in shown))
    ledger.hold(np.concatenate([reward(1, *clicked), reward(2, 0)]), 0, arrived)
    assert settle(ledger, arrived_by=arrived) == ["late", "orphan"]
    assert ledger.counts.window_needed == needed
    assert delays == [pytest.approx(needed, abs=0.001)]


@pytest.mark.parametrize(("value", "state"), [(1, State.DUPLICATE), (2, State.LATE)])
@pytest.mark.parametrize("first", [0, 50])
def test_a_late_copy_of_a_credited_reward_is_a_duplicate(value, state, first):
    ledger = holding(reward(1, 5), first=first)
    close(ledger, impression(1, 0))
    ledger.hold(reward(1, 15, value=value), 0, 0)
    settle(ledger)
    assert (states(ledger), ledger.open_rewards) == ([State.CREDITED, state], 0)


@pytest.mark.parametrize(("between", "state"), [(62, State.DUPLICATE), (63, State.LATE)])
def test_the_search_for_a_credited_copy_is_bounded(between, state):
    ledger = holding(reward(1, 5))
    close(ledger, impression(1, 0))
    ledger.hold(np.concatenate([reward(1, 15, value=2)] * between + [reward(1, 15)]), 0, 0)
    settle(ledger)
    assert states(ledger)[-1] == state


def test_a_flood_of_orphans_is_settled_in_turns_and_none_is_forgotten_first(monkeypatch):
    monkeypatch.setattr(ledger_module, "SETTLED_AT_ONCE", 2)
    ledger = holding(reward(9, 999), *(reward(n, 0) for n in range(5)))
    close(ledger, impression(8, 100))
    turns = [ledger.settle(microseconds(100), 0) for _ in range(3)]
    assert [(len(found), more) for found, more in turns] == [(2, True), (2, True), (1, False)]
    assert settle(ledger) == ["orphan"]


@pytest.mark.parametrize(("watermark", "closed"), [(100, 200), (200, 100)])
def test_only_what_is_two_waits_old_and_beyond_the_memory_is_forgotten(watermark, closed):
    ledger = holding(remembered=1)
    for first in (0, 1000):
        stamps = [first + 60, first + 76 - TICK, first + 76, first + 77]
        ledger.hold(np.concatenate([reward(9, stamp) for stamp in stamps]), 0, 1)
        close(ledger, impression(1, first + 50))
        close(ledger, impression(2, first + watermark))
        assert settle(ledger, first + closed) == ["orphan"] * (4 if first else 2)
        assert (len(ledger.held), len(ledger.seen)) == (2, 1)
        assert ledger.marks.forgotten == microseconds(first + 76 - TICK)


def test_the_newest_are_remembered_however_old():
    ledger = holding(*(reward(n, n) for n in range(5)), remembered=3)
    close(ledger, impression(9, 1000))
    settle(ledger)
    assert (len(ledger.held), ledger.marks.forgotten) == (3, microseconds(1))


def test_delays_are_those_of_freshly_credited_rewards_within_the_window():
    ledger, delays = holding(reward(5, 100)), []
    settle(ledger)
    ledger.note_delays = delays.extend
    rewards = [reward(1, 101, 7), reward(2, 103, 50), reward(3, 99), reward(3, 99)]
    ledger.hold(np.concatenate([*rewards, reward(4, 104, 0), reward(6, 105)]), 0, 0)
    shown = {1: 0, 2: None, 3: None, 4: 1, 5: None, 6: 9}
    close(ledger, *(impression(key, 100, time) for key, time in shown.items()))
    assert delays == [7, 3, 0, 0, 5]


def test_a_withdrawn_impression_takes_its_rewards_and_can_be_sent_again():
    ledger = holding()
    ledger.hold(np.concatenate([reward(1, 1), reward(2, 1), reward(2, 1)]), 3, 0)
    both = np.concatenate([impression(1, 0), impression(2, 0)])
    matches = ledger.close(both)
    ledger.changed = []
    refusals, counts = ledger.withdraw(matches, np.array([1])), ledger.counts
    assert [refusal.source.partition for refusal in refusals] == [3, 3]
    assert (counts.rewards, counts.matched_rewards, counts.duplicate_rewards) == (1, 1, 0)
    assert (counts.rejected, sorted(*ledger.changed)) == (2, [51, 52])
    assert close(ledger, both) == [Outcome.DUPLICATE, Outcome.SPOILED]


def test_an_attributed_reward_goes_on_under_its_owners_id():
    ledger = holding(kind=AttributionSettings)
    ledger.hold(np.concatenate([reward(7, 1, value=4), reward(7, 2), reward(8, 2)]), 0, 0)
    ledger.changed = []
    ledger.pass_on(np.array([50]), impression(1, 0), np.array([51]))
    assert states(ledger) == [State.PASSED_ON, State.DUPLICATE, State.OPEN, State.OPEN]
    assert set(np.concatenate(ledger.changed)) == {50, 51}
    assert ledger.close(impression(1, 0)).values.tolist() == [4]
    assert settle(ledger, 5) == []
    counts = ledger.counts
    assert (counts.duplicate_rewards, counts.organic_rewards, ledger.open_rewards) == (1, 1, 0)


def test_only_rewards_of_no_impression_are_evidence_of_a_mismatch():
    stamps = {1: [105, 120, 120 + TICK], 2: [100 - TICK, 100, 130]}
    ledger = holding(*(reward(key, stamp) for key in stamps for stamp in stamps[key]))
    close(ledger, impression(1, 100))
    rewards, between = ledger.held.between(50, 56), map(microseconds, (100, 130))
    found = unmatched_stamps(rewards, ledger.seen.view, ledger.window, *between)
    assert found.tolist() == [microseconds(120 + TICK), microseconds(100)]


def test_a_retry_that_was_counted_as_organic_becomes_a_duplicate():
    ledger = holding(reward(7, 1), kind=AttributionSettings)
    settle(ledger)
    ledger.pass_on(np.empty(0, int), impression(1, 0)[:0], np.array([50]))
    assert (ledger.counts.organic_rewards, ledger.counts.duplicate_rewards) == (0, 1)


def test_copies_of_a_reward_are_duplicates_as_soon_as_their_impression_closes():
    ledger = holding(reward(1, 1), reward(1, 2), first=5000)
    close(ledger, impression(1, 0))
    assert (ledger.counts.duplicate_rewards, ledger.open_rewards) == (1, 0)


def test_a_replays_endless_clock_leaves_its_rewards_unarrived():
    ledger = holding(reward(1, 0), now=math.inf)
    assert (settle(ledger, arrived_by=2**32 - 2), ledger.open_rewards) == ([], 1)


def test_more_impressions_close_at_once_than_the_table_had_room_for():
    ledger, rows = holding(), impression(0, 0).repeat(1100)
    rows["key"] = np.arange(1100)
    close(ledger, rows)
    assert close(ledger, rows[-1:]) == [Outcome.DUPLICATE]


def test_a_rejected_record_with_several_possible_ids_is_one_piece_of_evidence():
    rows = np.concatenate([reward(1, stamp, value=math.nan) for stamp in (1, 1, 1, 1, 2)])
    rows["offset"] = 7, 7, 7, 8, 8
    ledger = holding(rows)
    rewards = ledger.held.between(50, 55)
    found = unmatched_stamps(rewards, ledger.seen.view, ledger.window, 0, FOREVER)
    assert found.tolist() == [microseconds(stamp) for stamp in (1, 1, 2)]
