"""Decoded batches that wait to be joined: in memory while they fit, then in a temporary file."""

import tempfile
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_bandit.events.batches import Batch, ImpressionBatch, batch_from_bytes
from stream_bandit.features.batch import ContextBatch, MatrixBatch
from stream_bandit.features.context import Name
from stream_bandit.ids import Coded

MEMORY_BYTES = 96 << 20
_NAME_BYTES = 200  # about what a category or an id takes in Python


class _Written(NamedTuple):
    start: int
    size: int
    names: list[Name]  # of the columns of a matrix that follows the batch, if one does


Stored = Batch | _Written


class Store:
    def __init__(self) -> None:
        self.weight = 0  # the bytes that all would take in memory
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def put(self, batch: Batch) -> Stored:
        batch = _dense(batch)
        self.weight += _weight(batch)
        if self.weight <= MEMORY_BYTES:
            return batch
        start, matrix = self._file.seek(0, 2), None
        if isinstance(batch, ImpressionBatch) and (matrix := _as_it_is(batch.contexts)):
            batch = replace(batch, contexts=ContextBatch.build(np.empty((len(matrix), 0)))[0])
        size = self._file.write(batch.to_bytes())
        if matrix:
            self._file.write(matrix.values.data)
        return _Written(start, size, matrix.names if matrix else [])

    def get(self, stored: Stored) -> Batch:
        if not isinstance(stored, _Written):
            return stored
        self._file.seek(stored.start)
        batch = batch_from_bytes(self._file.read(stored.size))
        if not (stored.names and isinstance(batch, ImpressionBatch)):
            return _dense(batch)
        matrix = np.empty((len(batch.rows), len(stored.names)))
        self._file.readinto(matrix.data)
        return replace(batch, contexts=MatrixBatch(stored.names, matrix))

    def close(self) -> None:
        self._file.close()


def _as_it_is(contexts: ContextBatch) -> MatrixBatch | None:
    """A matrix whose first row needs full precision, which `to_bytes` would not make smaller."""
    if not isinstance(contexts, MatrixBatch):
        return None
    first = contexts.matrix[:1]
    with np.errstate(over="ignore"):
        return contexts if (first.astype(np.float32) != first).any() else None


def _dense(batch: Batch) -> Batch:
    """A matrix is smaller, and quicker to join and to learn."""
    if not isinstance(batch, ImpressionBatch):
        return batch
    contexts = batch.contexts
    # A decoder may have left room for far more, which would be kept too.
    if getattr(contexts.values.base, "nbytes", 0) > 2 * contexts.values.nbytes:
        contexts = contexts.take(np.arange(len(contexts)))
    return replace(batch, contexts=contexts.as_matrix())


def _weight(batch: Batch) -> int:
    if not isinstance(batch, ImpressionBatch):
        return batch.rows.nbytes
    columns = [each for each in vars(batch.details).values() if each is not None]
    names = len(batch.contexts.names)
    names += sum(len(each.values) for each in (batch.actions, *columns) if isinstance(each, Coded))
    arrays = batch.rows, batch.actions.codes, batch.contexts, batch.details
    cells = len(batch.rows) * len(columns)
    return sum(each.nbytes for each in arrays) + 8 * cells + _NAME_BYTES * names
