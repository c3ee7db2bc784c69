"""Each path of the update on a few examples, before a rebuild could hide a wrong one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit import Bandit, InputError
from stream_bandit.features.context import MAX_MAGNITUDE
from stream_bandit.features.joined import Details
from stream_bandit.model import batches, blocks
from stream_bandit.model.layout import (
    CHECK_AT_WEAR,
    STALE,
    SUPPORT,
    WEAR,
    packed_positions,
)
from stream_bandit.model.learning import LearningState
from stream_bandit.model.weighting import propensity_weights
from stream_bandit.settings.bandit import BanditSettings
from tests.support.bandits import direct_solve, made_log


@pytest.mark.parametrize(("features", "density"), [(3, 1), (24, 0.5), (24, 0.1), (104, 0.96)])
def test_rank_one_updates_alone_give_the_direct_solve(features, density):
    x, _, rewards = made_log(rows=7, features=features, density=density)
    x[0], weights = 1, np.linspace(0.5, 2, 7)
    x[-1, 0], x[-1, -1] = 0, 1
    x /= np.sqrt(features)
    bandit = Bandit(ridge=2, noise=1)
    for row in range(7):
        bandit.learn(x[row], "a", rewards[row], weight=weights[row])
        if row == 0:
            bandit.estimate(x[0])
            before = bandit.summary()
    expected = direct_solve(x, rewards, x[1], 2, weights)
    assert_allclose(bandit.estimate(x[1])["a"], expected, atol=1e-10)
    after = bandit.summary()
    assert (after.rebuilds, after.rank_one_updates) == (
        before.rebuilds,
        before.rank_one_updates + 6,
    )
    assert bandit.totals() == {"a": (7, pytest.approx(rewards.sum()))}
    with bandit.locked_state() as state:
        state.model.invalidate()
    assert_allclose(bandit.estimate(x[1])["a"], expected, atol=1e-10)


def test_wear_grows_with_the_updates_size_until_an_unread_action_is_left_stale():
    bandit = Bandit(ridge=1, noise=1)
    bandit.learn([], "a", 1)
    bandit.estimate([])
    with bandit.locked_state() as state:
        ledger = state.model.arrays.ledger
    ledger[0, WEAR] = 0
    bandit.learn([], "a", 1, weight=3)
    assert ledger[0, WEAR] == pytest.approx(1 + 3 / 2)
    ledger[0, WEAR], updates = CHECK_AT_WEAR, bandit.summary().rank_one_updates
    bandit.learn([], "a", 1)
    ledger[0, WEAR] = 2 * CHECK_AT_WEAR
    bandit.learn([], "a", 1)
    assert (ledger[0, WEAR], bandit.summary().rank_one_updates) == (STALE, updates + 1)


def test_older_sums_fade_once_for_each_step_in_time():
    bandit, times = Bandit(ridge=1, noise=1, half_life=32), np.array([32, 64, 64, 96])
    x, _, rewards = made_log(rows=4, features=2)
    for row in range(4):
        bandit.learn(x[row], "a", rewards[row], time=int(times[row]))
    expected = direct_solve(x, rewards, x[0], 1, 0.5 ** ((96 - times) / 32))
    assert_allclose(bandit.estimate(x[0])["a"], expected)


@pytest.mark.parametrize(
    ("examples", "value", "reward"),
    [(2, 2 * MAX_MAGNITUDE, 1), (2, 1, 2 * MAX_MAGNITUDE), (100, 1e7, 1), (100, 1, 1e7)],
)
def test_a_single_example_that_is_too_large_or_wild_is_refused(examples, value, reward):
    bandit = Bandit(ridge=1, noise=1)
    bandit.learn_many([[1.0]] * examples, ["a"] * examples, [1] * examples)
    bandit.choose([1.0])  # from now on an array goes to the kernel unchecked
    with pytest.raises(InputError):
        bandit.learn(np.array([value]), "a", float(reward))
    assert bandit.summary().examples == examples


def test_a_known_feature_gets_its_prior_when_it_is_first_set():
    x, rewards, bandit = np.array([[1.0, 0], [1, 2], [3, 1]]), np.arange(3), Bandit(ridge=1)
    for row in range(3):
        bandit.learn(x[row], "a", row)
        expected = direct_solve(x[: row + 1], rewards[: row + 1], x[1], 1)
        assert_allclose(bandit.estimate(x[1])["a"], expected, atol=1e-10)


def test_single_examples_refit_the_prior_at_each_power_of_two():
    bandit, fitted = Bandit(), []
    for row in range(8):
        bandit.learn([1.0], "a", row)
        with bandit.locked_state() as state:
            fitted.append(state.model.fitted_at)
    assert fitted == [1, 2, 2, 4, 4, 4, 4, 8]


def test_a_larger_propensity_weight_rescales_only_its_own_actions_past():
    bandit = Bandit(ridge=1, weighting="ncis", actions="a,b")
    for action, propensity in [("a", 0.25), ("b", 0.5), ("a", 0.125), ("b", 1.0)]:
        bandit.learn({}, action, 1, propensity=propensity)
        found = bandit.estimate({})
    assert found == dict.fromkeys("ab", pytest.approx((1.5 / 2.5, 2.5**-0.5)))
    with bandit.locked_state() as state:
        assert state.normaliser.largest.tolist() == [4, 1]


@pytest.mark.parametrize(
    ("weighting", "propensities", "weight"),
    [("ncis", np.array([0.1]), 2.5), ("ncis", None, 1), ("none", np.array([0.1]), 1)],
)
def test_a_weight_needs_a_propensity_and_the_setting(weighting, propensities, weight):
    settings = BanditSettings(actions="a,b,c,d", weighting=weighting)
    assert propensity_weights(Details(propensities), 1, settings).tolist() == [weight]


@pytest.mark.parametrize(("features", "weighted"), [(3, False), (3, True), (20, True), (99, False)])
def test_blocks_add_up_to_the_plain_sums(features, weighted, monkeypatch):
    monkeypatch.setattr(batches, "_LARGE_BATCH", 8)
    for name, value in {"_SHORTEST_BLOCK": 2, "_BLOCK_VALUES": 0}.items():
        monkeypatch.setattr(blocks, name, value)
    actions = np.array([0, 1, 2, 0, 1, 0, 0, 1, 0, 1, 0, 0, 1] if features == 3 else [0] * 26)
    x, _, rewards = made_log(rows=len(actions), features=features)
    bandit = Bandit(ridge=1, noise=1, half_life=32, actions=range(actions.max() + 1))
    weights = np.linspace(0.5, 2, len(x)) if weighted else np.ones(len(x))
    mappings = [dict(zip(map(str, range(features)), row, strict=True)) for row in x.tolist()]
    for time, given in ((32, x), (64, mappings)):
        bandit.learn_many(given, actions, rewards, weights=weights, times=[time] * len(x))
    z = np.column_stack([rewards, np.ones(len(x)), x])
    with bandit.locked_state() as state:
        sums, stats = state.model.arrays.sums, state.model.arrays.stats
    assert_allclose(stats[SUPPORT, : features + 2], 2 * len(x))
    assert bandit.summary().examples == 2 * len(x)
    for action, totals in bandit.totals().items():
        own = actions == action
        found = sums[action][packed_positions(np.arange(features + 2))]
        assert_allclose(found, 1.5 * (z[own].T * weights[own]) @ z[own], atol=1e-10)
        assert totals == (2 * own.sum(), pytest.approx(2 * rewards[own].sum()))


@pytest.mark.parametrize("density", [0.1, 1])
def test_a_large_batch_leaves_no_old_inverse_whatever_an_actions_share(density, monkeypatch):
    """With 18 features, up to 5 rows of an action go by rank-one updates."""
    monkeypatch.setattr(batches, "_LARGE_BATCH", 15)
    x, _, rewards = made_log(rows=30, features=18, density=density)
    x[0], actions = 1, np.tile(np.repeat([0, 1, 2], [4, 5, 6]), 2)
    bandit = Bandit(ridge=100, noise=1)
    for rows in (slice(0, 15), slice(15, 30)):
        bandit.learn_many(x[rows], actions[rows], rewards[rows])
        found = bandit.estimate(x[0])
    assert bandit.summary().rank_one_updates == 2 * (4 + 5)
    for action in range(3):
        own = actions == action
        assert_allclose(found[action], direct_solve(x[own], rewards[own], x[0], 100))


def test_an_ordinary_example_is_learned_without_making_a_batch(monkeypatch):
    bandit = Bandit(ridge=1, noise=1)
    bandit.learn({"x": 1, "unset": 0}, "a", 1)
    monkeypatch.delattr(LearningState, "learn")
    bandit.learn({"x": MAX_MAGNITUDE, "unset": 0}, "a", MAX_MAGNITUDE)
    assert bandit.summary().examples == 2


def test_small_batches_keep_the_inverse_current():
    x, _, rewards = made_log(rows=40, features=2)
    bandit = Bandit(ridge=1, noise=1)
    bandit.learn_many(x, ["a"] * 40, rewards)
    with bandit.locked_state() as state:
        assert state.model.arrays.ledger[0, WEAR] < CHECK_AT_WEAR
    assert bandit.summary().rank_one_updates == 40
