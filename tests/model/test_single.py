"""Single examples skip the batch path, and must leave what a batch of one row would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit import Bandit, InputError
from stream_bandit.model.layout import packed_positions
from stream_bandit.model.learning import LearningState
from tests.support.bandits import direct_solve, made_log

ITEMS = {0: {"genre": "jazz", "price": 2}, 1: {"genre": ["folk", "pop"]}, 2: {"price": 0}, 3: {}}


def slots(count):
    random = np.random.default_rng(1)

    def pick(*options):
        return options[random.integers(len(options))]

    for at in range(count):
        context = {"device": pick("ios", "web"), "visits": random.normal()}
        context |= pick({}, {}, {"user": {"age": 1 + random.random()}})
        action = pick(0, 1, 2, 3, "4")
        fields = {
            "position": pick(None, -1, 0, 1.5, 12, 15, 500),
            "row": pick(None, 1, 2),
            "shelf": pick(None, "new", 7, "7"),
            "propensity": pick(None, 0.5, 0.1, 1 / (2 + at)),
            "candidates": pick(None, [action, 9, 9], {action: {"stock": at % 3}}),
            "action_features": pick(None, None, {}, {"price": at % 5}, {"genre": "pop"}),
            "weight": pick(1.0, 0.0, 2.5),
            "time": 10.0 * at + pick(100, 0),
        }
        yield context, action, float(random.random() < 0.3), fields


def numbers(bandit):
    with bandit.locked_state() as state:
        found = [state.kinship_at, bandit.idleness.turns, bandit.idleness.times]
        for own in (state, state.shelves.state):
            arrays = own.model.arrays
            found += [arrays.sums, arrays.stats, own.model.fitted_at]
            found.append(np.trim_zeros(own.normaliser.largest, "b"))
        for tally in (state.features, state.shelves.tally):
            found += [tally.firsts, tally.pooled]
    return [*found, list(bandit.estimate({"device": "ios", "visits": 1}).values())]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"weighting": "ncis", "half_life": 10_000, "actions": [0, 1]},
        {"weighting": "ncis", "ridge": 1},
        {"hash_features": 4, "action_ttl": 100_000},
    ],
    ids=str,
)
def test_a_slot_is_learned_as_a_batch_would_learn_it(settings):
    single, batch = Bandit(**settings), Bandit(**settings)
    for at, (context, action, reward, fields) in enumerate(slots(300)):
        for bandit in (single, batch):
            if at in (20, 150):
                bandit.stock(ITEMS if at == 20 else {0: {"genre": "pop"}, 1: None})
            if at == 200:
                bandit.forget([2])
        single.learn(context, action, reward, **fields)
        Bandit.learn(batch, context, action, reward, **fields)
    for found, expected in zip(numbers(single), numbers(batch), strict=True):
        assert_allclose(found, expected, rtol=1e-8, atol=1e-10)


def taught():
    bandit = Bandit(weighting="ncis")
    bandit.stock(ITEMS)
    for at in range(120):
        bandit.learn({"x": 1.0}, at % 2, at % 3, position=1, row=2, shelf="new", propensity=0.5)
    return bandit


def test_an_ordinary_slot_is_learned_without_making_a_batch(monkeypatch):
    bandit = taught()
    monkeypatch.delattr(LearningState, "learn")
    bandit.learn({"x": 2}, 0, 1, position=1, row=2, shelf="new", propensity=0.5)
    bandit.learn({"x": 2}, 1, 1, action_features={"price": 3}, candidates=iter([0, 1]))
    assert bandit.summary().examples == 122


@pytest.mark.parametrize(
    "fault",
    [
        {"context": {"x": 1e9}},
        {"context": {"x": b"1"}},
        {"reward": float("nan")},
        {"reward": 1e9},
        {"position": "top"},
        {"shelf": ""},
        {"propensity": 0},
        {"candidates": []},
        {"action_features": {"price": float("inf")}},
        {"column": 1},
    ],
    ids=str,
)
def test_a_refused_slot_changes_nothing(fault):
    bandit, usual = taught(), {"context": {"x": 1.0}, "reward": 1.0, "position": 1, "shelf": "new"}
    twin = bandit.copy()
    with pytest.raises(InputError):
        bandit.learn(action=0, **usual | fault)
    for found, expected in zip(numbers(bandit)[5:], numbers(twin)[5:], strict=True):
        assert_allclose(found, expected)
    assert bandit.totals() == twin.totals()


@pytest.mark.parametrize("fault", [{"candidates": []}, {"candidates": [0, ""]}, {"page": 1.5}])
@pytest.mark.parametrize("action", ["known", "new"])
def test_a_field_that_plain_learning_has_no_use_for_is_checked_all_the_same(fault, action):
    bandit = Bandit()
    bandit.learn({"x": 1.0}, "known", 1.0)
    with pytest.raises(InputError, match=r"candidate|page"):
        bandit.learn({"x": 1.0}, action, 1.0, **fault)
    assert bandit.totals() == {"known": (1, 1.0)}


@pytest.mark.parametrize("context", [{"x": 1.0}, {"y": 1.0}])
@pytest.mark.parametrize("kind", [list, tuple, set, iter, np.array])
def test_candidates_may_be_any_collection_that_can_be_read_once(kind, context):
    bandit = Bandit()
    bandit.learn({"x": 1.0}, 0, 1.0)
    bandit.learn(context, 0, 1.0, candidates=kind([0, 1]))
    assert bandit.totals() == {0: (2, 2.0)}


@pytest.mark.parametrize("fields", [{}, {"shelf": "new", "position": 1}], ids=["plain", "slot"])
@pytest.mark.parametrize("where", ["x", "reward"])
@pytest.mark.parametrize(
    ("wild_at", "set_at"),
    [
        (3, range(110)),
        (99, range(110)),
        (3, range(10)),
        (3, [0, 1, 2, 3, 105]),
        (105, [0, 1, 2, 3, 105]),
    ],
    ids=["early", "last of the warm-up", "zero by then", "shown by the fifth", "the fifth"],
)
def test_a_wild_value_is_found_at_the_same_example_as_in_a_batch(wild_at, set_at, where, fields):
    single, batch, refused = Bandit(), Bandit(), {}
    for at in range(110):
        given = {"x": 1.0 + at % 3, "reward": 1.0 + at % 2}
        given[where] *= 1e9 if at == wild_at else at in set_at
        for bandit, learn in ((single, type(single).learn), (batch, Bandit.learn)):
            try:
                learn(bandit, {"x": given["x"]}, 0, given["reward"], **fields)
            except InputError:
                refused[bandit] = at
        assert_allclose(sums_of(single), sums_of(batch))
    assert list(refused.values()) == [wild_at] * 2 * (wild_at > 3)


def sums_of(bandit):
    with bandit.locked_state() as state:
        return state.model.arrays.sums[:, packed_positions(np.arange(state.model.size))]


def test_a_weighted_slot_adds_to_the_sums_of_its_action_and_its_shelf():
    single, batch = Bandit(weighting="ncis", actions="a,b"), Bandit(weighting="ncis", actions="a,b")
    for propensity, candidates in [(0.125, None), (0.25, None), (None, None), (0.125, [*"abc"])]:
        fields = {"position": 1, "row": 2, "shelf": "new", "propensity": propensity}
        single.learn({"x": 2.0}, "a", 1.0, candidates=candidates, **fields)
        Bandit.learn(batch, {"x": 2.0}, "a", 1.0, candidates=candidates, **fields)
    assert sums_of(single)[0, 0, 0] == pytest.approx(1 + 1 / 2 + 1 / 4 + 2 / 3)
    for found, expected in zip(numbers(single), numbers(batch), strict=True):
        assert_allclose(found, expected)


@pytest.mark.parametrize("set_features", [110, 240])
def test_a_wide_row_adds_to_sums_that_have_faded_meanwhile(set_features):
    bandit, x = Bandit(ridge=1, noise=1, half_life=32), np.linspace(1, 2, 240)
    bandit.learn(x, "a", 1.0, time=32.0)
    bandit.learn(x, "b", 1.0, time=64.0)
    later = x * (np.arange(240) >= 240 - set_features)
    bandit.learn(later, "a", 1.0, weight=3.0, time=64.0)
    z = np.array([[1, 1, *x], [1, 1, *later]])
    assert_allclose(sums_of(bandit)[0], (z.T * [0.5, 3]) @ z)


@pytest.mark.parametrize("features", [94, 270])
def test_held_rows_give_the_same_sums_whenever_they_are_read(features):
    x, _, rewards = made_log(rows=120, features=features)
    x[1:, 5] *= np.arange(119) % 2
    x[[70, 71, 100], 20:] = 0
    actions, weights = 1 * (np.arange(120) % 7 == 0), np.linspace(0.5, 2, 120)
    times = np.repeat([32.0, 64.0], [110, 10])
    found = []
    for every in (1, 11, 1_000):
        bandit = Bandit(ridge=1, noise=1, half_life=32, actions=[0, 1])
        for row in range(120):
            bandit.learn(x[row], actions[row], rewards[row], weight=weights[row], time=times[row])
            if row % every == 0:
                sums_of(bandit)
        bandit = bandit.copy()
        bandit.learn(x[0], 0, 1.0, weight=0.0)
        found.append(sums_of(bandit))
    assert np.array_equal(found[0], found[1])
    assert np.array_equal(found[0], found[2])
    z, own = np.column_stack([rewards, np.ones(120), x]), weights * times / 64 * (actions == 0)
    assert_allclose(found[0][0], (z.T * own) @ z, atol=1e-10)


def test_a_choice_sees_the_held_rows():
    x, _, rewards = made_log(rows=60, features=100)
    bandit = Bandit(ridge=1, noise=1)
    for row in range(60):
        bandit.learn(x[row], "a", rewards[row])
        if row % 5 == 0:
            mean, width = direct_solve(x[: row + 1], rewards[: row + 1], x[0], 1)
            score = bandit.choose(x[0]).score
            assert_allclose(bandit.estimate(x[0])["a"], (mean, width), atol=1e-9)
            assert score == pytest.approx(bandit.bounds(x[0])["a"][2])
    with bandit.locked_state() as state:
        state.model.invalidate()
    assert_allclose(bandit.estimate(x[0])["a"], direct_solve(x, rewards, x[0], 1), atol=1e-9)
