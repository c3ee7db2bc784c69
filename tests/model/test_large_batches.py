"""The path of a backlog gives the answers of the path of single events, and leads back to it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit import Bandit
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
