"""A rebuild goes by blocks of columns, and must be right on both sides of every edge."""

import numpy as np
import pytest

from stream_bandit import Bandit
from stream_bandit.model.cholesky import inverse_root
from stream_bandit.model.products import add_root_gram
from stream_bandit.model.scatters import packed_from
from tests.support.bandits import direct_solve, made_log


@pytest.mark.parametrize("width", [1, 3, 4, 5, 7, 8, 9, 16, 17, 23, 24, 25, 32, 48, 49, 110])
def test_a_rebuild_equals_a_direct_solve(width):
    random = np.random.default_rng(width)
    x, rewards = random.normal(size=(1_100, width)) + 1, random.normal(size=1_100)
    bandit, probe = Bandit(ridge=2.0, intercept=False), random.normal(size=width)
    bandit.learn_many(x, ["a"] * len(x), rewards)
    solved = np.linalg.solve(x.T @ x + 2 * np.eye(width), probe)
    expected = solved @ x.T @ rewards, (solved @ probe) ** 0.5
    assert tuple(bandit.estimate(probe)["a"]) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("scale", [1e3, 1e6])
def test_columns_that_repeat_in_other_blocks_still_give_the_fit(scale):
    random = np.random.default_rng(0)
    x = np.tile(random.normal(size=(1_100, 20)), 3) * scale
    rewards = x[:, 0] / scale
    bandit = Bandit(ridge=1.0, intercept=False)
    bandit.learn_many(x, ["a"] * len(x), rewards)
    mean, _ = bandit.estimate(x[0])["a"]
    assert mean == pytest.approx(rewards[0], abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("ridge", "scale", "weight"), [(1, 1e8, 1), (1, 1e25, 1), (None, 1, 1e16), (None, 1, 1e50)]
)
def test_a_few_huge_examples_are_fitted_however_little_the_prior_counts(ridge, scale, weight, seed):
    random = np.random.default_rng(seed)
    x, rewards = (random.normal(size=(12, 60)) + 5) * scale, random.normal(size=12)
    bandit = Bandit(ridge=ridge)
    bandit.learn_many(x, ["a"] * 12, rewards, weights=[weight] * 12)
    means, widths = np.transpose([bandit.estimate(row)["a"] for row in x])
    assert means == pytest.approx(rewards, abs=0.02)
    assert (widths < 2).all()


@pytest.mark.parametrize(("apart", "pivot"), [(1e-14, 2 * 6e-13 + 1e-14), (1e-13, 1e-13)])
def test_a_pivot_that_rounding_could_have_made_is_not_trusted(apart, pivot):
    """The last of twenty columns all but repeats the first."""
    gram, inverse, places = np.eye(20) / 1000, np.zeros(210), np.arange(20)
    gram[0, 0], gram[19, 0], gram[19, 19] = 1, 1, 1 + apart
    root = inverse_root(packed_from(gram * 1e20), 1.0, places, np.ones(20))
    add_root_gram(inverse, places, root)
    assert inverse[-1] * 1e20 * pivot == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("width", [2, 7, 50])
def test_a_rebuild_from_few_examples_equals_a_direct_solve(width):
    x, _, rewards = made_log(rows=30, features=width)
    bandit = Bandit(ridge=2)
    bandit.learn_many(x, ["a"] * len(x), rewards)
    with bandit.locked_state() as state:
        state.model.invalidate()
    probe = np.ones(width)
    assert bandit.estimate(probe)["a"] == pytest.approx(direct_solve(x, rewards, probe, 2), 1e-9)


def test_a_rebuild_passes_over_the_columns_that_an_action_never_set():
    x, _, rewards = made_log(rows=30, features=14)
    x[1:, [3, 9]] = 0
    bandit = Bandit(ridge=2)
    bandit.learn_many(x, ["b"] + ["a"] * 29, rewards)
    with bandit.locked_state() as state:
        state.model.invalidate()
    expected = direct_solve(x[1:], rewards[1:], x[0], 2)
    assert bandit.estimate(x[0])["a"] == pytest.approx(expected, 1e-9)
