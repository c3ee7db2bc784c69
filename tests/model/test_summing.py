"""A long dense batch is summed before it is checked, and gives the model of a shorter path."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from stream_bandit import Bandit
from stream_bandit.model import examples, learning, summing
from tests.support.bandits import estimates, made_log


@pytest.fixture
def seen(monkeypatch):
    """Lists each time that a batch's sums are found ahead, and each time that those are used."""
    monkeypatch.setattr(examples, "FEWEST_IN_BULK", 200)
    seen, find, add = [], summing.add_blocks, learning.add_summed
    monkeypatch.setattr(summing, "add_blocks", lambda *given: seen.append(find(*given) or "found"))
    monkeypatch.setattr(learning, "add_summed", lambda *given: seen.append(add(*given) or "used"))
    return seen


@pytest.mark.parametrize(
    ("settings", "columns", "ahead"),
    [
        ({}, {"times": 1.7e9, "propensities": 0.5, "shelves": "top"}, True),
        ({"half_life": "1h"}, {}, True),
        ({"half_life": "1h"}, {"times": 1.7e9}, False),
        ({"action_ttl": "1h"}, {"times": 1.7e9}, False),
        ({"weighting": "ncis"}, {"propensities": 0.5}, False),
        ({"model": "fm", "weighting": "none"}, {}, False),
        ({}, {"positions": 1}, False),
        ({}, {"rows": 1}, False),
        ({}, {"weights": 2.0}, False),
    ],
)
def test_a_batch_that_is_read_once_is_learned_as_its_parts_are(settings, columns, ahead, seen):
    """The model has other columns, idle and faded actions, and two spellings of one action."""
    x, actions, rewards = made_log(rows=240, features=5, actions=4, density=1)
    actions = [("2", 0, 2, "new")[action] for action in actions]
    found = []
    for length in (240, 120):
        bandit = Bandit(actions=range(3), **settings)
        for action, time in ((0, 1.7e9 - 900), (1, 1.7e9 - 300)):
            bandit.learn({"other": 2.0, "3": -1.0}, action, 0.5, time=time)
        bandit.choose({})
        for rows in (slice(first, first + length) for first in range(0, 240, length)):
            given = {name: [value] * length for name, value in columns.items()}
            bandit.learn_many(x[rows], iter(actions[rows]), iter(rewards[rows]), **given)
        bandit.refit()
        found.append([*np.ravel(estimates(bandit, x[0])), *np.ravel([*bandit.totals().values()])])
    assert seen == ["found", "used"] * ahead
    assert_allclose(*found, rtol=1e-9, atol=1e-9)


def test_a_batch_that_is_read_once_leaves_no_old_inverse(seen):
    x, actions, rewards = made_log(rows=240, features=3, actions=2, density=1)
    bandit = Bandit(actions=range(4), ridge=1, noise=1)
    bandit.learn_many(x[:100], actions[:100] + 2, rewards[:100])
    bandit.choose(x[0])
    rebuilds = bandit.summary().rebuilds
    bandit.learn_many(x, 2 * actions, rewards)
    z = np.column_stack([np.ones(len(x)), x])[actions == 0]
    theta = np.linalg.solve(z.T @ z + np.eye(4), z.T @ rewards[actions == 0])
    assert bandit.bounds(x[0])[0][1] == pytest.approx(theta @ [1, *x[0]])
    assert (seen, bandit.summary().rebuilds - rebuilds) == (["found", "used"], 2)


def test_a_batch_that_is_read_once_passes_over_a_dropped_field(seen, monkeypatch):
    monkeypatch.setattr("stream_bandit.features.batch._SAMPLE", 10)
    monkeypatch.setattr("stream_bandit.model.state.MAX_FEATURES", 20)
    x, actions, rewards = made_log(rows=400, features=21, actions=2, density=1)
    table, found = pa.table(list(x.T), ["age", *(f"id_{at}" for at in range(20))]), []
    for contexts in (table, table.select(["age"])):
        bandit = Bandit()
        bandit.learn_many(contexts, actions, rewards)
        found.append(estimates(bandit, {"age": 1.0}))
    assert seen == ["found", "found", "used"]
    assert_allclose(*found, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("rows", "features", "ahead"),
    [(200, 3, True), (200, 4, False), (2000, 6, True), (2000, 7, False), (200, 0, False)],
)
def test_only_a_long_batch_within_the_limits_is_summed_ahead(
    rows, features, ahead, seen, monkeypatch
):
    monkeypatch.setattr(summing, "MAX_CONTEXT_FEATURES", 6)
    bandit = Bandit(ridge=1, noise=1)
    bandit.learn_many(np.ones((rows, features)), np.arange(rows) % 5, np.ones(rows))
    assert (bool(seen), bandit.summary().examples) == (ahead, rows)
