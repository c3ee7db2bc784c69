"""The quick forms of what actions share, each beside its plain definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE, REWARD, UNKNOWN
from stream_bandit.model import kinship, shelves


@pytest.mark.parametrize("find_costs", [kinship._costs_by_action, kinship._costs_by_feature])
@pytest.mark.parametrize(("actions", "features"), [(1, 1), (5, 9), (30, 4)])
def test_a_shares_cost_is_that_of_its_likelihood(find_costs, actions, features):
    rng = np.random.default_rng(actions)
    design, shifts = rng.normal(size=(actions, 2 + features)), rng.normal(size=(actions, 3))
    design[:, REWARD], design[:, CONSTANT] = 0, 1
    settled, metric = rng.uniform(size=actions), np.cov(rng.normal(size=(3, 9)))
    settled[-1], settled[0] = 1e-6, 1
    shifts *= np.sqrt(settled)[:, None]
    own, seen, expected = design[:, FIRST_FEATURE:], shifts / settled[:, None], []
    for share in kinship._SHARES:
        covariance = np.diag(1 / settled - share) + 1 + share / 2.5 * own @ own.T
        squares = np.trace(np.linalg.solve(covariance, seen @ metric @ seen.T))
        expected.append(squares + np.linalg.slogdet(covariance)[1])
    costs = find_costs(design, shifts, settled, 2.5, metric)
    assert_allclose(costs - costs[0], expected - expected[0], atol=1e-8)


def test_a_shelf_is_contrasted_with_those_that_the_action_was_on():
    rng = np.random.default_rng(0)
    firsts, (likelihoods, effects, variances) = rng.random((3, 6)), rng.random((3, 4))
    firsts[0] = 0
    rows = np.repeat(np.arange(3, dtype=np.int32), 3)
    columns = np.tile(np.array([FIRST_FEATURE + 1, UNKNOWN, shelves._NO_SHELF], np.int32), 3)
    mixes = firsts[rows, FIRST_FEATURE:] * likelihoods
    mixes /= np.maximum(mixes.sum(axis=1, keepdims=True), 1e-200)
    gaps = (columns[:, None] == FIRST_FEATURE + np.arange(4)) - mixes
    errors, shelved = gaps**2 @ variances + 7 * (columns == UNKNOWN), columns != shelves._NO_SHELF
    found = shelves._contrast(firsts, rows, columns, likelihoods, effects, variances, 7.0)
    assert_allclose(found, [mixes @ effects, shelved * (gaps @ effects), shelved * errors])
