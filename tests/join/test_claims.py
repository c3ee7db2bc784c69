"""Which impression of a link gets a reward. The window is 10s and the grace 2s."""

import math
import random

import pytest

from stream_bandit.events.batches import ANY_TIME
from stream_bandit.settings.join import AttributionSettings
from tests.support.joins import CLICKS, MORE_SHOWN, SHOWN, Join
from tests.support.rows import TICK, batch, impression, reward


def order(stamp, time=None, value=1.0, identity=0):
    rows = reward(0, stamp, time, value)
    rows["identity"] = identity
    return rows


def joined(impressions, orders, credit="last", times=(999,), join=None):
    """The reward of each impression that is learned, when they close at these times."""
    join, rewards = join or Join(kind=AttributionSettings, credit=credit), []
    join.add(SHOWN, batch(0, *impressions), 0, 0)
    join.add(CLICKS, batch(0, *orders), 0, 0)
    join.probe(9999)
    for now in times:
        join.close(now, lambda examples: rewards.extend(examples.rewards) or {})
    return rewards


@pytest.mark.parametrize("credit", ["last", "first"])
@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_times_and_stamps_gives_the_plain_attribution(credit, seed):
    """Whole seconds, so that many events fall on an edge."""
    rng = random.Random(seed)
    stamps = sorted(rng.sample(range(100, 160), 8))
    shown = [(stamp, rng.choice([None, stamp - 100])) for stamp in stamps]
    paid = [(stamp, rng.choice([None, max(stamp - 100, 0)])) for stamp in range(96, 174)]
    expected = [0] * len(shown)
    for value, (stamp, time) in enumerate(paid, 1):
        gaps = [time - own if None not in (time, own) else stamp - at for at, own in shown]
        before = [place for place, gap in enumerate(gaps) if 0 <= gap <= 10]
        after = [place for place, gap in enumerate(gaps) if -2 <= gap < 0]
        for owner in ((before[::-1] if credit == "last" else before) + after)[:1]:
            expected[owner] += value
    impressions = [impression(key, *times) for key, times in enumerate(shown, 1)]
    orders = [order(*times, value) for value, times in enumerate(paid, 1)]
    closings = range(110, 180, 7) if seed % 2 else [999]
    assert joined(impressions, orders, credit, closings) == expected


@pytest.mark.parametrize(("again", "rewards"), [(112, [0, 1]), (112 + TICK, [0, 0, 1])])
@pytest.mark.parametrize("times", [[999], [112, 999]])
def test_a_copy_of_an_impression_takes_no_credit_from_another(again, rewards, times):
    shown = [impression(1, 100), impression(2, 111), impression(1, again)]
    assert joined(shown, [order(113)], times=times) == rewards


@pytest.mark.parametrize(
    ("first", "second", "rewards"),
    [
        (order(101, identity=7), order(113, identity=7), [1, 0]),
        (order(101, identity=7), order(113 + TICK, identity=7), [1, 1]),
        (order(101, identity=7), order(113, identity=8), [1, 1]),
        (order(101, 0), order(113, 0), [1, 0]),
        (order(101), order(113), [1, 1]),
        (order(101, value=math.nan, identity=7), order(113, identity=7), [1]),
    ],
)
@pytest.mark.parametrize("times", [[999], [112, 999]])
def test_a_retry_after_the_next_impression_counts_once(first, second, rewards, times):
    shown = [impression(1, 100), impression(2, 112)]
    assert joined(shown, [second, first], times=times) == rewards


def test_a_retry_is_known_by_an_order_a_whole_wait_before_the_grace():
    shown = [impression(1, 86), impression(2, 100)]
    orders = [order(86, identity=7), order(98, identity=7)]
    assert joined(shown, orders, times=[98, 999]) == [1, 0]


@pytest.mark.parametrize(("time", "rewards"), [(0, [1]), (3, [0])])
def test_an_order_stamped_long_before_is_found_by_its_own_time(time, rewards):
    assert joined([impression(1, 100, time)], [order(20, 0)]) == rewards


@pytest.mark.parametrize("times", [[999], [112, 999]])
def test_a_rejected_order_without_a_time_spoils_every_impression_of_its_link(times):
    rejected = order(5000, value=math.nan)
    rejected["time"] = ANY_TIME
    shown = [impression(1, 100), impression(2, 200, 200)]
    join = Join(kind=AttributionSettings)
    assert joined(shown, [rejected, rejected], times=times, join=join) == []
    assert len(join.ledger.held) == 2 + len(shown)


@pytest.mark.parametrize(("stamp", "rewards"), [(112, [1]), (112 + TICK, [0])])
def test_an_impression_waits_for_an_order_to_the_end_of_the_grace(stamp, rewards):
    assert joined([impression(1, 100, 100)], [order(stamp, 105)]) == rewards


def test_a_nearer_impression_that_did_not_wait_leaves_the_order_to_another():
    shown = [impression(1, 50, 104), impression(2, 100, 100)]
    assert joined(shown, [order(105, 105)]) == [0, 1]


def test_a_time_of_zero_is_a_time():
    assert joined([impression(1, 95, 3), impression(2, 104, 0)], [order(105, 5)]) == [1, 0]
    assert joined([impression(1, 95, 2), impression(2, 100, 1)], [order(101, 0)]) == [0, 1]


def test_an_order_is_passed_on_once_and_the_work_counts_what_was_looked_at():
    join = Join(kind=AttributionSettings, credit="first")
    shown = [impression(1, 100), impression(2, 103), impression(3, 104, 104)]
    assert joined(shown, [order(105)], times=[112, 999], join=join) == [1, 0, 0]
    assert (len(join.ledger.held), join._scout.work) == (2, 3)


def test_of_two_copies_with_one_stamp_the_lower_partitions_stands():
    join, elsewhere = Join([SHOWN, MORE_SHOWN, CLICKS], AttributionSettings), impression(1, 100)
    elsewhere["link"] = 5
    join.add(MORE_SHOWN, batch(0, elsewhere), 0, 0)
    assert joined([impression(1, 100)], [order(105)], join=join) == [1]
