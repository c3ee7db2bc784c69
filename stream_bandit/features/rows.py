"""Many contexts as compressed sparse rows, and the readers of lists and matrices."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError
from stream_bandit.features.context import MAX_MAGNITUDE, Name, flatten
from stream_bandit.features.flat import read_flat
from stream_bandit.features.matrices import Columns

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
    if flat := read_flat(contexts if type(contexts) is list else list(contexts)):
        return Rows(flat[0], *flat[1], {})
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
    codes = np.fromiter(map(code_of.__getitem__, all_names), np.int32, len(all_names))
    return Rows(list(code_of), lengths, codes, np.array(all_values, np.float64), reasons)
