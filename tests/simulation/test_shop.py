import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import expit, softmax

from stream_bandit.simulation.shop import Shop, logging_chances
from stream_bandit.simulation.walk import draw_view, view_table

SHOP = Shop.draw(items=20, seed=0)


@pytest.mark.parametrize("items", [3, 16, 50])
def test_a_view_follows_the_softmax(items):
    shop, taste = Shop.draw(items, seed=1), np.array([1.5, -2, 0.3, 0, 1])
    table = view_table(shop.view_factors, shop.view_bias)
    scratch = np.empty(table.shape[1], np.float32), np.empty(16, np.float32)
    views = [draw_view(table, taste, *scratch, (n + 0.5) / 10_000) for n in range(10_000)]
    expected = softmax(shop.view_factors @ taste + shop.view_bias)
    assert np.bincount(views, minlength=items) / 10_000 == pytest.approx(expected, abs=2e-4)


def test_clicks_come_at_the_true_rates():
    log = SHOP.log(10_000, seed=1, epsilon=0.5)
    affinities = log.visits.tastes @ SHOP.click_factors.T + SHOP.click_bias
    rates = SHOP.click_rates(log.visits.tastes)
    np.testing.assert_allclose(rates, expit(5 * expit(2 * expit(0.3 * affinities) - 2) - 6))
    shown = rates[log.visit, log.actions]
    for part in np.array_split(np.argsort(shown), 4):
        expected = shown[part].sum()
        assert abs(log.clicks[part].sum() - expected) < 4 * np.sqrt(expected)


@pytest.mark.parametrize("logger", ["share", "viewed"])
@pytest.mark.parametrize("epsilon", [0, 0.1, 1])
def test_actions_are_drawn_with_the_logged_propensities(logger, epsilon):
    log = SHOP.log(1_000, 2, epsilon, logger)
    chances = logging_chances(log.contexts, epsilon, logger)
    np.testing.assert_allclose(log.propensities, chances[np.arange(len(log)), log.actions])
    expected = chances.sum(axis=0)
    assert (abs(np.bincount(log.actions, minlength=20) - expected) <= 4 * np.sqrt(expected)).all()
    assert log.propensities.mean() == pytest.approx((chances**2).sum(axis=1).mean(), rel=0.01)


def test_more_users_extend_the_log():
    short, long = SHOP.log(50, seed=3), SHOP.log(80, seed=3)
    assert np.array_equal(short.actions, long.actions[long.users < 50])


def test_hindsight_gives_each_row_the_last_views_of_its_user():
    log = SHOP.log(30, seed=4)
    last = {user: row for row, user in enumerate(log.visits.users)}
    final = log.visits.contexts[[last[user] for user in log.users]]
    assert (log.in_hindsight().contexts != final).nnz == 0
    assert final.nnz > log.contexts.nnz


def statistics(contexts, users, clicks, propensities):
    """Each with a tolerance of about four standard errors."""
    changes = abs(contexts[1:] - contexts[:-1]).sum(axis=1) > 1e-9
    return {
        "impressions": (len(users) / len(np.unique(users)), 0.05),
        "click rate": (clicks.mean(), 0.05),
        "propensity": (propensities.mean(), 0.04),
        "items viewed": (contexts.nnz / len(users), 0.05),
        "changes of context": (changes.mean(), 0.03),
        "top share": (contexts.mean(axis=0).max(), 0.1),
    }


@pytest.mark.parametrize("name", ["items10-eps1", "items50-eps0.01", "items250-eps0"])
def test_the_statistics_are_those_of_the_reference_logs(shared_data, name):
    data = np.load(shared_data / "clicks" / f"{name}.npz")
    shop = Shop.published(len(data["click_bias"]))
    assert np.array_equal(shop.view_factors, data["organic_factors"])
    assert np.array_equal(shop.click_factors, data["click_factors"])
    assert np.array_equal(shop.click_bias, data["click_bias"])

    views = csr_array((data["log_views"].astype(float), data["log_items"], data["log_indptr"]))
    shares = csr_array(views / views.sum(axis=1)[:, None])
    theirs = statistics(shares, data["log_user"], data["log_click"], data["log_propensity"])
    log = shop.log(20_000, seed=5, epsilon=float(data["epsilon"]))
    for what, (ours, tolerance) in statistics(
        log.contexts, log.users, log.clicks, log.propensities
    ).items():
        assert ours == pytest.approx(theirs[what][0], rel=tolerance), what
    tastes = shop.visits(10_000, seed=6).tastes
    assert tastes.std() == pytest.approx(data["test_taste"].std(), rel=0.02)
