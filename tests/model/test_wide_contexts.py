"""The shortcuts for models with many features give the answers of a direct solve."""

import numpy as np
import pytest

from stream_bandit import Bandit
from stream_bandit.model.layout import FEW, TIGHT_CEILING, packed_positions


@pytest.mark.parametrize("share", [1.0, 0.6, 0.1])
def test_long_contexts_in_any_order_are_learned_and_read_exactly(share):
    random, bandit = np.random.default_rng(0), Bandit(ridge=2.0, noise=1.0, intercept=False)
    x = random.normal(size=(301, 220)) * (random.random((301, 220)) < share)
    rewards = random.normal(size=300)
    contexts = [{str(at): row[at] for at in random.permutation(np.flatnonzero(row))} for row in x]
    for context, reward in zip(contexts, rewards, strict=False):
        bandit.learn(context, "a", reward)
    solved = np.linalg.solve(x[:-1].T @ x[:-1] + 2 * np.eye(220), x[-1])
    expected = solved @ x[:-1].T @ rewards, (solved @ x[-1]) ** 0.5
    assert tuple(bandit.estimate(contexts[-1])["a"]) == pytest.approx(expected)


def test_the_tight_ceiling_bounds_every_context_of_few_entries():
    random, bandit = np.random.default_rng(0), Bandit(ridge=1.0, noise=1.0)
    # Rows that sum to zero leave all pairs alike, for which the bound is all but reached.
    x = random.normal(size=(20_000, 40))
    bandit.learn_many(x - x.mean(axis=1, keepdims=True), ["a"] * len(x), x[:, 0])
    bandit.choose(x[0])
    with bandit.locked_state() as state:
        arrays = state.model.arrays
    ratios = []
    for _ in range(50):
        columns = random.choice(np.arange(2, 42), FEW, replace=False)
        scale = arrays.table[TIGHT_CEILING, columns, 0] ** -0.5
        scaled = arrays.inverse[0][packed_positions(columns)] * np.outer(scale, scale)
        ratios.append(np.linalg.eigvalsh(scaled)[-1])
    assert 0.99 < max(ratios) <= 1


@pytest.mark.parametrize("entries", [3, FEW - 1, FEW, 40])
def test_a_sparse_choice_has_the_highest_bound(entries):
    random, bandit = np.random.default_rng(0), Bandit(floor=0, strategy="ucb", alpha=2, noise=1)
    x = random.random((3_000, 60)) < 0.1
    bandit.learn_many(x, random.integers(30, size=len(x)), random.normal(size=len(x)))
    for _ in range(50):
        context = dict.fromkeys(map(str, random.choice(60, entries, replace=False)), 1.0)
        bounds = [mean + 2 * width for mean, width in bandit.estimate(context).values()]
        assert bandit.choose(context).score == pytest.approx(max(bounds))
