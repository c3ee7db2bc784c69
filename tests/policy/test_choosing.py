import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import ndtr

from stream_bandit import Bandit
from stream_bandit.policy.dial import TRIAL_SHARE
from stream_bandit.policy.thompson import win_chances
from tests.support.bandits import made_log

STRATEGIES = ["auto", "ucb", "thompson", "greedy", "lcb"]


def trained(seed=0, rows=60, **keywords):
    bandit = Bandit(actions=range(12), seed=seed, **keywords)
    bandit.learn_many(*made_log(rows=rows, actions=10, seed=seed))
    return bandit


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_equal_scores_share_evenly_whatever_the_order(strategy):
    bandit = Bandit(actions="a,b,c", strategy=strategy, floor=0)
    assert list(bandit.probabilities({"x": 1}).values()) == pytest.approx([1 / 3] * 3)
    x, _, rewards = made_log(rows=50)
    for action, order in (("a", slice(None)), ("b", slice(None, None, -1))):
        bandit.learn_many(x[order], [action] * 50, rewards[order])
    assert bandit.probabilities(x[0], ["b", "a"]) == pytest.approx({"a": 0.5, "b": 0.5})


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    seed=st.integers(0, 999),
    strategy=st.sampled_from(STRATEGIES[1:]),
    floor=st.sampled_from([0, 0.01, 0.5, 1]),
    candidates=st.lists(st.integers(0, 14), min_size=1, unique=True),
    priced=st.booleans(),
)
def test_the_distribution_is_that_of_the_bounds(seed, strategy, floor, candidates, priced):
    bandit, random = trained(seed, strategy=strategy, floor=floor), np.random.default_rng(seed)
    context = random.normal(size=5) * (random.random(5) < 0.7)
    worth = 10 ** random.uniform(-1, 1, len(candidates)) if priced else np.ones(len(candidates))
    values = dict(zip(candidates, worth, strict=True)) if priced else None
    found = bandit.probabilities(context, candidates, values=values)
    low, mean, high = np.array(list(bandit.bounds(context, candidates).values())).T * worth
    scores = {"greedy": mean, "lcb": low}.get(strategy, high)
    best = scores == scores.max()
    chances = win_chances(mean, high - mean) if strategy == "thompson" else best / best.sum()
    assert list(found) == candidates
    assert min(found.values()) >= 0
    assert sum(found.values()) == pytest.approx(1, abs=1e-12)
    assert_allclose(list(found.values()), (1 - floor) * chances + floor / len(best), atol=1e-5)
    decision = bandit.choose(context, candidates, values=values)
    assert decision.propensity == found[decision.action]
    assert decision.score == pytest.approx(scores[candidates.index(decision.action)])


@pytest.mark.parametrize("strategy", ["ucb", "thompson"])
def test_actions_are_drawn_as_often_as_their_propensity_says(strategy):
    bandit, context = trained(strategy=strategy, floor=0.2), np.full(4, 0.3)
    chances = np.array(list(bandit.probabilities(context).values()))
    decisions = bandit.choose_many(np.tile(context, (20_000, 1)))
    assert (decisions.propensities == chances[decisions.actions]).all()
    error = np.bincount(decisions.actions) / 20_000 - chances
    assert (np.abs(error) < 4 * np.sqrt(chances / 20_000)).all()


def test_thompson_has_the_posterior_variance():
    bandit = Bandit(actions=["a", "b"], strategy="thompson", ridge=1, noise=3, floor=0)
    bandit.learn_many([{}] * 3, ["a"] * 3, [4] * 3)
    assert bandit.probabilities({})["a"] == pytest.approx(ndtr(3 / np.sqrt(9 / 4 + 9)), abs=1e-6)


def test_a_batch_chooses_as_single_calls_do():
    x, one, many = made_log()[0], trained(floor=0.5), trained(floor=0.5)
    decisions = many.choose_many(x, [3, 1, 20])
    assert [one.choose(row, [3, 1, 20]).action for row in x] == decisions.actions.tolist()


def test_the_dial_falls_from_ucb_to_lcb():
    levels = [Bandit(delay=delay).optimism for delay in (0, "1m", "1h", "1d", "1000d", "inf")]
    assert (levels[0], levels[-1]) == (1, -1)
    assert (np.diff(levels) < 0).all()
    assert Bandit(delay="1h", horizon="1d").optimism == pytest.approx(Bandit(delay="7h").optimism)
    assert Bandit(delay="inf", strategy="ucb").optimism == 1
    bandit = trained(delay="2h", alpha=2, noise=3, floor=0)
    decision = bandit.choose([1, 1], [0, 1])
    mean, width = bandit.estimate([1, 1])[decision.action]
    assert decision.score == pytest.approx(mean + bandit.optimism * 2 * 3 * width)


@pytest.mark.parametrize("explore", ["ucb", "thompson"])
def test_a_newcomer_has_a_bounded_share_while_its_feedback_is_on_the_way(explore):
    def share(delay):
        bandit = Bandit(delay=delay, explore=explore, ridge=1, noise=1, floor=0)
        bandit.learn_many([{}] * 2000, np.arange(2000) % 20, np.zeros(2000) - 3)
        chances = bandit.probabilities({}, [*range(20), "new"])
        assert sum(chances.values()) == pytest.approx(1)
        assert chances[0] == pytest.approx(chances[19])
        return chances["new"]

    assert share(0) > 0.99
    assert share("10m") == pytest.approx(0.1)
    assert 0.1 < share("4d") < 0.1 + TRIAL_SHARE


@pytest.mark.parametrize("explore", ["ucb", "thompson"])
def test_an_empty_context_is_a_plain_bandit_that_finds_the_best_arm(explore):
    rates, earned = [0.02, 0.05, 0.15, 0.04], []
    for seed in range(5):
        bandit = Bandit(actions=range(4), explore=explore, seed=seed)
        for luck in np.random.default_rng(seed).random(3000):
            action = bandit.choose({}).action
            bandit.learn({}, action, luck < rates[action])
            earned.append(rates[action])
    assert np.mean(earned) > 0.13
