"""Updates that a wide inverse holds back, as each of its readers sees them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit import Bandit
from stream_bandit.model.held import OF_INVERSE, make_held, release
from stream_bandit.model.layout import STALE, WEAR
from stream_bandit.settings.bandit import BanditSettings
from tests.support.bandits import direct_solve, made_log

FEATURES = 100


def held_updates(bandit):
    return bandit._state.model.held[1][2][-1]


def taught(density, updates, **settings):
    """A bandit whose action "a" has had so many updates since it was checked, and its log."""
    x, _, rewards = made_log(rows=16 + updates, features=FEATURES, density=density)
    x /= 10
    x[0] = 0.1
    bandit = Bandit(ridge=2, noise=1, actions=["b", "a"], **settings)
    for row in range(len(x)):
        bandit.learn(x[row], "a", rewards[row])
        if row == 15:  # the last refit for a while, which releases all
            bandit._state.model.invalidate()
            bandit.choose(x[0])
    return bandit, x, rewards


@pytest.mark.parametrize("size", [96, 97, 99, 100, 111, 113])
def test_released_terms_are_added_to_the_matrices_that_are_worn_enough(size):
    random, lower = np.random.default_rng(size), np.tril_indices(size)
    held = rows, weights, counts = make_held(3, size, OF_INVERSE)
    rows[:, :, :size], counts[:] = random.normal(size=(3, OF_INVERSE, size)), (1, 5, 8, 14)
    weights[:], ledger = random.normal(size=weights.shape), np.zeros((3, WEAR + 1))
    ledger[:, WEAR] = 2, 1, STALE
    expected = random.normal(size=(3, len(lower[0]) + 20))
    found = expected.copy()
    for action in (0, 2):
        own, scales = rows[action, : counts[action], :size], weights[action, : counts[action]]
        expected[action, :-20] += ((own.T * scales) @ own)[lower]
    release(found, held, size, np.arange(3, dtype=np.int32), ledger, 2.0)
    assert_allclose(found, expected, atol=1e-13)
    assert counts.tolist() == [0, 5, 0, 5]


@pytest.mark.parametrize("strategy", ["ucb", "lcb"])
@pytest.mark.parametrize("density", [0.05, 0.3, 1])
def test_a_choice_counts_the_held_updates(density, strategy):
    bandit, x, rewards = taught(density, OF_INVERSE + 3, strategy=strategy, alpha=1)
    sign, short = 1 if strategy == "ucb" else -1, np.where(np.arange(FEATURES) < 5, x[0], 0)
    for context in x[-1], x[0], short:
        mean, width = direct_solve(x, rewards, context, 2)
        assert bandit.choose(context, ["a"]).score == pytest.approx(mean + sign * width, abs=1e-12)
    assert held_updates(bandit) == 3
    assert_allclose(bandit.estimate(x[-1])["a"], direct_solve(x, rewards, x[-1], 2), atol=1e-12)
    assert held_updates(bandit) == 0


@pytest.mark.parametrize("density", [0.05, 1])
def test_thompson_counts_the_updates_held_before_it_and_holds_no_more(density):
    (lazy, x, _), (eager, _, _) = taught(density, 3), taught(density, 3)
    eager.totals()
    for bandit in lazy, eager:
        bandit.reconfigure(BanditSettings(ridge=2, noise=1, strategy="thompson"))
    for context in x[-3:]:
        assert lazy.probabilities(context) == pytest.approx(eager.probabilities(context), abs=1e-12)
    assert (held_updates(lazy), held_updates(eager)) == (3, 0)
    lazy.learn(x[0], "a", 1.0)
    assert held_updates(lazy) == 0


@pytest.mark.parametrize("change", ["action", "feature", "batch", "check", "rebuild"])
def test_held_updates_count_once_through_any_change(change):
    bandit, x, rewards = taught(1, 3, strategy="ucb", alpha=1)
    assert held_updates(bandit) == 3
    bandit.choose(x[0])
    if change == "action":
        bandit.choose(x[0], ["c"])
    elif change == "feature":
        bandit.learn({"new": 1.0}, "b", 0.0)
    elif change == "batch":
        bandit.learn_many(x[:2], ["a", "a"], rewards[:2])
        x, rewards = np.vstack([x, x[:2]]), np.append(rewards, rewards[:2])
    else:
        bandit._state.model._arrays.ledger[1, WEAR] = STALE if change == "rebuild" else 40
    for _ in range(2):
        expected = sum(direct_solve(x, rewards, x[1], 2))
        assert bandit.choose(x[1], ["a"]).score == pytest.approx(expected, abs=1e-12)
        bandit.learn(x[1], "a", 1.0)
        x, rewards = np.vstack([x, x[1]]), np.append(rewards, 1.0)


def test_only_terms_that_are_mostly_set_are_held():
    bandit, dense, sparse = Bandit(ridge=1, noise=1), np.full(FEATURES, 0.1), np.eye(FEATURES)[0]
    bandit.learn_many([dense] + [sparse] * 3, ["b"] + ["a"] * 3, [1.0] * 4)
    bandit.estimate(sparse)
    counts = []
    for context in sparse, dense, sparse:
        bandit.learn(context, "a", 1.0)
        counts.append([held[2][-1] for held in bandit._state.model.held])
    # The sums take their rows in order. The dense one fills the inverse, and so its next update.
    assert counts == [[0, 0], [1, 1], [0, 2]]


def test_a_copy_goes_on_as_its_original_to_the_last_bit():
    bandit, x, _ = taught(1, 3)
    twin = bandit.copy()
    for context in x:
        assert twin.choose(context) == bandit.choose(context)
        for each in bandit, twin:
            each.learn(context, "a", 1.0)
