import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from stream_bandit import Bandit
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.joined import Joined
from stream_bandit.ids import IdColumn
from stream_bandit.model.layout import CEILING, packed_positions
from tests.support.bandits import direct_solve, estimates, made_log


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    seed=st.integers(0, 999),
    features=st.sampled_from([1, 4, 30]),
    density=st.sampled_from([0.1, 1.0]),
    batch=st.sampled_from([1, 7, 300]),
    intercept=st.booleans(),
)
def test_any_batching_equals_a_direct_solve(seed, features, density, batch, intercept):
    x, actions, rewards = made_log(features=features, seed=seed, density=density)
    weights = np.random.default_rng(seed).random(len(x)) * 2
    bandit = Bandit(ridge=0.5, noise=1, intercept=intercept)
    for start in range(0, len(x), batch):
        rows = slice(start, start + batch)
        if batch == 1:
            context = {str(i): x[start, i] for i in np.flatnonzero(x[start])[::-1]}
            bandit.learn(context, actions[start], rewards[start], weight=weights[start])
        else:
            bandit.learn_many(x[rows], actions[rows], rewards[rows], weights=weights[rows])
        if start % 11 == 0:
            bandit.choose(x[0])
    for probe in (x[1], np.ones(features)):
        for action, found in bandit.estimate(probe).items():
            own = actions == action
            expected = direct_solve(x[own], rewards[own], probe, 0.5, weights[own], intercept)
            assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("scales", "apart"),
    [((1, 1, 1), 1.0), ((1, 1, 1), 1e-4), ((1e-4, 1, 1e6), 1.0)],
    ids=["plain", "collinear", "badly scaled"],
)
def test_a_million_rank_one_updates_stay_true(scales, apart):
    x, _, rewards = made_log(rows=1_000_000, features=3, actions=1)
    x[:, 1] = x[:, 0] + apart * x[:, 1]
    x *= scales
    bandit = Bandit(ridge=1, noise=1)
    for start in range(0, len(x), 1000):
        rows = slice(start, start + 1000)
        bandit.learn_many(x[rows], np.zeros(1000, int), rewards[rows])
    assert bandit.summary().rank_one_updates == 1_000_000
    if scales == (1, 1, 1) and apart == 1:
        assert bandit.summary().rebuilds == 1  # the prior's: no drift was ever repaired
    for probe in (x[0], np.multiply(scales, [1, -1, 1])):
        assert_allclose(bandit.estimate(probe)[0], direct_solve(x, rewards, probe, 1), rtol=1e-6)
    with bandit.locked_state() as state:
        np.linalg.cholesky(state.model.arrays.inverse[0][packed_positions(np.arange(1, 5))])


def test_a_drifted_inverse_is_found_and_rebuilt():
    x, _, rewards = made_log(actions=1)
    bandit = Bandit(ridge=1, noise=1)
    bandit.learn_many(x[:200], [0] * 200, rewards[:200])
    with bandit.locked_state() as state:
        state.model.arrays.inverse[0] *= 1.0001
    bandit.learn_many(x[200:], [0] * 100, rewards[200:])
    assert_allclose(bandit.estimate(x[0])[0], direct_solve(x, rewards, x[0], 1), atol=1e-10)


def test_identical_huge_columns_keep_estimates_sound():
    bandit = Bandit(ridge=1e-6, noise=1)
    for step in range(300):
        bandit.learn([1e9, 1e9], "a", step % 2)
        mean, width = bandit.estimate([1e9, 1e9])["a"]
    assert mean == pytest.approx(0.5, abs=0.01)
    assert 0 <= width < 1


def test_the_ceiling_bounds_every_width():
    x, actions, rewards = made_log(features=6)
    x[:, 1] += 3 * x[:, 0]
    bandit = Bandit()
    bandit.learn_many(x, actions, rewards)
    bandit.choose(x[0])
    bandit.learn_many(x[:9], actions[:9], rewards[:9])
    with bandit.locked_state() as state:
        for slot in range(3):
            inverse = state.model.arrays.inverse[slot][packed_positions(np.arange(8))]
            ceiling = np.diag(state.model.arrays.table[CEILING, :8, slot])
            assert np.linalg.eigvalsh(ceiling - inverse).min() > -1e-12


