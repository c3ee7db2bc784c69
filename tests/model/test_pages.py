"""The ridge model with propensities, positions, shelves and the features of actions."""

from dataclasses import replace

import numpy as np
import pytest

from stream_bandit import Bandit, load
from stream_bandit.errors import InputError
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.menus import Menus

CONTEXT = {"user": "u1", "age": 0.5}


def page_log(rows=900, seed=0):
    rng = np.random.default_rng(seed)
    users, items, shelves, positions = rng.integers([3, 12, 3, 4], size=(rows, 4)).T
    near = rng.normal(size=rows)
    rewards = 1.0 * (users == shelves) + (users == items % 3) + near / 2 - positions / 4
    return {
        "contexts": [{"user": f"u{user}", "age": rng.normal()} for user in users],
        "actions": items,
        "rewards": rewards + rng.normal(size=rows),
        "times": rng.uniform(1e9, 1e9 + 100, rows),
        "propensities": rng.uniform(0.02, 1, rows),
        "positions": positions,
        "rows": rng.integers(2, size=rows),
        "shelves": [f"s{shelf}" if shelf else None for shelf in shelves],
        "action_features": [
            {"genre": f"g{item % 3}", "price": 100 + item * item, "near": each}
            for item, each in zip(items.tolist(), near, strict=True)
        ],
    }


def teach(bandit, log, rows=None):
    picked = log if rows is None else {name: [log[name][i] for i in rows] for name in log}
    bandit.learn_many(**picked)
    return bandit


def outlook(bandit):
    offer = {item: {"genre": f"g{item % 4}", "price": 150} for item in range(15)}
    rated = bandit._forecast(CONTEXT, [("s1", offer), ("new", [1, 20]), (None, [2, 3])])
    return np.array([rated.means, rated.widths * rated.noise])


@pytest.mark.parametrize("settings", [{}, {"weighting": "ncis", "half_life": 60}])
def test_order_and_batching_do_not_matter_after_a_refit(settings):
    log, order = page_log(), np.random.default_rng(1).permutation(900)
    whole, pieces = teach(Bandit(**settings), log), Bandit(**settings)
    singular = {"times": "time", "propensities": "propensity", "shelves": "shelf"}
    singular |= {"action_features": "action_features"}
    for row in order[:150]:
        pieces.learn(**{singular.get(name, name[:-1]): log[name][row] for name in log})
    for rows in np.array_split(order[150:], 7):
        teach(pieces, log, rows)
    whole.refit(), pieces.refit()
    np.testing.assert_allclose(outlook(pieces), outlook(whole), rtol=0, atol=1e-8)


def test_a_saved_or_copied_bandit_goes_on_as_the_original(tmp_path):
    log = page_log()
    bandit = teach(Bandit(weighting="ncis", half_life=60), log, range(600))
    teach(bandit, log, range(600, 620)).save(tmp_path / "p")
    twins = load(tmp_path / "p"), bandit.copy()
    for rows in (range(620, 630), range(630, 900)):
        expected = outlook(bandit)
        teach(bandit, log, rows)
        for twin in twins:
            np.testing.assert_array_equal(outlook(twin), expected)
            teach(twin, log, rows)


def test_pinned_ridge_is_textbook_whatever_comes_with_the_context():
    log = page_log()
    plain = teach(Bandit(ridge=2), {name: log[name] for name in ("contexts", "actions", "rewards")})
    pinned_later = teach(Bandit(), log)
    assert pinned_later.summary().features == 4
    pinned_later.reconfigure(replace(pinned_later.settings, ridge=2))
    for bandit in (teach(Bandit(ridge=2), log), pinned_later):
        np.testing.assert_allclose(outlook(bandit), outlook(plain), atol=1e-9)


@pytest.mark.parametrize("left_out", [(), ("shelves", "action_features")])
def test_every_way_to_ask_agrees(left_out):
    log = {name: column for name, column in page_log().items() if name not in left_out}
    bandit = teach(Bandit(strategy="thompson", seed=0), log)
    bandit.stock({"new": {"genre": "g1"}})
    chances = bandit.probabilities(CONTEXT)
    rated = bandit._forecast(CONTEXT, [(None, None)])
    assert "new" in chances
    assert Bandit.probabilities(bandit, CONTEXT) == pytest.approx(chances)
    np.testing.assert_allclose(
        [mean for _, mean, _ in bandit.bounds(CONTEXT).values()], rated.means
    )
    np.testing.assert_allclose(bandit.estimate_many([CONTEXT])[2][0], rated.widths)
    rows = ContextBatch.build([CONTEXT])[0], Menus.of([chances], np.zeros(1, int))
    np.testing.assert_allclose(cells := bandit.chances_of(*rows)[0], list(chances.values()))
    assert bandit.expect_rows(*rows, cells, np.arange(1)) == pytest.approx(cells @ rated.means)
    twin, many = bandit.copy(), bandit.choose_many([CONTEXT] * 20)
    for action, propensity in zip(many.actions, many.propensities, strict=True):
        assert twin.choose(CONTEXT).action == action
        assert propensity == pytest.approx(chances[action])


