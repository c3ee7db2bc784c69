from operator import attrgetter

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from stream_bandit.features.arrow import from_doubles, from_texts, is_present, to_doubles
from stream_bandit.features.batch import ContextBatch, MatrixBatch
from stream_bandit.features.matrices import Columns, nonzero_entries


@pytest.mark.parametrize(
    ("contexts", "is_matrix"),
    [
        ([{"a": 1, "b": 0}, {"a": 3, "b": 4}], True),
        ([{"a": 1}], True),
        ([{"a": 1, "b": 2}, {"b": 3, "a": 4}], False),
        ([{"a": 1, "b": 2}, {"a": 3}], False),
        ([{"a": "x"}, {"a": "y"}], False),
        ([{}, {}], False),
        ([], False),
    ],
)
def test_rows_with_every_name_in_order_become_a_matrix(contexts, is_matrix):
    batch = ContextBatch.build(contexts)[0]
    assert isinstance(batch.as_matrix(), MatrixBatch) == is_matrix
    assert batch.as_matrix().to_bytes() == batch.to_bytes()


@pytest.mark.parametrize("other", [{"a": 3, "b": 4}, {"b": 3, "a": 4}, {"c": 5}])
def test_matrices_are_concatenated_as_other_batches_are(other):
    parts = [ContextBatch.build([row, row])[0] for row in ({"a": 1, "b": 2}, other)]
    whole = ContextBatch.concat(part.as_matrix() for part in parts)
    assert whole.to_bytes() == ContextBatch.concat(parts).to_bytes()
    assert isinstance(whole, MatrixBatch) == (list(other) == ["a", "b"])


@pytest.mark.parametrize("kind", [pa.float64(), pa.int8(), pa.bool_()])
@pytest.mark.parametrize("part", [slice(None), slice(2, 4), slice(3, 13), slice(0, 0)])
def test_arrow_columns_convert_as_arrow_would_convert_them(kind, part):
    column = pa.array([1, None, 0, 1] * 4).cast(kind)[part]
    doubles, present = to_doubles(column), is_present(column)
    np.testing.assert_array_equal(doubles, column.cast(pa.float64()).to_numpy(False))
    assert present.tolist() == column.is_valid().to_pylist()
    assert from_doubles(doubles, ~present) == column.cast(pa.float64())


@pytest.mark.parametrize("texts", [[], [None], [""], ["é", None, "", "ab"]])
def test_texts_become_the_column_that_arrow_would_make(texts):
    codes = np.arange(len(texts)).repeat(2)[::-1]
    assert from_texts(texts) == pa.array(texts, pa.string())
    assert from_texts(texts, codes) == pa.array(texts, pa.string()).take(codes)


def test_a_column_of_nulls_gives_no_features():
    table = pa.table({"text": pa.nulls(2, pa.string()), "nothing": pa.nulls(2), "a": [1, None]})
    batch = ContextBatch.build(table)[0]
    assert (batch.starts.tolist(), batch.compact().names) == ([0, 1, 1], ["a"])


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (9, 63), (9, 64), (9, 65), (30, 200)])
@pytest.mark.parametrize("density", [0, 0.1, 1])
def test_the_nonzero_entries_are_those_of_a_sparse_matrix(shape, density):
    random = np.random.default_rng(0)
    matrix = random.normal(size=shape) * (random.random(shape) < density)
    sparse = csr_array(matrix)
    expected = sparse.indptr, sparse.indices, sparse.data
    for found in (nonzero_entries(matrix), Columns(list(matrix.T)).nonzero_entries()):
        assert all(map(np.array_equal, found, expected, strict=True))


@pytest.mark.parametrize("shape", [(0, 2), (1, 1), (256, 8), (257, 9), (1100, 21), (530, 130)])
def test_columns_are_set_side_by_side_however_they_lie(shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    for columns in (matrix.T, matrix.T.copy()):
        table = Columns(list(columns))
        turned, squares = table.side_by_side(len(matrix) + 5)
        assert np.array_equal(turned, matrix)
        assert squares == pytest.approx((matrix**2).sum())
        assert np.array_equal(table.side_by_side(11)[0], matrix[:11])
        pieces = [piece.copy() for piece in table.in_pieces(250)]
        assert np.array_equal(np.vstack([matrix[:0], *pieces]), matrix)


def _large_matrix(density):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(2100, 70)) * (random.random((2100, 70)) < density)
    matrix[:, 3] = matrix[-1] = 0
    return matrix


def _as_table(matrix):
    return pa.table({str(at): column for at, column in enumerate(matrix.T)})


@pytest.mark.parametrize("density", [0, 0.05, 1])
def test_a_large_table_is_the_batch_of_its_array(density):
    matrix, rows = _large_matrix(density), np.array([2099, 7, 7, 0])
    table, array = (ContextBatch.build(each)[0] for each in (_as_table(matrix), matrix))
    for fact in ("names", "nbytes", "entries", "nonzero_share"):
        assert getattr(table, fact) == getattr(array, fact)
    assert np.array_equal(table.take(rows).matrix, matrix[rows])
    assert len(table.take(rows[:0])) == 0
    for part in map(attrgetter, ("lean.starts", "lean.codes", "lean.values", "starts", "values")):
        assert np.array_equal(part(table), part(array))


@pytest.mark.parametrize("form", [np.array, _as_table])
@pytest.mark.parametrize("density", [0.05, 1])
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e200])
def test_a_late_value_out_of_range_is_found_in_a_large_matrix(form, density, value):
    matrix = _large_matrix(density)
    matrix[2098, 69] = value
    batch, reasons = ContextBatch.build(form(matrix))
    assert list(reasons) == [2098]
    assert np.array_equal(batch.values, np.delete(matrix, 2098, axis=0).ravel())
