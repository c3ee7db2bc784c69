import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from stream_bandit.features.arrow import from_doubles, from_texts, is_present, to_doubles
from stream_bandit.features.batch import ContextBatch, MatrixBatch
from stream_bandit.features.matrices import nonzero_entries, side_by_side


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
    assert all(map(np.array_equal, nonzero_entries(matrix), expected))


@pytest.mark.parametrize("shape", [(0, 2), (1, 1), (256, 8), (257, 9), (600, 21)])
def test_columns_are_set_side_by_side_however_they_lie(shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    for columns in (matrix.T, matrix.T.copy()):
        assert np.array_equal(side_by_side(list(columns)), matrix)