def test_weights_are_capped_and_divided_by_the_actions_largest():
    bandit = Bandit(ridge=1, weighting="ncis", weight_cap=8)
    for reward, propensity in ((0, 0.25), (1, 1e-300), (0, 0.125)):
        bandit.learn({}, "a", reward, propensity=propensity, candidates=["a", "b"])
    total = 1 + (2 + 8 + 4) / 8
    assert bandit.estimate({})["a"] == pytest.approx((1 / total, total**-0.5))


def test_weights_undo_a_logger_that_knew_more_and_keep_the_widths_honest():
    rng, errors, unweighted = np.random.default_rng(0), [], []
    for _ in range(60):
        keen = rng.random(2000) < 0.5
        propensities = np.where(keen, 0.9, 0.1)
        shown = rng.random(2000) < propensities
        log = np.empty((shown.sum(), 0)), ["a"] * shown.sum(), (keen + rng.normal(size=2000))[shown]
        for found, weighting in ((errors, "ncis"), (unweighted, "none")):
            bandit = Bandit(weighting=weighting, alpha=1)
            bandit.learn_many(*log, propensities=propensities[shown])
            _, mean, high = bandit.bounds({})["a"]
            found.append((mean - 0.5) / (high - mean))
    assert 0.5 < np.sqrt(np.mean(np.square(errors))) < 1.1
    assert np.mean(unweighted) > 5


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("field", ["positions", "rows"])
@pytest.mark.parametrize("settings", [{}, {"hash_features": 2}])
def test_the_top_slot_is_not_credited_to_its_item(first, field, settings):
    rng = np.random.default_rng(0)
    worse = rng.random(20_000) < 0.5
    low = worse ^ (rng.random(20_000) < 0.9)
    rewards = rng.random(20_000) < np.where(worse, 0.3, 0.4) * np.where(low, 0.3, 1)
    log = [{}] * 20_000, np.where(worse, "worse", "better"), rewards
    blind, bandit = Bandit(floor=0), Bandit(floor=0, **settings)
    blind.learn_many(*log)
    bandit.learn_many(*log, **{field: low + first})
    assert (blind.choose({}).action, bandit.choose({}).action) == ("worse", "better")
    means = {action: mean for action, (mean, _) in bandit.estimate({}).items()}
    assert means == pytest.approx({"worse": 0.3, "better": 0.4}, abs=0.035)
    assert bandit.summary().features == 0
    assert [report.strongest for report in bandit.describe_actions()] == [[], []]


@pytest.mark.parametrize("suited", [0.5, 0.9])
def test_it_learns_which_explanation_suits_which_user(suited):
    rng = np.random.default_rng(0)
    users, suits = rng.integers(2, size=8000), rng.random(8000) < suited
    bandit = Bandit(strategy="greedy", floor=0)
    bandit.learn_many(
        [{"user": "ab"[user]} for user in users],
        rng.integers(5, size=8000),
        rng.random(8000) < np.where(suits, 0.5, 0.2),
        shelves=["AB"[shelf] for shelf in np.where(suits, users, 1 - users)],
    )
    for user, expected in (("a", [0.5, 0.2]), ("b", [0.2, 0.5])):
        rated = bandit._forecast({"user": user}, [("A", [0, "new"]), ("B", [0, "new"])])
        np.testing.assert_allclose(rated.means, np.repeat(expected, 2), atol=0.06)
        assert bandit.grid({"user": user}, {"A": [0], "B": [0]}, 1, 1)[0].title == user.upper()


def cold_world(seed, shown, explained, rows=12_000):
    """The errors and standard errors of items never shown, and the deviation of the truth."""
    rng, count = np.random.default_rng(seed), shown + 100
    genres, buzz = rng.integers(6, size=count), rng.normal(size=(count, 2))
    visible = (rng.normal(size=(6, 4))[genres] + buzz @ rng.normal(size=(2, 4))) / 3**0.5
    truth = explained**0.5 * visible + (1 - explained) ** 0.5 * rng.normal(size=(count, 4))
    truth = (truth[:, 1:] + truth[:, :1]) * 0.3
    users, items = rng.integers([3, shown], size=(rows, 2)).T
    bandit = Bandit(alpha=1)
    bandit.stock({i: {"genre": f"g{genres[i]}", "buzz": list(buzz[i] * 50)} for i in range(count)})
    contexts = [{"user": f"u{user}"} for user in users]
    bandit.learn_many(contexts, items, truth[items, users] + rng.normal(size=rows))
    bounds = [
        list(bandit.bounds({"user": f"u{u}"}, range(shown, count)).values()) for u in range(3)
    ]
    _, means, highs = np.transpose(bounds)
    return means - truth[shown:], highs - means, truth.std()