def test_steady_traffic_takes_the_rank_one_path():
    x, actions, rewards = made_log(rows=20_000, features=32, actions=20)
    bandit = Bandit()
    for start in range(0, len(x), 100):
        rows = slice(start, start + 100)
        batch, _ = ContextBatch.build(x[rows])
        assert not bandit.learn_valid(
            Joined(batch, IdColumn.of(actions[rows].tolist()), rewards[rows])
        )
    assert bandit.summary().rank_one_updates > 0.95 * len(x)
    assert bandit.summary().rebuilds < 0.02 * len(x)


@pytest.mark.parametrize("ridge", [None, 2])
def test_a_feature_that_comes_late_gives_the_model_that_knew_it(ridge):
    late, early = Bandit(ridge=ridge), Bandit(ridge=ridge, actions=["b"])
    probe = {"x": 1, "y": 5}
    for step in range(40):
        context = {"x": step % 3} | ({"y": step} if step > 20 else {})
        action = "b" if step > 30 else "a"
        late.learn(context, action, step % 2)
        early.learn({"y": 0} | context, action, step % 2)
        assert_allclose(late.estimate(probe)["a"], early.estimate(probe)["a"], atol=1e-10)
    assert_allclose(estimates(late, probe), estimates(early, probe), atol=1e-10)


@pytest.mark.parametrize("half_life", [None, 100])
def test_after_a_refit_order_and_batching_do_not_matter(half_life):
    x, actions, rewards = made_log(rows=500, density=0.6)
    times = np.linspace(1000, 1400, 500)
    whole, shuffled = Bandit(half_life=half_life), Bandit(half_life=half_life)
    whole.learn_many(x, actions, rewards, times=times)
    for row in np.random.default_rng(1).permutation(500):
        shuffled.learn(x[row], actions[row], rewards[row], time=times[row])
    shuffled.refit()
    assert_allclose(estimates(whole, x[0]), estimates(shuffled, x[0]), atol=1e-10)
    assert_allclose(whole.bounds(x[0])[0], shuffled.bounds(x[0])[0], atol=1e-10)


def test_forgetting_weights_an_example_by_its_age():
    x, _, rewards = made_log(rows=100, actions=1)
    times = np.arange(100.0)
    bandit = Bandit(ridge=1, noise=1, half_life=32)
    for row in range(100):
        bandit.learn(x[row], 0, rewards[row], time=times[row])
        bandit.choose(x[row])
    expected = direct_solve(x, rewards, x[0], 1, 0.5 ** ((99 - times) / 32))
    assert_allclose(bandit.estimate(x[0])[0], expected, atol=1e-10)


@pytest.mark.parametrize("ridge", [None, 1])
def test_an_idle_action_returns_to_the_prior(ridge):
    bandit = Bandit(actions=["unseen"], ridge=ridge, half_life="1h")
    bandit.learn_many([[1.0]] * 50, ["idle"] * 50, np.arange(50), times=[0] * 50)
    assert bandit.estimate([1.0])["idle"][1] < bandit.estimate([1.0])["unseen"][1] / 2
    bandit.learn([1.0], "busy", 1, time="2026-03-01")
    found = bandit.estimate([1.0])
    assert found["idle"] == pytest.approx(found["unseen"])


def test_units_do_not_change_the_learned_policy():
    x, actions, rewards = made_log(density=0.7)
    units = np.array([1e-4, 1, 1e3, 1e7])
    plain, scaled = Bandit(), Bandit()
    plain.learn_many(x, actions, rewards)
    scaled.learn_many(x * units, actions, rewards * 100)
    assert_allclose(np.multiply(plain.bounds(x[0])[1], 100), scaled.bounds(x[0] * units)[1])


def test_the_learned_prior_finds_the_mean_the_noise_and_the_spread():
    random = np.random.default_rng(3)
    actions = random.integers(200, size=20_000)
    rewards = 5 + random.normal(0, 0.5, 200)[actions] + random.normal(0, 2, 20_000)
    bandit = Bandit(actions=["unseen"], alpha=1)
    bandit.learn_many([{}] * 20_000, actions, rewards)
    (_, mean, high), (_, width) = bandit.bounds({})["unseen"], bandit.estimate({})["unseen"]
    # Each action counts about alike, however often it was shown.
    assert mean == pytest.approx(np.mean([rewards[actions == a].mean() for a in range(200)]), 1e-4)
    assert high - mean == pytest.approx(0.5, rel=0.2)
    assert (high - mean) / width == pytest.approx(2, rel=0.02)
