"""What the factorization machine learns, and how sure it is."""

import numpy as np
import pytest

from stream_bandit import Bandit
from stream_bandit.errors import InputError
from tests.support.bandits import estimates
from tests.support.histories import PROBE
from tests.support.shop import Shop


def fitted(contexts, actions, rewards, features=None, settings=None, **columns):
    bandit = Bandit(model="fm", **settings or {})
    bandit.stock(features or {})
    bandit.learn_many(contexts, actions, rewards, **columns)
    return bandit


def judged(bandit, shop, items):
    """The true chances, the forecast ones, and their standard errors."""
    rows = [
        (shop.chance(context, item), mean, high - mean)
        for context in shop.contexts(40)
        for item, (_, mean, high) in bandit.bounds(context, list(items)).items()
    ]
    return np.array(rows).T


def test_bounds_are_calibrated_for_items_shown_and_never_shown():
    scores = {"shown": [], "never": []}
    for seed in range(6):
        shop = Shop(seed, items=40)
        bandit = fitted(*shop.log(6_000, items=30), shop.features, {"alpha": 1})
        for name, items in ("shown", range(30)), ("never", range(30, 40)):
            truth, means, errors = judged(bandit, shop, items)
            scores[name].append((truth - means) / errors)
            assert np.corrcoef(truth, means)[0, 1] > 0.7
    for each in scores.values():
        assert np.mean(np.abs(each) < 1.96) > 0.9
        assert np.std(each) > 0.4  # nor far too wide


def test_fifty_clicks_in_ten_thousand_rows_are_not_overfitted():
    shop = Shop(items=80, base=-5.3, effects=0)
    truth, means, _ = judged(fitted(*shop.log(10_000), shop.features), shop, range(80))
    excess = truth * np.log(truth / means) + (1 - truth) * np.log((1 - truth) / (1 - means))
    entropy = -truth * np.log(truth) - (1 - truth) * np.log(1 - truth)
    assert excess.mean() < 0.02 * entropy.mean()


@pytest.mark.parametrize(("noise", "scale", "shift"), [(0, 250.0, 0), (1, 1e-6, 3.0)])
def test_units_do_not_matter(noise, scale, shift):
    contexts, actions, rewards = (shop := Shop(items=5)).log(2_000)
    rewards += noise * shop.rng.normal(size=2_000)
    plain = estimates(fitted(contexts, actions, rewards), PROBE)
    *contexts, probe = [each | {"x": 1e9 + 1e4 * each["x"]} for each in [*contexts, PROBE]]
    other = estimates(fitted(contexts, actions, shift + scale * rewards), probe)
    np.testing.assert_allclose((other - [shift, 0]) / [scale, 1], plain, atol=1e-4)


@pytest.mark.parametrize("row", [0, 3_000])
@pytest.mark.parametrize("what", ["feature", "reward"])
def test_one_wild_value_does_little_harm(row, what):
    contexts, actions, rewards = (shop := Shop(items=5)).log(6_000)
    if what == "feature":
        contexts[row]["x"] = 1e50
    else:
        rewards[row] = 1e50
    truth, means, _ = judged(fitted(contexts, actions, rewards), shop, range(5))
    assert np.abs(truth - means).mean() < 0.05


@pytest.mark.parametrize("first", [0, 1])
def test_the_top_slots_advantage_is_not_credited_to_its_item(first):
    rng = np.random.default_rng(0)
    items = rng.integers(2, size=20_000)
    positions = np.where(rng.random(20_000) < 0.85, items, 1 - items)
    clicks = rng.random(20_000) < np.array([0.2, 0.3])[items] * np.array([1, 0.3])[positions]
    log, columns = ([{}] * 20_000, items, clicks), {"positions": positions + first}
    assert estimates(fitted(*log, **columns), {})[:, 0] == pytest.approx([0.2, 0.3], abs=0.035)
    blind = estimates(fitted(*log, settings={"position_terms": False}, **columns), {})
    assert blind[0, 0] > blind[1, 0]


def test_it_learns_which_explanation_suits_which_user():
    rng = np.random.default_rng(0)
    users, shelves = rng.choice(["a", "b"], (2, 3_000)).tolist()
    clicks = rng.random(3_000) < np.where(np.array(users) == shelves, 0.3, 0.1)
    bandit = fitted([{"user": user} for user in users], [1] * 3_000, clicks, shelves=shelves)
    for user in "ab":
        (top,) = bandit.grid({"user": user}, {"a": [1], "b": [1]}, 1, 1)
        assert (top.title == user) == (top.propensity > 0.5)


def test_weights_undo_a_bias_in_the_log():
    """The log showed the item mostly to those who like it, for a reason that contexts lack."""
    rng = np.random.default_rng(0)
    keen = rng.random(20_000) < 0.9
    clicks = rng.random(20_000) < np.where(keen, 0.5, 0.1)
    log, chances = ([{}] * 20_000, [1] * 20_000, clicks), np.where(keen, 0.9, 0.1)
    means = [
        fitted(*log, settings=settings, propensities=chances).estimate({})[1][0]
        for settings in ({"weight_cap": 10}, {}, {"weighting": "none"})
    ]
    assert means == pytest.approx([0.3, 0.44, 0.46], abs=0.03)
    assert means == sorted(means)


def test_a_restocked_item_and_a_requests_features_take_effect():
    bandit = fitted(*(shop := Shop()).log(3_000), shop.features)
    bandit.stock({99: {"genre": "g0"}})
    old, given = bandit.bounds(PROBE, [99]), bandit.bounds(PROBE, {99: {"genre": "g1"}})
    bandit.stock({"99": {"genre": "g1"}})
    assert bandit.bounds(PROBE, [99]) == given != old


@pytest.mark.parametrize("setting", [{"half_life": "1d"}, {"ridge": 1}, {"intercept": False}])
def test_settings_of_the_ridge_model_are_refused(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} works only with"):
        Bandit(model="fm", **setting)


def test_a_pinned_logistic_loss_refuses_other_rewards():
    with pytest.raises(InputError, match="logistic loss takes 0 to 1"):
        Bandit(model="fm", loss="logistic").learn({}, "a", 2)


def test_a_repeated_menu_follows_the_catalogue_the_roster_and_its_own_changes():
    shop, bandit = Shop(), Bandit(model="fm")
    bandit.stock(shop.features)
    bandit.learn_many(*shop.log(2_000))
    menu = list(shop.features)[:4]
    changes = (
        lambda: bandit.stock({menu[0]: shop.features[menu[1]]}),
        lambda: bandit.forget(menu[1:2]),
        menu.reverse,
    )
    for change in changes:
        before = list(bandit.bounds(PROBE, menu).items())
        change()
        after = list(bandit.bounds(PROBE, menu).items())
        assert before != after == list(bandit.copy().bounds(PROBE, menu).items())
        assert menu[1] in bandit.totals()


def test_a_copy_made_after_a_forecast_knows_the_rows_that_wait():
    bandit = fitted(*Shop().log(300))
    assert bandit.estimate(PROBE) == bandit.copy().estimate(PROBE)
