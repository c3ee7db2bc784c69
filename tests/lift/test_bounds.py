"""The lift and its bounds, on simulated units. benchmarks/lift.py has more worlds."""

import numpy as np
import pytest

from benchmarks.lift import WORLDS, World, daily_lifts, outcomes
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.joined import Details, Joined
from stream_bandit.ids import Coded, IdColumn
from stream_bandit.telemetry.arms import add_arms
from stream_bandit.telemetry.lift import lift_of


def rows(arm, units, reward, share=0.5, time=0.0):
    size = len(units := np.array(units, np.uint64))
    codes = np.zeros(size, np.int32)
    details = Details(units=units, arms=Coded([arm], codes), shares=np.full(size, share))
    contexts, rewards = ContextBatch.build([{}] * size)[0], np.resize(np.array(reward, float), size)
    return Joined(contexts, IdColumn(["a"], codes), rewards, np.full(size, time), details)


def summed(*parts):
    tests = {}
    for part in parts:
        add_arms(tests, part)
    return tests


@pytest.mark.parametrize(
    "world",
    [
        World(units=1_000, daily=500, tail=1.1),
        World(units=1_000, daily=500, rate=0.005, shares=(0.05, 0.95), growth=3),
    ],
    ids=["heavy users", "rare rewards on a ramp"],
)
def test_equal_arms_checked_daily_are_seldom_told_apart(world):
    claimed, _, unbalanced = outcomes(world, range(500))
    assert claimed <= 0.07
    assert unbalanced <= 0.01


def test_a_real_lift_is_found_and_lies_within_the_bounds():
    lasts = [daily_lifts(World(lift=0.5), seed)[-1] for seed in range(20)]
    assert {each.verdict for each in lasts} == {"better"}
    assert all(each.relative.low < 0.5 < each.relative.high for each in lasts)


def test_a_ramp_in_a_rising_market_is_no_lift():
    world = WORLDS["ramp from 5% to 95% while the rate triples"]
    found = np.mean([daily_lifts(world, seed)[-1].relative.value for seed in range(30)])
    assert abs(found) < 0.05  # the plain means of the arms differ by over half


def test_the_same_units_coming_back_prove_no_more():
    def width(visits):
        units = np.repeat(np.arange(1, 201), visits)
        arms = rows("bandit", units, units % 2), rows("baseline", units + 1_000, units % 3 == 0)
        found = lift_of(summed(*arms)).difference
        return found.high - found.low

    assert width(500) > 0.9 * width(20)


def test_a_few_units_give_no_bounds_whatever_they_earn():
    lift = lift_of(summed(rows("bandit", [1, 2] * 500, 1), rows("baseline", [3, 4] * 500, 0)))
    assert (lift.verdict, lift.difference.value, lift.difference.low) == ("cannot tell", 1, None)


def test_negative_rewards_give_a_difference_and_no_ratio():
    arms = rows("bandit", range(1, 999), [-1, -2, -3]), rows("baseline", range(999, 1997), [-1, 0])
    lift = lift_of(summed(*arms))
    assert (lift.verdict, lift.relative) == ("worse", None)
    assert lift.difference.low < -1.5 < lift.difference.high


def test_an_arm_that_loses_impressions_is_noticed():
    arms = rows("bandit", range(1, 5_000), [0, 1]), rows("baseline", range(5_000, 8_000), [0, 1])
    assert not lift_of(summed(*arms)).balanced


def test_only_the_latest_tests_are_kept_and_other_labels_are_passed_over():
    parts = [rows(f"bandit:{test}", [1], 1, time=test) for test in range(1, 9)]
    strays = rows("left", [1], 1), rows("bandit:9", [0], 1), rows("bandit:9", [1], 1, share=1)
    assert list(summed(*parts, *strays)) == [6, 7, 8]
