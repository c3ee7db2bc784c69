"""The quick forms of what actions share, each beside its plain definition."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.context import flatten
from stream_bandit.features.vocabulary import CONSTANT, DROPPED, FIRST_FEATURE, REWARD, UNKNOWN
from stream_bandit.model import kinship, shelves
from stream_bandit.model.blend import blend, read_features
from stream_bandit.model.layout import ANCHOR, CENTRE, PRIOR_VARIANCE
from stream_bandit.model.tally import Tally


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


@pytest.mark.parametrize("anchor", [0, 40])
def test_the_metrics_of_level_and_slopes_are_the_projected_moments(anchor):
    rng, size = np.random.default_rng(0), 7
    rows, stats, meter = rng.normal(size=(30, size)), rng.random((20, size + 2)), np.zeros(20)
    rows[:, CONSTANT], stats[PRIOR_VARIANCE, REWARD], meter[ANCHOR] = 1, 0, anchor
    variance, centre = stats[[PRIOR_VARIANCE, CENTRE], :size]
    u, inverse = variance * centre, np.cov(rng.normal(size=(size, 20)))
    prior = np.diag(variance) - np.outer(u, u) * anchor / (1 + anchor * u @ centre)
    to_level = np.outer(centre, np.arange(size) == CONSTANT)
    found = zip(*kinship._metrics(rows.T @ rows, centre.copy(), stats, meter), strict=True)
    for projection, (metric, packed, total, freedom) in zip(
        (to_level, np.eye(size) - to_level), found, strict=True
    ):
        assert_allclose(metric, projection @ rows.T @ rows @ projection.T / 30, atol=1e-12)
        assert packed @ inverse[np.tri(size, dtype=bool)] == pytest.approx(np.vdot(metric, inverse))
        weighed = metric @ prior
        assert_allclose(
            [total, freedom], [np.trace(weighed), total**2 / np.trace(weighed @ weighed)]
        )


def test_a_blend_is_the_posterior_of_the_same_evidence_under_another_prior():
    rng, prior, noise = np.random.default_rng(0), 2.0, 0.5
    evidence, seen, old = rng.random(4) * [0, 1, 50, 1], *rng.normal(size=(2, 4))
    shelved, featured = rng.random((3, 4)), rng.random((4, 4))
    featured[1, 2], featured[:, 3] = 1e-9, np.nan

    def posterior(mean, variance):
        precision = 1 / variance + evidence
        return (mean / variance + evidence * seen) / precision, 1 / precision

    effect, spread, now, usual = np.nan_to_num(featured)
    spread[2:] = 0.01 * prior, prior
    expected, left = posterior(old + shelved[0] + effect + usual, spread)
    means, variances = posterior(old, prior)
    blend(means, widths := np.sqrt(variances), old, prior, shelved, featured, noise)
    assert_allclose(means, expected + shelved[1] + now - usual)
    assert_allclose(widths**2, left + shelved[2] / noise**2)


def test_features_are_read_in_any_order_and_may_share_a_column():
    rng = np.random.default_rng(0)
    (effects, within), spread, firsts = rng.random((2, 5)), rng.random((5, 5)), rng.random((2, 6))
    firsts[0], firsts[1, 3] = 0, 0
    columns = np.array([4, 2, DROPPED, 4, UNKNOWN, 5, 3, 3, 3], np.int32)
    values, rows = np.arange(1.0, 10), np.array([0, 1, 0], np.int32)
    entries = np.zeros(3, int), np.array([9, 0, 0]), columns, values
    found = read_features(effects, spread, 7.0, within, firsts, rows, *entries)
    given, usual = np.array([0, 1, 2, 24, 5]), firsts[1, :5] / firsts[1, CONSTANT]
    own = usual * (np.arange(5) != REWARD)
    assert_allclose(found[:, 0], [given @ effects, given @ spread @ given + 14, given @ within, 0])
    assert_allclose(found[:, 1], [own @ effects, own @ spread @ own, own @ within, usual @ within])
    assert np.isnan(found[:, 2]).all()


def test_single_examples_follow_a_tally_that_grows_or_is_copied():
    def add(tally, slot, features):
        batch = ContextBatch.build([features])[0]
        tally.add(np.array([slot], np.int32), batch, np.array([0.5]), np.array([2.0]))

    single, batched = Tally(None), Tally(None)
    for slot, features in enumerate([{"b": 2, "a": "x"}, {"c": 3, "a": "x", "b": 0}]):
        for tally in (single, batched, batched, batched):
            add(tally, slot, features)
        single.add_one(slot, single.known(slot, *flatten(features)), 0.5, 2.0)
        former, single = single, copy.deepcopy(single)
        single.add_one(slot, single.known(slot, *flatten(features)), 0.5, 2.0)
        assert former.firsts[-1, CONSTANT] == 4
        assert (single.firsts == batched.firsts).all()
        assert (single.pooled == batched.pooled).all()
