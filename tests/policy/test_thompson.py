import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad_vec
from scipy.special import log_ndtr, ndtr, ndtri
from scipy.stats import norm

from stream_bandit.compiled import kernel
from stream_bandit.model.vectors import LANES, splat, total
from stream_bandit.policy.thompson import REACH, _below_and_hazard, win_chances


def by_quantiles(means, deviations, points=20_000):
    """Average, over each normal's own quantiles, the chance that all others lie below."""
    z = ndtri((np.arange(points) + 0.5) / points)
    chances = []
    for i in range(len(means)):
        below = ndtr(((means[i] + deviations[i] * z)[:, None] - means) / deviations)
        chances.append(np.delete(below, i, axis=1).prod(axis=1).mean())
    return chances


@pytest.mark.parametrize("seed", range(20))
def test_chances_are_true_for_widths_far_apart(seed):
    random = np.random.default_rng(seed)
    deviations = 10 ** random.uniform(-seed % 5, 4, size=2 + seed % 7) / 1e4
    deviations[0] = deviations[1] / 1000
    means = random.normal(size=len(deviations)) * deviations
    assert_allclose(win_chances(means, deviations), by_quantiles(means, deviations), atol=1e-4)


@pytest.mark.parametrize(("count", "apart"), [(2, 1), (9, 30), (40, 1), (40, 4), (150, 1.2)])
@pytest.mark.parametrize("scatter", [0, 1.5])
def test_chances_are_those_of_an_adaptive_integral(count, apart, scatter):
    random = np.random.default_rng(count)
    deviations = apart ** random.uniform(-1, 0, count)
    means = scatter * random.normal(size=count)

    def densities(t):
        below = log_ndtr(z := (t - means) / deviations)
        return np.exp(below.sum() - below - z * z / 2) / deviations / np.sqrt(2 * np.pi)

    expected = quad_vec(densities, -12, 12, epsabs=1e-8, points=means[:9])[0]
    assert_allclose(win_chances(means, deviations), expected, rtol=0, atol=1e-6)


def test_one_among_a_thousand_equals():
    means, deviations = np.append(3.0, np.zeros(1000)), np.ones(1001)
    z = ndtri((np.arange(50_000) + 0.5) / 50_000)
    assert win_chances(means, deviations)[0] == pytest.approx(
        (ndtr(3 + z) ** 1000).mean(), abs=1e-4
    )


@pytest.mark.parametrize("crowd", [255, 256, 600, 2000])
def test_errors_do_not_add_up_over_thousands(crowd):
    """One that is well known leads many equal newcomers, so only their tails compete with it."""
    z, weights = np.polynomial.hermite_e.hermegauss(40)
    for lead in np.arange(2.5, 5.5, 0.05):
        means, deviations = np.append(lead, np.zeros(crowd)), np.append(0.01, np.ones(crowd))
        expected = np.average(ndtr(lead + 0.01 * z) ** crowd, weights=weights)
        assert win_chances(means, deviations)[0] == pytest.approx(expected, abs=1e-4)


def test_a_crowds_tails_are_followed_in_short_steps():
    means, deviations = np.append(3.44, np.zeros(300)), np.append(1e-4, np.ones(300))
    assert win_chances(means, deviations)[0] == pytest.approx(ndtr(3.44) ** 300, abs=1e-5)


def test_certain_scores_tie_and_compete():
    chances = win_chances(np.array([1.0, 1.0, 0.5, 0.0]), np.array([0.0, 0.0, 0.0, 1.0]))
    assert_allclose(chances, [ndtr(1) / 2, ndtr(1) / 2, 0, ndtr(-1)], atol=1e-6)


def test_a_certain_score_meets_a_wide_one_or_only_certain_ones():
    assert_allclose(win_chances(np.array([1.0, 0]), np.array([0, 2.0]))[0], ndtr(0.5), atol=1e-6)
    assert win_chances(np.array([1.0, 1.0, 0.5]), np.zeros(3)).tolist() == [0.5, 0.5, 0]


def test_skipping_the_empty_start_loses_nothing():
    means, deviations = np.linspace(-1, 0, 18), np.append(0.2, np.ones(17))
    expected = by_quantiles(means, deviations, 2000)
    assert_allclose(win_chances(means, deviations), expected, atol=3e-4)


@kernel
def below_and_hazard(z):
    below, hazard = _below_and_hazard(splat(z))
    return total(below) / LANES, total(hazard) / LANES


def test_the_polynomial_gives_the_normals_distribution_and_its_density():
    z = np.linspace(-REACH, REACH, 221)[:-1]
    below, hazard = np.transpose([below_and_hazard(each) for each in z])
    assert_allclose(below, ndtr(z), rtol=0, atol=3e-8)
    assert_allclose(below * hazard, norm.pdf(z), rtol=0, atol=3e-7)
    assert_allclose(below, ndtr(z), rtol=3e-4)


def test_nothing_changes_beyond_the_reach():
    assert [below_and_hazard(z) for z in (REACH, np.inf)] == [(1, 0)] * 2
    assert below_and_hazard(-np.inf) == pytest.approx(below_and_hazard(-REACH))
