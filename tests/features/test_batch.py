import contextlib

import numba
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_bandit import InputError
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.context import flatten
from stream_bandit.features.encoder import Encoder, read
from stream_bandit.features.objects import MISSING
from stream_bandit.features.vocabulary import Vocabulary

KEYS = st.sampled_from(["a", "b", "c.d", "c", "é\ud800", "k" * 300])
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-3, 3)
    | st.floats()
    | st.just(10**400)
    | st.sampled_from(["x", "", "1", "v" * 300])
)
ANYTHING = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=6
)
FLAT = st.dictionaries(st.sampled_from("abc"), st.sampled_from([None, True, 0, 2.5, "x", "y"]))
LISTS = st.sampled_from([[1, 2], [None, 2], [3], np.array([4, 5]), np.array([6.0])])
CONTEXTS = st.lists(FLAT) | st.lists(st.dictionaries(KEYS, SCALARS)) | st.lists(ANYTHING)


def rows_of(batch):
    pairs = list(zip([batch.names[code] for code in batch.codes], batch.values, strict=True))
    return [pairs[start:stop] for start, stop in zip(batch.starts, batch.starts[1:], strict=False)]


def meaning(context):
    try:
        return list(zip(*flatten(context), strict=True))
    except InputError:
        return None


def test_what_a_context_means():
    context = {"a": {"b": 2, "c": None}, "tags": ["x", "y", "x"], "v": [0, 7], "new": True}
    assert meaning(context) == [
        ("a.b", 2),
        (("tags", "x"), 1),
        (("tags", "y"), 1),
        ("v.0", 0),
        ("v.1", 7),
        ("new", 1),
    ]
    assert meaning([3, 4]) == meaning(np.array([3, 4])) == [("0", 3), ("1", 4)]


@settings(derandomize=True, deadline=None, max_examples=250)
@given(CONTEXTS)
def test_a_batch_holds_each_contexts_meaning_through_every_operation(contexts):
    batch, reasons = ContextBatch.build(contexts)
    meanings = [meaning(context) for context in contexts]
    assert list(reasons) == [row for row, found in enumerate(meanings) if found is None]
    expected = [found or [] for found in meanings]
    assert rows_of(batch) == expected
    part = ContextBatch.from_bytes(batch.take(np.arange(len(batch))[::-2]).to_bytes())
    assert set(part.names) == {name for row in expected[::-2] for name, _ in row}
    assert rows_of(ContextBatch.concat([part, batch])) == expected[::-2] + expected


@numba.njit
def _read(reader, address):
    return read(reader, address)


@settings(derandomize=True, deadline=None)
@given(st.lists(FLAT | LISTS, max_size=20))
def test_the_encoders_quick_paths_agree_with_the_meaning(contexts):
    vocabulary = Vocabulary(None, ["a", "b", ("a", "x"), ("c", "y"), "1"])
    encoder = Encoder(vocabulary)
    for context in contexts + contexts[::-1]:
        if (length := _read(encoder.reader, id(context))) == MISSING:
            length = encoder.encode(context)
        found = list(zip(encoder.columns[:length], encoder.values[:length], strict=True))
        assert found == [(vocabulary.column(name), value) for name, value in meaning(context)]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.set_column(0, "device", table["device"].dictionary_encode()),
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
        pl.from_arrow,
        lambda table: pl.from_arrow(table).cast({"device": pl.Categorical}),
    ],
)
def test_a_table_gives_the_features_of_its_json_twin(convert, nested):
    rows = [
        {"device": "ios", "visits": 3, "zero": 0.0, "new": True, "blank": None},
        {"device": None, "visits": None, "zero": None, "new": False, "blank": None},
        {"device": "web", "visits": 1, "zero": 0.0, "new": None, "blank": None},
    ]
    if nested:
        rows = [row | {"user": {"age": 3}, "tags": ["x"]} for row in rows]
    batch, reasons = ContextBatch.build(convert(pa.Table.from_pylist(rows)))
    assert not reasons
    assert rows_of(batch) == [meaning(row) for row in rows]


@pytest.mark.parametrize("convert", [np.array, scipy.sparse.coo_array, pd.DataFrame, list])
def test_every_matrix_gives_the_same_rows_and_refusals(convert):
    batch, reasons = ContextBatch.build(convert([[1.0, 2.0], [3.0, np.nan]]))
    assert rows_of(batch) == [[("0", 1), ("1", 2)], []]
    assert reasons[1].startswith('context field "1" is nan')


@pytest.mark.parametrize("rows", [0, 1, 9])
@pytest.mark.parametrize("names", [["a", 1, "c", "d"], ["a", "b", "a", "d"]])
def test_a_short_frame_of_numbers_is_read_as_its_columns_are(rows, names):
    counts = np.arange(rows)
    columns = [counts / 3, counts + 2**60, counts % 2 == 0, (counts / 7).astype(np.float32)]
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1)
    found, _ = ContextBatch.build(frame)
    expected, _ = ContextBatch.build(pa.table(columns, list(map(str, names))))
    assert rows_of(found) == rows_of(expected)


@pytest.mark.parametrize("kind", [*"?bBhHiIlLqQefdg", ">f8", ">i4"])
def test_a_frames_length_does_not_decide_whether_it_is_refused(kind):
    def first_row(rows):
        try:
            batch, _ = ContextBatch.build(pd.DataFrame({"a": np.ones(rows, kind)}))
        except InputError as error:
            return str(error)
        return rows_of(batch)[0]

    assert first_row(3) == first_row(10_001)


def test_limits_are_named():
    endless = {}
    endless["again"] = endless
    wide = {str(key): 1 for key in range(2049)}
    assert "limit of 8 levels" in ContextBatch.build([endless])[1][0]
    for contexts in ([wide], [{"w": wide}], np.ones((1, 2049))):
        assert "the limit is 2,048" in ContextBatch.build(contexts)[1][0]


def test_damaged_bytes_are_refused_or_read_as_a_sound_batch():
    data = ContextBatch.build([{"a": 0.1, "b": "x"}, {"c": 2}])[0].to_bytes()
    for at in range(len(data)):
        with pytest.raises(InputError):
            ContextBatch.from_bytes(data[:at])
        for byte in (0, 3, 127, 255):
            with contextlib.suppress(InputError):
                batch = ContextBatch.from_bytes(data[:at] + bytes([byte]) + data[at + 1 :])
                assert sum(map(len, rows_of(batch))) == len(batch.values)
                assert np.isfinite(batch.values).all()
