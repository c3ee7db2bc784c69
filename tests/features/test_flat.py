import math
import sys
from collections import OrderedDict
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pytest

from stream_bandit.features.context import MAX_TEXT_LENGTH, flatten
from stream_bandit.features.flat import read_flat

VALUES = [0, -1, 2.5, True, None, 2**70, np.float32(3), np.int64(-1), "a", "b", "", "é\ud800"]


@pytest.mark.parametrize("rows", [0, 1, 300])
def test_each_row_is_what_flatten_gives(rows):
    rng, contexts = np.random.default_rng(rows), []
    for _ in range(rows):
        keys = rng.permutation(30)[: rng.integers(8)]
        contexts.append({f"k{key}": VALUES[rng.integers(len(VALUES))] for key in keys})
    names, (lengths, codes, values) = read_flat(contexts)
    assert (len(lengths), lengths.sum(), len(set(names))) == (rows, len(codes), len(names))
    for context, (start, stop) in zip(contexts, pairwise([0, *lengths.cumsum()]), strict=True):
        found = [names[code] for code in codes[start:stop]], values[start:stop].tolist()
        assert found == flatten(context)


def test_keys_are_named_before_categories_and_each_as_it_first_occurs():
    names, _ = read_flat([{"b": "y", "a": "x"}, {"c": None, "a": "y", "b": "x"}, {"b": "y"}])
    assert names == ["b", "a", "c", ("b", "y"), ("a", "x"), ("a", "y"), ("b", "x")]


def test_a_float_out_of_range_is_left_for_the_caller_to_refuse():
    _, (_, _, values) = read_flat([{"a": math.nan, "b": math.inf}])
    np.testing.assert_array_equal(values, [math.nan, math.inf])


class Text(str):
    __slots__ = ()


LONG = "x" * (MAX_TEXT_LENGTH + 1)


@pytest.mark.parametrize(
    "unusual",
    [
        *(None, [1.0], OrderedDict(a=1), {1: 1}, {Text("a"): 1}, {LONG: 1}),
        *({"a": each} for each in ({}, [], Text("a"), LONG, 10**400, Decimal(1), b"a")),
    ],
)
def test_anything_unusual_is_left_to_flatten(unusual):
    assert read_flat([{"a": "x", LONG[1:]: LONG[1:]}]) is not None
    assert read_flat([{"a": "x"}, unusual]) is None


def test_no_object_is_kept_or_lost():
    key, text = f"key{id(0)}", f"text{id(0)}"
    contexts = [{key: text, f"n{row}": f"t{row}"} for row in range(1_000)]
    read_flat(contexts)
    before = sys.getrefcount(key), sys.getrefcount(text), sys.getallocatedblocks()
    for _ in range(10):
        read_flat(contexts)
    assert (sys.getrefcount(key), sys.getrefcount(text)) == before[:2]
    assert sys.getallocatedblocks() < before[2] + 1_000
