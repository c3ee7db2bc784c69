import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad_vec
from scipy.special import log_ndtr, ndtr, ndtri
from scipy.stats import norm

from stream_bandit.compiled import kernel
from stream_bandit.model.vectors import LANES, splat, total
from stream_bandit.policy.thompson import (
    _KEPT_WEIGHTS,
    _NORMALS,
    REACH,
    _below_and_hazard,
    room_for_integral,
    win_chances,
)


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
def room_for(normals):
    return room_for_integral(normals)


def crowd_of(count, apart=1.5, scatter=1.0):
    random = np.random.default_rng(count)
    return scatter * random.normal(size=count), apart ** random.uniform(-1, 0, count)


def is_reused(means, deviations, last):
    """Whether the nodes stayed. The chances must be those of a new integral either way."""
    before = last[:_KEPT_WEIGHTS].copy()
    found = win_chances(means, deviations, last)
    assert_allclose(found, win_chances(means, deviations), rtol=0, atol=1e-6)
    assert found.sum() == pytest.approx(1, abs=1e-12)
    return np.array_equal(before, last[:_KEPT_WEIGHTS]) and before[_NORMALS] > 0


@pytest.mark.parametrize(
    ("count", "apart", "scatter", "least_reused"),
    [(40, 1.5, 0.3, 9), (40, 1, 0, 9), (20, 2, 4, 0), (20, 1e4, 0.01, 0), (5, 3, 1, 0)],
)
def test_an_integral_serves_again_as_the_winners_leave(count, apart, scatter, least_reused):
    (means, deviations), last, reused = crowd_of(count, apart, scatter), room_for(count), 0
    for _ in range(min(count - 1, 15)):
        reused += is_reused(means, deviations, last)
        gone = (means + deviations).argmax()
        means, deviations = np.delete(means, gone), np.delete(deviations, gone)
    assert reused >= least_reused


def test_an_integral_serves_only_its_own_normals_and_those_without_a_chance():
    means, deviations = crowd_of(12, scatter=0.3)
    for others, reused in [
        ((means, deviations), True),
        ((np.append(-9, means), np.append(1, deviations)), True),
        ((np.append(means, means[-1]), np.append(deviations, deviations[-1])), False),
        ((np.append(means, 1), np.append(deviations, 0)), False),
        ((np.append(means, -30), np.append(deviations, 20)), False),
        ((means + 1e-3, deviations), False),
        ((means, deviations * 1.001), False),
        ((means - 100, deviations), False),
    ]:
        win_chances(means, deviations, last := room_for(13))
        assert is_reused(*others, last) == reused


def test_a_normal_that_has_left_an_integral_may_come_back():
    (means, deviations), last = crowd_of(30, scatter=0.3), room_for(30)
    win_chances(means, deviations, last)
    assert is_reused(means[1:], deviations[1:], last)
    is_reused(means, deviations, last)


def test_a_certain_score_keeps_its_share_along_a_row():
    means, deviations, last = np.array([1.0, 0, -3]), np.array([0, 1, 0.8]), room_for(3)
    for count in (3, 3, 2):
        is_reused(means[:count], deviations[:count], last)


def test_a_product_that_has_underflowed_is_not_divided():
    means, deviations, last = np.zeros(62), np.append([80.0, 90.0], np.ones(60)), room_for(62)
    win_chances(means, deviations, last)
    assert last[_KEPT_WEIGHTS] == 0
    assert not is_reused(means[:2], deviations[:2], last)


def test_an_integral_with_too_many_nodes_leaves_none_of_the_last():
    (means, deviations), last = crowd_of(12), room_for(12)
    win_chances(means, deviations, last)
    win_chances(np.zeros(12), 3.0 ** np.arange(12), last)
    assert not is_reused(means, deviations, last)


def test_an_integral_too_large_for_its_room_is_not_kept():
    (means, deviations), room = crowd_of(12), np.zeros(2 * len(room_for(12)))
    for normals, reused in (11, False), (12, True):
        last = room[: len(room_for(normals))]
        win_chances(means, deviations, last)
        assert is_reused(means, deviations, last) == reused
        assert not room[len(last) :].any()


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
