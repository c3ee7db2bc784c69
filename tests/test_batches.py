"""Large batches take paths of their own, which must give the answers of single calls."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from stream_bandit import Bandit
from stream_bandit.errors import InputError
from stream_bandit.features.batch import ContextBatch
from stream_bandit.model.layout import COUNT, PEAK, REWARD_SUM
from stream_bandit.model.screening import screen

ACTIONS = 6


def log(rows, width, seed=0):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(rows, width)) * (random.random((rows, width)) < 0.9)
    actions = random.integers(ACTIONS, size=rows)
    slopes = random.normal(size=(ACTIONS, width))
    return matrix, actions, (matrix * slopes[actions]).sum(axis=1) + random.normal(size=rows)


def table(matrix):
    return {str(column): values for column, values in enumerate(matrix.T)}


FORMS = {
    "array": lambda matrix: matrix,
    "fortran": np.asfortranarray,
    "sparse": scipy.sparse.csr_array,
    "pandas": lambda matrix: pd.DataFrame(table(matrix)),
    "polars": lambda matrix: pl.DataFrame(table(matrix)),
    "arrow": lambda matrix: pa.table(table(matrix)),
    "reversed": lambda matrix: pa.table(dict(reversed(table(matrix).items()))),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("form", "width"),
    [*((each, 5) for each in FORMS), *(("array", each) for each in (1, 6, 7, 14, 22, 31, 200))],
)
def test_a_large_batch_leaves_the_sums_and_stats_of_its_rows(form, width, weighted):
    matrix, actions, rewards = log(9_000, width)
    actions[[7, 4_000]] = ACTIONS  # too rare for a block
    weights = np.random.default_rng(1).random(len(rewards)) if weighted else np.ones(len(rewards))
    bandit = Bandit(actions=range(ACTIONS + 2))
    bandit.learn_many(matrix[:1], actions[:1], rewards[:1], weights=weights[:1])
    bandit.learn_many(FORMS[form](matrix[1:]), actions[1:], rewards[1:], weights=weights[1:])

    z = np.column_stack([rewards, np.ones(len(rewards)), matrix])
    with bandit.locked_state() as state:
        arrays, lower = state.model.arrays, np.tril_indices(width + 2)
    for action in range(ACTIONS + 2):
        own = actions == action
        expected = (z[own].T * weights[own] @ z[own])[lower]
        assert arrays.sums[action, : len(expected)] == pytest.approx(expected, abs=1e-9)
        totals = arrays.ledger[action, [COUNT, REWARD_SUM]]
        assert totals == pytest.approx([own.sum(), rewards[own].sum()])
    peaks = (z * z).max(axis=0)
    expected = np.array([(z != 0).sum(axis=0), (z * z).sum(axis=0) - peaks, peaks])
    assert arrays.stats[: PEAK + 1, : width + 2] == pytest.approx(expected)


@pytest.mark.parametrize("examples", [0, 60, 500])
@pytest.mark.parametrize("row", [None, 3, 101, 4_999])
@pytest.mark.parametrize("column", [0, 3])
@pytest.mark.parametrize("size", [1e4, 3e6, 1e9])
def test_a_matrix_is_screened_as_its_rows_are(examples, row, column, size):
    matrix, _, rewards = log(5_000, 3)
    if row is not None:
        (rewards if column == 3 else matrix[:, column])[row] = size
    known = np.outer([examples, examples, 9 * bool(examples), 0], np.ones(4))
    whole = ContextBatch.build(matrix)[0]
    by_rows = ContextBatch(whole.names, whole.starts, whole.codes, whole.values)
    found, expected = (screen(known, examples, each, rewards) for each in (whole, by_rows))
    assert found[0] == expected[0]
    assert list(found[0]) == ([row] if row is not None and size > 1e6 else [])
    assert found[1] == pytest.approx(expected[1])
    assert found[2].tolist() == expected[2].tolist()


def test_a_matrix_of_mostly_zeros_acts_as_its_objects_do():
    matrix, actions, rewards = log(1_500, 40)
    matrix *= np.random.default_rng(1).random(matrix.shape) < 0.05
    matrix[:, 7] = 0
    objects = pd.DataFrame(table(matrix)).to_dict("records")
    bandit, twin = Bandit(seed=0), Bandit(seed=0)
    bandit.learn_many(matrix, actions, rewards)
    twin.learn_many(objects, actions, rewards)
    assert bandit.summary().features == 40
    assert bandit.choose_many(matrix).scores == pytest.approx(twin.choose_many(objects).scores)
    matrix[900, 31] = 1e9
    with pytest.raises(InputError, match=r"row 900: .*31.* is 1e\+09"):
        bandit.learn_many(matrix, actions, rewards)


def test_a_value_that_is_wild_only_beside_the_rows_before_it_is_refused():
    matrix, actions, rewards = log(5_000, 2)
    matrix[2_000:, 0] *= 1e8
    with pytest.raises(InputError, match=r"row 200\d: .* over a million times"):
        Bandit().learn_many(matrix[:4_001].repeat([1] * 4_000 + [1_000], 0), actions, rewards)


@pytest.mark.parametrize("value", [np.nan, np.inf, -2e60])
@pytest.mark.parametrize("form", ["array", "pandas"])
def test_an_invalid_cell_of_a_matrix_is_refused_by_its_row(form, value):
    matrix, actions, rewards = log(5_000, 3)
    matrix[4_321, 2] = value
    with pytest.raises(InputError, match="row 4321: "):
        Bandit().learn_many(FORMS[form](matrix), actions, rewards)


@pytest.mark.parametrize("model", ["ridge", "fm"])
def test_arrays_are_neither_changed_nor_kept(model):
    given, kept = log(1_100, 3), log(1_100, 3)
    bandit, twin = (Bandit(model=model, seed=0) for _ in range(2))
    bandit.learn_many(*given)
    twin.learn_many(*kept)
    for array, copy in zip(given, log(1_100, 3), strict=True):
        assert np.array_equal(array, copy)
        array[:] = 1
    for each in bandit, twin:
        each.learn_many(*log(1_100, 3, seed=1))
    assert bandit.estimate([1, 2, 3]) == twin.estimate([1, 2, 3])


@pytest.mark.parametrize(
    ("settings", "offer"),
    [
        ({}, {}),
        ({"strategy": "lcb", "floor": 0.3}, {}),
        ({"strategy": "greedy", "ridge": 1.0}, {}),
        ({"delay": "1m", "horizon": "1d"}, {}),
        ({"delay": "1d", "horizon": "1d"}, {}),
        ({"delay": "1m", "horizon": "1d", "alpha": 30}, {}),
        ({}, {"candidates": [4]}),
        ({}, {"candidates": [4, 7, 1, 6], "values": {4: 2, 7: 0, 1: 0.5, 6: 0}}),
    ],
)
@pytest.mark.parametrize(
    ("form", "width", "examples"),
    [
        ("array", 3, 300),
        ("sparse", 3, 300),
        ("array", 41, 300),
        ("array", 70, 300),
        ("array", 70, 20_000),
        ("array", 203, 3_000),
    ],
)
def test_many_dense_choices_equal_single_ones(settings, offer, form, width, examples, monkeypatch):
    bandit = Bandit(actions=range(ACTIONS + 2), seed=3, **settings)  # two stay new, and tie
    bandit.learn_many(*log(examples, width))
    twin, contexts = bandit.copy(), log(1_100, width, seed=1)[0]
    monkeypatch.setattr("stream_bandit.bandits.batches.choose_rows", None)

    many = bandit.choose_many(FORMS[form](contexts), **offer)
    singles = [twin.choose(context, **offer) for context in contexts]
    assert many.actions.tolist() == [each.action for each in singles]
    assert many.propensities.tolist() == [each.propensity for each in singles]
    assert many.scores == pytest.approx([each.score for each in singles], abs=1e-10)
    assert bandit.position == twin.position


def test_a_feature_that_no_example_has_set_widens_many_choices_too():
    bandit = Bandit(seed=3)
    bandit.learn_many(*log(300, 3))
    twin, contexts = bandit.copy(), log(300, 4)[0]
    expected = [twin.choose(context).score for context in contexts]
    assert bandit.choose_many(contexts).scores == pytest.approx(expected)


@pytest.mark.parametrize("rare_row", [0, 4_990])
def test_a_long_batch_notes_each_actions_last_row(rare_row):
    matrix, actions, rewards = log(5_000, 1)
    actions[rare_row] = ACTIONS
    bandit = Bandit(actions=range(ACTIONS + 1))
    bandit.learn_many(matrix, actions, rewards)
    lasts = [np.flatnonzero(actions == action)[-1] + 1 for action in range(ACTIONS + 1)]
    assert bandit.idleness.turns.tolist() == lasts
