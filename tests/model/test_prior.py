"""What the actions learn from each other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit import Bandit
from stream_bandit.model.likelihood import Likelihood
from stream_bandit.model.scatters import packed_from


def fitted(contexts, actions, rewards, /, **settings):
    bandit = Bandit(**settings)
    bandit.learn_many(contexts, actions, rewards)
    bandit.refit()
    return bandit


def slopes_of(bandit, action, features):
    at_zero = bandit.estimate(np.zeros(features))[action][0]
    return np.array([bandit.estimate(row)[action][0] for row in np.eye(features)]) - at_zero


def test_the_likelihood_is_that_of_the_full_normal_model():
    rng, count = np.random.default_rng(0), 90
    x, actions = rng.normal(1, 2, (count, 3)), rng.integers(4, size=count)
    directions, shared, centre, scales = (
        rng.normal(size=(4, 3)),
        rng.normal(size=3),
        x.mean(0),
        x.std(0),
    )
    scaled = (x - centre) / scales
    along = (scaled * directions[actions]).sum(axis=1)
    rewards = scaled @ shared + 5 * along + rng.normal(size=4)[actions] + rng.normal(size=count)
    z = np.c_[rewards, np.ones(count), x]
    sample = np.array([packed_from(z[actions == a].T @ z[actions == a]) for a in range(4)])
    fit = Likelihood(sample, centre, scales, directions, intercept=True).fit(shared, 4)

    same = actions[:, None] == actions
    kernel = same * (scaled @ scaled.T / fit.slope_penalty + 1 / fit.level_penalty)
    whiten = np.linalg.inv(np.linalg.cholesky(np.eye(count) + kernel))
    design, target = whiten @ np.c_[np.ones(count), along], whiten @ (rewards - scaled @ shared)
    _, (residual,), *_ = np.linalg.lstsq(design[:, :1], target)
    assert fit.residual == pytest.approx(residual, rel=1e-9)
    (level,), *_ = np.linalg.lstsq(design[:, :1], target - fit.pull * design[:, 1])
    assert fit.level == pytest.approx(level)
    scatters = [np.cov(scaled[actions == a].T, ddof=0) * sum(actions == a) for a in range(4)]
    spread = np.linalg.eigvalsh(scatters)
    unknown = np.average(fit.slope_penalty / (spread + fit.slope_penalty), weights=spread)
    assert fit.pull == pytest.approx(2 * unknown * np.linalg.lstsq(design, target)[0][1], rel=0.1)


@pytest.mark.parametrize("common", [True, False])
def test_a_new_action_gets_the_slopes_that_the_others_have_in_common(common):
    rng = np.random.default_rng(1)
    x, actions = rng.normal(size=(20_000, 4)), rng.integers(100, size=20_000)
    shared = np.array([1.0, -0.5, 0, 0]) * common
    own = rng.normal(0, 0.1, (100, 4))
    rewards = (x * (shared + own[actions])).sum(axis=1) + rng.normal(size=20_000)
    bandit = fitted(x, actions, rewards, actions=["new"])
    assert_allclose(slopes_of(bandit, "new", 4), shared, atol=0.04)


@pytest.mark.parametrize("informed", [True, False])
def test_slopes_lean_toward_the_loggers_choices_only_if_it_knew_something(informed):
    rng, count = np.random.default_rng(2), 30_000
    truth, x = rng.normal(0, 0.04, (200, 6)), rng.normal(size=(count, 6))
    belief = truth if informed else rng.normal(0, 0.04, (200, 6))
    actions = np.argmax(8 * x @ belief.T + rng.gumbel(size=(count, 200)), axis=1)
    bandit = fitted(x, actions, (x * truth[actions]).sum(axis=1) + rng.normal(size=count))
    found = np.array([slopes_of(bandit, action, 6) for action in range(0, 200, 4)])
    agreement = np.corrcoef(found.ravel(), belief[::4].ravel())[0, 1]
    # From its own 150 examples, an action's slopes would agree with the truth by 0.44.
    assert agreement > 0.8 if informed else abs(agreement) < 0.2


def test_neither_the_unit_nor_the_origin_of_a_feature_or_reward_changes_a_forecast():
    rng = np.random.default_rng(3)
    celsius, actions = rng.normal(15, 5, (5_000, 2)), rng.integers(20, size=5_000)
    rewards = (celsius * rng.normal(0, 0.05, (20, 2))[actions]).sum(axis=1) + rng.normal(size=5_000)
    other = celsius * [1.8, 1e-6] + [459.67, 1e-3]
    plain = fitted(celsius, actions, rewards).bounds(celsius[0])
    moved = fitted(other, actions, 100 * rewards - 7).bounds(other[0])
    assert_allclose(
        [(np.array(moved[a]) + 7) / 100 for a in plain], list(plain.values()), atol=1e-3
    )


def test_a_category_that_has_always_been_set_gives_no_wild_bound_when_it_is_not():
    rng = np.random.default_rng(4)
    contexts, rewards = [{"device": "ios"}] * 50_000, rng.random(50_000) < 0.1
    bandit = fitted(contexts, rng.integers(5, size=50_000), rewards, alpha=1)
    bounds = bandit.bounds({"device": "web"})
    assert all(0 < low < high < 0.2 for low, _, high in bounds.values())


def test_a_few_degenerate_examples_give_finite_bounds():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        bandit = Bandit(half_life=[None, 1][seed % 2], intercept=seed % 5 > 0)
        for step in range(rng.integers(1, 10)):
            context = {"x": rng.choice([0, 1, 1e9, 1e-9]), "c": "ab"[step % 2]} if seed % 3 else {}
            reward, weight = rng.choice([0, 1, 1e6]), rng.choice([0, 1, 1e-6, 1e3])
            time = step * rng.choice([0, 1, 2000])
            bandit.learn(context, rng.integers(4), reward, weight=weight, time=time)
            assert np.isfinite(list(bandit.bounds(context).values())).all()
