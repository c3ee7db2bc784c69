"""Many contexts in columnar form, independent of any model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError, quote
from stream_bandit.features.context import (
    MAX_CONTEXT_FEATURES,
    MAX_MAGNITUDE,
    Name,
    out_of_range,
    place,
    too_many,
)
from stream_bandit.features.matrices import Columns, nonzero_entries
from stream_bandit.features.packing import pack, unpack
from stream_bandit.features.rows import (
    SAFE_SQUARES,
    Matrix,
    Rows,
    Table,
    all_in_range,
    read_array,
    read_list,
    read_sparse,
)
from stream_bandit.ids import Coded

_SAMPLE, _LEAN_BELOW = 2**14, 0.25

#: Whether all values are surely in range. If not, they are checked as usual.
type Voucher = Callable[[MatrixBatch], bool]


@dataclass(frozen=True, eq=False)
class ContextBatch:
    """Valid contexts. Row i has the features `names[codes[j]]`, of value `values[j]`, for j from
    `starts[i]` up to `starts[i + 1]`. Zeros are kept, and a name may go unused.

    >>> batch, reasons = ContextBatch.build([{"device": "ios"}, {"visits": float("nan")}])
    >>> len(batch), list(reasons)
    (2, [1])
    """

    names: list[Name]
    starts: NDArray[np.int64]
    codes: NDArray[np.int32]
    values: NDArray[np.float64]

    @classmethod
    def build(
        cls, contexts: Any, vouch: Voucher | None = None
    ) -> tuple[ContextBatch, dict[int, str]]:
        """Read any form of many contexts. An invalid row is left empty, with its reason.

        The batch may share the memory of an array or a table that it is given. A caller who
        must read a dense one anyway can `vouch` for it, which spares a pass.
        """
        if isinstance(contexts, cls):
            return contexts, {}
        if not isinstance(read := _read(contexts), Rows):
            batch, in_range = (
                _from_table(read, vouch) if isinstance(read, Table) else _from_matrix(read, vouch)
            )
            if in_range and 0 < len(read.names) <= MAX_CONTEXT_FEATURES:
                return batch, {}
            read = Matrix(read.names, batch.matrix).rows()
        names, lengths, codes, values, reasons = read
        starts = starts_of(lengths)
        for row in np.flatnonzero(lengths > MAX_CONTEXT_FEATURES).tolist():
            reasons[row] = too_many(int(lengths[row]))
        if not all_in_range(values):
            entries = np.flatnonzero(~(np.abs(values) <= MAX_MAGNITUDE))
            rows = np.searchsorted(starts, entries, side="right") - 1
            for row, entry in zip(rows.tolist(), entries.tolist(), strict=True):
                if row not in reasons:
                    reasons[row] = out_of_range(values[entry], place(names[codes[entry]]))
        if reasons:
            valid = np.ones(len(lengths), bool)
            valid[list(reasons)] = False
            kept = np.repeat(valid, lengths)
            starts, codes, values = starts_of(lengths * valid), codes[kept], values[kept]
        return cls(names, starts, codes, values), dict(sorted(reasons.items()))

    @classmethod
    def concat(cls, batches: Iterable[ContextBatch]) -> ContextBatch:
        parts = list(batches) or [cls.build([])[0]]
        if len(parts) == 1:
            return parts[0]
        matrices = [
            p.matrix for p in parts if isinstance(p, MatrixBatch) and p.names == parts[0].names
        ]
        if len(matrices) == len(parts):
            return MatrixBatch(parts[0].names, np.concatenate(matrices))
        compact = (part.compact() for part in parts)
        names = Coded.concat(Coded(part.names, part.codes) for part in compact)
        starts = starts_of(np.concatenate([np.diff(part.starts) for part in parts]))
        values = np.concatenate([part.values for part in parts])
        return cls(names.values, starts, names.codes, values)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + self.codes.nbytes + self.values.nbytes

    @property
    def entries(self) -> int:
        return len(self.values)

    @cached_property
    def nonzero_share(self) -> float:
        """Of the values, going by the first ones."""
        sample = self.values[:_SAMPLE]
        return int(np.count_nonzero(sample)) / max(len(sample), 1)

    @property
    def lean(self) -> ContextBatch:
        """The same rows and names, with or without the zeros, whichever is quicker to read."""
        return self

    def as_matrix(self) -> ContextBatch:
        """The same rows as a `MatrixBatch`, if each has every name in order. Else itself."""
        width = len(self.names)
        if not 0 < len(self.codes) == len(self) * width or (np.diff(self.starts) != width).any():
            return self
        repeats = np.array_equal(self.codes[width:], self.codes[:-width])
        if not (repeats and np.array_equal(self.codes[:width], np.arange(width))):
            return self
        return MatrixBatch(self.names, self.values.reshape(-1, width))

    def pieces(self, rows: int) -> Iterator[tuple[slice, ContextBatch]]:
        """Its rows in runs of a multiple of `rows`, each valid only until the next."""
        yield slice(None), self

    def take(self, rows: NDArray[np.int64]) -> Self:
        firsts = self.starts[rows]
        lengths = self.starts[1:][rows] - firsts
        starts = starts_of(lengths)
        if len(rows) and (width := int(lengths[0])) and (np.diff(self.starts) == width).all():
            codes = self.codes.reshape(-1, width).take(rows, axis=0)
            values = self.values.reshape(-1, width).take(rows, axis=0)
            return type(self)(self.names, starts, codes.ravel(), values.ravel())
        entries = entries_of(firsts, starts)
        return type(self)(self.names, starts, self.codes.take(entries), self.values.take(entries))

    def compact(self) -> ContextBatch:
        """The same rows without the names that none of them uses."""
        used = np.zeros(len(self.names), bool)
        # In a dense batch the first rows already use every name.
        for codes in (self.codes[: 4 * len(used)], self.codes):
            used[codes] = True
            if used.all():
                return self
        names = [self.names[code] for code in np.flatnonzero(used).tolist()]
        codes = (np.cumsum(used, dtype=np.int32) - 1)[self.codes]
        return type(self)(names, self.starts, codes, self.values)

    def to_bytes(self) -> bytes:
        batch = self.compact()
        return pack(Rows(batch.names, np.diff(batch.starts), batch.codes, batch.values, {}))

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> Self:
        names, lengths, codes, values, _ = unpack(data)
        return cls(names, starts_of(lengths), codes, values)


class MatrixBatch(ContextBatch):
    """A batch whose rows all have every name, in order. `starts` and `codes` are made on use."""

    matrix: NDArray[np.float64]
    #: The stats of its columns, once a learner has found them.
    observed: NDArray[np.float64] | None = None
    #: What its rows add to a model, if a learner found that along with those stats.
    summed: object = None

    def __init__(self, names: list[Name], matrix: NDArray[np.float64]) -> None:
        vars(self).update(names=names, matrix=matrix, values=matrix.ravel())

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        return np.arange(0, self.entries + 1, len(self.names), dtype=np.int64)

    @cached_property
    def codes(self) -> NDArray[np.int32]:
        return np.arange(len(self.names), dtype=np.int32)[None].repeat(len(self), axis=0).ravel()

    @property
    def lean(self) -> ContextBatch:
        return self if self.nonzero_share > _LEAN_BELOW else self._without_zeros

    @cached_property
    def _without_zeros(self) -> ContextBatch:
        return ContextBatch(self.names, *nonzero_entries(self.matrix))

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def entries(self) -> int:
        return len(self) * len(self.names)

    @property
    def nbytes(self) -> int:
        return 8 * self.entries

    def as_matrix(self) -> ContextBatch:
        return self

    def first_rows(self, count: int) -> NDArray[np.float64]:
        return self.matrix[:count]

    def take(self, rows: NDArray[np.int64]) -> MatrixBatch:
        return MatrixBatch(self.names, self.matrix.take(rows, axis=0))

    def compact(self) -> ContextBatch:
        return self if len(self) else ContextBatch([], self.starts, self.codes, self.values)


class TableBatch(MatrixBatch):
    """It is still in columns. Fresh memory for all of the matrix costs as much as turning it."""

    columns: Columns

    def __init__(self, names: list[Name], columns: Columns, share: float) -> None:
        vars(self).update(names=names, columns=columns, nonzero_share=share)

    @cached_property
    def matrix(self) -> NDArray[np.float64]:  # type: ignore[override]
        return self.first_rows(len(self))

    @cached_property
    def values(self) -> NDArray[np.float64]:
        return self.matrix.ravel()

    def __len__(self) -> int:
        return self.columns.rows

    def first_rows(self, count: int) -> NDArray[np.float64]:
        return self.columns.side_by_side(count)[0]

    def pieces(self, rows: int) -> Iterator[tuple[slice, ContextBatch]]:
        first = 0
        for matrix in self.columns.in_pieces(rows):
            yield slice(first, first + len(matrix)), MatrixBatch(self.names, matrix)
            first += len(matrix)

    def take(self, rows: NDArray[np.int64]) -> MatrixBatch:  # type: ignore[override]
        return MatrixBatch(self.names, self.columns.take(rows))


class _MostlyZeros(MatrixBatch):
    """It keeps only the values that are set. The matrix too is made on use."""

    def __init__(self, lean: ContextBatch, share: float) -> None:
        vars(self).update(names=lean.names, _without_zeros=lean, nonzero_share=share)

    @cached_property
    def matrix(self) -> NDArray[np.float64]:  # type: ignore[override]
        return _with_zeros(self.lean)

    @cached_property
    def values(self) -> NDArray[np.float64]:
        return self.matrix.ravel()

    def __len__(self) -> int:
        return len(self.lean)

    def take(self, rows: NDArray[np.int64]) -> MatrixBatch:  # type: ignore[override]
        return MatrixBatch(self.names, _with_zeros(self.lean.take(rows)))


def _with_zeros(lean: ContextBatch) -> NDArray[np.float64]:
    matrix = np.zeros((len(lean), len(lean.names)))
    firsts = np.arange(len(lean)) * len(lean.names)
    matrix.ravel()[np.repeat(firsts, np.diff(lean.starts)) + lean.codes] = lean.values
    return matrix


def _from_matrix(read: Matrix, vouch: Voucher | None) -> tuple[MatrixBatch, bool]:
    """The batch, and whether all of its values are in range."""
    batch = MatrixBatch(*read)
    lean = batch.lean if batch.entries > _SAMPLE else batch
    return batch, bool(vouch and lean is batch and vouch(batch)) or all_in_range(lean.values)


def _from_table(read: Table, vouch: Voucher | None) -> tuple[MatrixBatch, bool]:
    names, columns = read
    matrix, squares = columns.side_by_side(_SAMPLE // columns.width + 1)
    if len(matrix) < columns.rows:
        if (share := MatrixBatch(names, matrix).nonzero_share) <= _LEAN_BELOW:
            lean = ContextBatch(names, *columns.nonzero_entries())
            return _MostlyZeros(lean, share), all_in_range(lean.values)
        if vouch and vouch(batch := TableBatch(names, columns, share)):
            return batch, True
        matrix, squares = columns.side_by_side(columns.rows)
    return MatrixBatch(names, matrix), squares < SAFE_SQUARES or all_in_range(matrix.ravel())


def _read(contexts: Any) -> Rows | Matrix | Table:
    if isinstance(contexts, np.ndarray):
        return read_array(contexts)
    if hasattr(contexts, "tocsr"):
        return read_sparse(contexts)
    if hasattr(contexts, "columns"):
        from stream_bandit.features.tables import read_table  # Arrow is slow to import

        return read_table(contexts)
    if not isinstance(contexts, Iterable) or isinstance(contexts, Mapping | str | bytes):
        raise InputError(f"contexts are {quote(contexts)}, expected a list, a matrix or a table")
    return read_list(contexts if isinstance(contexts, Sequence) else list(contexts))


def starts_of(lengths: NDArray[Any]) -> NDArray[np.int64]:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=starts[1:])
    return starts


def entries_of(firsts: NDArray[np.int64], starts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where each entry comes from, when the runs that begin at `firsts` are moved to `starts`.

    >>> entries_of(np.array([7, 2]), np.array([0, 2, 5]))
    array([7, 8, 2, 3, 4])
    """
    return np.repeat(firsts - starts[:-1], starts[1:] - starts[:-1]) + np.arange(starts[-1])
