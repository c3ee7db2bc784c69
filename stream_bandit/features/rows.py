"""Many contexts as compressed sparse rows, and the readers of lists and matrices."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, compress, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError
from stream_bandit.features.context import MAX_MAGNITUDE, MAX_TEXT_LENGTH, Name, flatten
from stream_bandit.features.matrices import Columns

_NUMBER, _TEXT, _NULL = range(3)
_KINDS = {float: _NUMBER, int: _NUMBER, bool: _NUMBER, str: _TEXT, type(None): _NULL}
SAFE_SQUARES = MAX_MAGNITUDE**2 / 2


class Rows(NamedTuple):
    """Rows as read. Their lengths and the range of their values are yet to be checked."""

    names: list[Name]
    lengths: NDArray[np.int64]
    codes: NDArray[np.int32]
    values: NDArray[np.float64]
    reasons: dict[int, str]


class Matrix(NamedTuple):
    """Rows that all have the same features. The range of their values is yet to be checked."""

    names: list[Name]
    values: NDArray[np.float64]  # [row, name], in C order

    def rows(self) -> Rows:
        rows, width = self.values.shape
        codes = np.tile(np.arange(width, dtype=np.int32), rows)
        return Rows(self.names, np.full(rows, width), codes, self.values.ravel(), {})


class Table(NamedTuple):
    """A `Matrix` that is still in columns."""

    names: list[Name]
    columns: Columns


def all_in_range(values: NDArray[np.float64]) -> bool:
    with np.errstate(all="ignore"):
        if values @ values < SAFE_SQUARES:  # one pass settles nearly every case
            return True
    return bool(values.min(initial=0) >= -MAX_MAGNITUDE and values.max(initial=0) <= MAX_MAGNITUDE)


def read_list(contexts: Sequence[Any]) -> Rows:
    try:
        return _read_flat_objects(contexts) or _read_each(contexts)
    except TypeError, ValueError, KeyError, OverflowError:
        return _read_each(contexts)


def read_array(matrix: NDArray[Any]) -> Rows | Matrix:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        if (matrix.dtype.kind == "O" and matrix.ndim) or matrix.shape == (0,):
            return read_list(matrix.tolist())
        raise InputError(
            f"contexts are an array of {matrix.dtype} with shape {matrix.shape}, "
            "expected numbers in two dimensions"
        )
    # A read-only array is copied too, as the kernels would be compiled anew for it.
    values = np.require(matrix, np.float64, ["C", "A", "W", "E"])
    return Matrix([str(column) for column in range(matrix.shape[1])], values)


def read_sparse(matrix: Any) -> Rows:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError("contexts are a sparse array, expected real numbers in two dimensions")
    matrix = matrix.tocsr()
    columns, codes = range(matrix.shape[1]), matrix.indices
    if len(columns) > len(codes):
        columns, codes = np.unique(codes, return_inverse=True)  # type: ignore[assignment]
    lengths = np.diff(matrix.indptr).astype(np.int64)
    names: list[Name] = [str(column) for column in columns]
    return Rows(names, lengths, codes.astype(np.int32), matrix.data.astype(np.float64), {})


def _read_each(contexts: Sequence[Any]) -> Rows:
    code_of: dict[Name, int] = defaultdict(count().__next__)
    lengths = np.zeros(len(contexts), np.int64)
    all_names: list[Name] = []
    all_values: list[float] = []
    reasons = {}
    for row, context in enumerate(contexts):
        try:
            names, values = flatten(context)
        except InputError as error:
            reasons[row] = str(error)
        else:
            lengths[row] = len(names)
            all_names += names
            all_values += values
    codes = _encode(all_names, code_of)
    return Rows(list(code_of), lengths, codes, np.array(all_values, np.float64), reasons)


def _read_flat_objects(contexts: Sequence[Any]) -> Rows | None:
    """The usual case, with every loop in C. Anything unusual gives None or raises."""
    if not set(map(type, contexts)) <= {dict}:  # a subclass may give its keys in another order
        return None
    items = list(chain.from_iterable(map(dict.values, contexts)))
    keys = list(chain.from_iterable(contexts))
    lengths = np.fromiter(map(len, contexts), np.int64, len(contexts))
    code_of: dict[Name, int] = defaultdict(count().__next__)
    if contexts and keys == list(contexts[0]) * len(contexts):
        codes = np.tile(_encode(list(contexts[0]), code_of), len(contexts))
    else:
        codes = _encode(keys, code_of)
    if not all(type(key) is str and len(key) <= MAX_TEXT_LENGTH for key in code_of):
        return None
    if set(map(type, items)) <= {float, int, bool}:
        return Rows(list(code_of), lengths, codes, np.frombuffer(array("d", items)), {})

    kinds = np.frombuffer(bytes(map(_KINDS.__getitem__, map(type, items))), np.uint8)
    is_text, is_number, present = kinds == _TEXT, kinds == _NUMBER, kinds != _NULL
    texts = list(compress(items, is_text.tobytes()))
    if max(map(len, texts), default=0) > MAX_TEXT_LENGTH:
        return None
    codes[is_text] = _encode(
        list(zip(compress(keys, is_text.tobytes()), texts, strict=True)), code_of
    )
    values = np.ones(len(items))
    values[is_number] = array("d", list(compress(items, is_number.tobytes())))
    if not present.all():
        row_of = np.repeat(np.arange(len(lengths)), lengths)
        lengths = np.bincount(row_of[present], minlength=len(lengths))
        codes, values = codes[present], values[present]
    return Rows(list(code_of), lengths, codes, values, {})


def _encode(names: Sequence[Name], code_of: dict[Name, int]) -> NDArray[np.int32]:
    return np.fromiter(map(code_of.__getitem__, names), np.int32, len(names))
