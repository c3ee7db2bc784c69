"""A batch of contexts as the kernels read it: in a model's columns, and without needless copies."""

from typing import NamedTuple

import numpy as np

from stream_bandit.compiled import compiler
from stream_bandit.features.batch import ContextBatch, MatrixBatch
from stream_bandit.features.vocabulary import DROPPED, FIRST_FEATURE
from stream_bandit.model.layout import MIN_MAGNITUDE, Floats, Ints, Offsets

#: For loops over rows that allocate nothing. Counting references would be most of their time.
row_kernel = compiler(nogil=True, _nrt=False, forceinline=True, error_model="numpy")
_DENSE_FROM = 0.25


class Entries(NamedTuple):
    """Without `starts` and `columns`, each row of `values` has all features in their order."""

    columns: Ints
    values: Floats
    starts: Offsets


def sparse_entries(contexts: ContextBatch, columns: Ints) -> Entries:
    """`columns` are those of the names."""
    lean = contexts.lean
    return Entries(columns.take(lean.codes), lean.values, lean.starts)


def lies_as_in_model(contexts: ContextBatch, columns: Ints, size: int) -> bool:
    """Whether it is a matrix of all the model's features, in their order."""
    return isinstance(contexts, MatrixBatch) and np.array_equal(
        columns, np.arange(FIRST_FEATURE, size)
    )


def dense_entries(contexts: ContextBatch, columns: Ints, size: int) -> Entries:
    """For `write_row` alone, which also reads a matrix as it is."""
    if lies_as_in_model(contexts, columns, size):
        return Entries(np.empty(0, np.int32), contexts.values, np.empty(0, np.int64))
    return sparse_entries(contexts, columns)


def is_dense(contexts: ContextBatch, size: int) -> bool:
    """Whether whole rows of the model's size are less work than their entries one by one."""
    nonzero = contexts.entries * contexts.nonzero_share / len(contexts)
    return _DENSE_FROM * size < nonzero + FIRST_FEATURE


@row_kernel
def write_row(
    columns: Ints,
    values: Floats,
    starts: Offsets,
    row: int,
    size: int,
    z: Floats,
    at: int,
    step: int,
) -> None:
    """Write each feature of a row, set or not, to z[at + column · step]."""
    if not len(starts):
        first = row * (size - FIRST_FEATURE) - FIRST_FEATURE
        for column in range(FIRST_FEATURE, size):
            value = values[np.uint64(first + column)]
            z[np.uint64(at + column * step)] = value if abs(value) >= MIN_MAGNITUDE else 0.0
        return
    for column in range(FIRST_FEATURE, size):
        z[np.uint64(at + column * step)] = 0.0
    for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        if columns[entry] > DROPPED and abs(values[entry]) >= MIN_MAGNITUDE:
            z[np.uint64(at + columns[entry] * step)] += values[entry]