@pytest.mark.parametrize(("shown", "explained"), [(8, 0.8), (30, 0), (150, 0.5), (150, 0.9)])
def test_an_item_never_shown_has_an_honest_bound(shown, explained):
    errors, margins, deviations = zip(
        *(cold_world(s, shown, explained) for s in range(8)), strict=True
    )
    assert 0.89 < np.mean(np.abs(errors) < 1.96 * np.array(margins)) < 0.99
    if shown > 100:
        assert np.std(errors) < np.mean(deviations) * (1.15 - explained) ** 0.5


def test_an_items_own_data_takes_over_while_features_that_vary_keep_their_effect():
    bandit = teach(Bandit(), page_log(4000))

    def mean(item, **features):
        return bandit.bounds(CONTEXT, {item: features})[item][1]

    assert mean("new", genre="g1") - mean("new", genre="g2") == pytest.approx(1, abs=0.2)
    assert mean(1, genre="g1", near=1) - mean(1, genre="g1", near=0) == pytest.approx(0.5, abs=0.1)
    features = [{"genre": "g1"}] * 500
    bandit.learn_many(
        [CONTEXT] * 500,
        ["new"] * 500,
        [-1] * 500,
        action_features=features,
        positions=[0] * 500,
        rows=[0] * 500,
    )
    assert mean("new", genre="g1") == pytest.approx(-1, abs=0.1)


def test_bad_features_of_a_candidate_are_refused_and_nothing_joins():
    bandit = teach(Bandit(), page_log())
    with pytest.raises(InputError, match=r"hat.*price"):
        bandit.choose(CONTEXT, {"hat": {"price": float("nan")}})
    assert bandit.summary().actions == 12


def test_fields_that_are_dropped_leave_the_model_that_never_had_them():
    log = page_log()
    expected, bandit = teach(Bandit(), log), Bandit()
    for name in ("contexts", "action_features"):
        log[name] = [{"id": f"n{row}"} | each for row, each in enumerate(log[name])]
    for rows in np.array_split(np.arange(900), 5):
        assert np.isfinite(outlook(teach(bandit, log, rows))).all()
    bandit.refit()
    np.testing.assert_allclose(outlook(bandit), outlook(expected), atol=1e-8)


def test_too_many_shelves_leave_the_model_that_had_none(tmp_path):
    log = page_log()
    bandit = Bandit()
    for rows in np.array_split(np.arange(900), 5):
        teach(bandit, log | {"shelves": list(range(900))}, rows).save(tmp_path / "p")
    bandit.refit()
    del log["shelves"]
    np.testing.assert_allclose(outlook(bandit), outlook(teach(Bandit(), log)), atol=1e-8)
    assert load(tmp_path / "p").summary().examples == 900


@pytest.mark.parametrize("settings", [{}, {"intercept": False}, {"half_life": 0.01}])
@pytest.mark.parametrize("size", [0, 1e-70, 4e59])
def test_odd_features_and_weights_leave_every_forecast_finite(settings, size, tmp_path):
    bandit = Bandit(weighting="ncis", **settings)
    for step, weight in enumerate([0.0, 1.0, 1e-30, 1.0, 1e9, 1.0]):
        slot = {"position": 10**step, "shelf": step % 2, "propensity": 10.0 ** (-60 * step)}
        features = {"size": size * (step % 3), "genre": "g1"}
        bandit.learn(
            CONTEXT, step % 2, step % 3, weight=weight, time=step, action_features=features, **slot
        )
        bandit.save(tmp_path / "p")
        assert np.isfinite(outlook(load(tmp_path / "p"))).all()
        assert sum(bandit.probabilities({}).values()) == pytest.approx(1)


def test_many_items_are_ranked_rightly_from_a_log_that_put_the_worse_ones_on_top():
    rng = np.random.default_rng(0)
    truth = np.linspace(0.1, 0.3, 20)
    items = np.argsort(truth + rng.normal(0, 0.04, (15_000, 20)), axis=1)[:, ::4].ravel()
    positions = np.tile(np.arange(5), 15_000)
    rewards = rng.random(len(items)) < truth[items] / (1 + positions) ** 0.7
    log, agreement = (rng.normal(size=(len(items), 3)), items, rewards), []
    for slots in ({}, {"positions": positions}):
        bandit = Bandit(actions=range(20))
        bandit.learn_many(*log, **slots)
        agreement.append(np.corrcoef(bandit.estimate_many([[0, 0, 0]])[1][0], truth)[0, 1])
    assert agreement[1] > 0.9 > agreement[0] + 0.3
