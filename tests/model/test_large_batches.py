"""The path of a backlog gives the answers of the path of single events, and leads back to it."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from stream_bandit import Bandit
from stream_bandit.errors import InputError
from stream_bandit.features import batch as batches
from stream_bandit.features import matrices
from stream_bandit.model.layout import PEAK, packed_positions
from stream_bandit.snapshot.reader import SnapshotReader
from stream_bandit.snapshot.writer import SnapshotWriter
from tests.support.bandits import estimates, made_log


@pytest.mark.parametrize("settings", [{}, {"ridge": 2, "half_life": "1h"}, {"hash_features": 2}])
def test_large_dense_batches_equal_small_ones(settings):
    x, actions, rewards = made_log(rows=3000, features=6, actions=5, density=0.9)
    actions[::1000] = 9  # too rare for a block
    weights, times = np.linspace(0.5, 2, 3000), 1.7e9 + np.arange(3000.0)
    contexts = [
        {"user": str(row), "tags": ["a", "b", "c"], "x": x[row].tolist()} for row in range(3000)
    ]
    found = []
    for batch in (1500, 100):
        bandit = Bandit(**settings)
        for rows in (slice(start, start + batch) for start in range(0, 3000, batch)):
            columns = contexts[rows], actions[rows], rewards[rows]
            bandit.learn_many(*columns, weights=weights[rows], times=times[rows])
        bandit.refit()
        found.append(estimates(bandit, contexts[0]))
        assert bandit.summary().examples == 3000
        assert bandit.summary().reward_sum == pytest.approx(rewards.sum())
    assert_allclose(*found, rtol=0, atol=1e-8)


def _as_table(x):
    return pa.table({str(at): column for at, column in enumerate(x.T)})


@pytest.mark.parametrize("form", [np.array, _as_table])
@pytest.mark.parametrize("features", [1, 6, 13, 32])
@pytest.mark.parametrize("case", ["plain", "weighted", "rare action", "other order"])
@pytest.mark.parametrize("passes", [1, 2])
def test_a_large_matrix_gives_the_plain_sums_and_stats(form, features, case, passes, monkeypatch):
    monkeypatch.setattr(matrices, "_PIECE_VALUES", 0)
    monkeypatch.setattr(batches, "_SAMPLE", 100)
    x, actions, rewards = made_log(rows=4501, features=features, actions=3, density=0.9)
    weights = np.linspace(0.5, 2, len(x)) if case == "weighted" else np.ones(len(x))
    x[0], x[7], actions[5] = 1, 1e-200, 3 if case == "rare action" else 0
    order = np.arange(features)[:: -1 if case == "other order" else 1]
    bandit = Bandit(actions=range(4))
    first = {str(column): 1.0 for column in order}
    bandit.learn(first, actions[0], rewards[0], weight=weights[0])
    given = None if passes == 1 and case != "weighted" else weights[1:]
    bandit.learn_many(form(x[1:]), actions[1:], rewards[1:], weights=given)
    x[7] = 0
    z = np.column_stack([rewards, np.ones(len(x)), x[:, order]])
    with bandit.locked_state() as state:
        sums, stats = state.model.arrays.sums, state.model.arrays.stats
    peaks = (z**2).max(axis=0)
    expected = np.count_nonzero(z, axis=0), (z**2).sum(axis=0) - peaks, peaks
    assert_allclose(stats[: PEAK + 1, : features + 2], expected)
    for action in range(4):
        own, found = actions == action, sums[action][packed_positions(np.arange(features + 2))]
        assert_allclose(found, (z[own].T * weights[own]) @ z[own], atol=1e-9)


@pytest.mark.parametrize("form", [np.array, _as_table])
@pytest.mark.parametrize("row", [0, 2500, 5002])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e120, 1e200, 1e9])
def test_one_bad_value_refuses_all_of_a_large_matrix(form, row, value):
    x, actions, rewards = made_log(rows=5003, features=9, density=1)
    x[row, 8], bandit = value, Bandit()
    with pytest.raises(InputError, match=f"row {row:,}|row {row}"):
        bandit.learn_many(form(x), actions, rewards)
    assert bandit.summary().examples == 0


@pytest.mark.parametrize("features", [0, 5])
@pytest.mark.parametrize("settings", [{}, {"half_life": "1h"}, {"model": "fm"}])
@pytest.mark.parametrize("placed", [False, True])
def test_a_large_table_is_learned_as_its_array(features, settings, placed):
    x, actions, rewards = made_log(rows=4200, features=5, density=1)
    details = {"times": 1.7e9 + np.arange(4200.0), "positions": actions % 2 if placed else None}
    found = []
    for contexts in (x[:, :features], _as_table(x).select(range(features))):
        bandit = Bandit(seed=0, **settings)
        bandit.learn_many(contexts, actions, rewards, **details)
        found.append(estimates(bandit, x[0]))
    assert_allclose(*found, rtol=0, atol=1e-10)


@pytest.mark.parametrize("with_previous", [False, True])
def test_steady_traffic_after_a_restore_takes_the_rank_one_path(with_previous):
    x, actions, rewards = made_log(rows=3000)
    bandit, reader = Bandit(), SnapshotReader()
    bandit.learn_many(x[:2500], actions[:2500], rewards[:2500])
    for record in SnapshotWriter().records(bandit, sequence=0, published_at=0, extra=b""):
        reader.add(*record)
    restored = reader.latest().bandit(bandit if with_previous else None)
    for rows in (slice(start, start + 10) for start in range(2500, 3000, 10)):
        restored.learn_many(x[rows], actions[rows], rewards[rows])
    assert (restored.summary().rank_one_updates, restored.summary().rebuilds) == (500, 3)
