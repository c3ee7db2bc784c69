"""Kernels that bring a matrix of contexts from one form to another."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy.typing import NDArray

from stream_bandit.compiled import long_kernel

#: Where each row's entries start, their columns and their values.
Nonzero = tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float64]]

_FIRST_ROOM = 1 / 16  # of all values
# A square has a cache line of each of its rows, and a tile enough of a column to be read in order.
_SQUARE, _TILE_ROWS = 8, 256
_PIECE_VALUES = 2**16  # which stay in the cache


@intrinsic  # type: ignore[untyped-decorator]
def doubles_at(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.float64)(types.intp), emit


def emit_prefetch(builder: Any, data: Any, at: Any, cache: int = 1) -> None:
    """Into the first cache, or a later one."""
    address = builder.bitcast(builder.gep(data, [at]), cgutils.voidptr_t)
    to_read, to_keep, of_data = map(ir.IntType(32), (0, 4 - cache, 1))
    arguments = address, to_read, to_keep, of_data
    kind = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments
    )


def transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Emit the transpose of a square of LLVM vectors."""
    lanes = len(rows)
    order = [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)]
    masks = [ir.VectorType(ir.IntType(32), lanes)(each) for each in (order[:lanes], order[lanes:])]
    for _ in range(lanes.bit_length() - 1):  # a riffle moves one bit from the row to the column
        pairs = zip(rows[: lanes // 2], rows[lanes // 2 :], strict=True)
        rows = [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]
    return rows


@intrinsic  # type: ignore[untyped-decorator]
def _turn_square(
    typing: Any, addresses: Any, left: Any, row: Any, out: Any, at: Any, step: Any
) -> Any:
    """out[at + i · step + j] = the entry `row` + i of the column `left` + j, in registers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sources, left, row, target, at, step = arguments
        sources = builder.gep(context.make_array(addresses)(context, builder, sources).data, [left])
        target = context.make_array(out)(context, builder, target).data
        line = ir.VectorType(ir.DoubleType(), _SQUARE).as_pointer()
        down = builder.mul(row, row.type(8))
        starts = (builder.load(builder.gep(sources, [row.type(j)])) for j in range(_SQUARE))
        lines = [
            builder.load(builder.inttoptr(builder.add(s, down), line), align=8) for s in starts
        ]
        for each in transposed(builder, lines):
            emit_prefetch(builder, target, builder.add(at, at.type(2 * _SQUARE)))
            builder.store(each, builder.bitcast(builder.gep(target, [at]), line), align=8)
            at = builder.add(at, step)

    return types.none(addresses, types.intp, types.intp, out, types.intp, types.intp), emit


@long_kernel
def _turn(addresses: NDArray[np.intp], matrix: NDArray[np.float64], summed: bool) -> float:
    """If `summed`, returns the sum of the squares, which costs less while they are in the cache."""
    (rows, width), out, squares = matrix.shape, matrix.ravel(), 0.0
    for top in range(0, rows, _TILE_ROWS):
        bottom = min(top + _TILE_ROWS, rows)
        whole = top if width < _SQUARE else bottom - bottom % _SQUARE
        for start in range(0, width, _SQUARE):
            left = min(start, width - _SQUARE)
            for row in range(top, whole, _SQUARE):
                _turn_square(addresses, left, row, out, row * width + left, width)
        for column in range(width):
            source = doubles_at(addresses[column])
            for row in range(whole, bottom):
                matrix[np.uint64(row), column] = source[row]
        for at in range(top * width, bottom * width if summed else 0):
            squares += out[np.uint64(at)] ** 2
    return squares


class Columns:
    """Equally long, and at least one. A kernel can take so many only by address."""

    def __init__(self, columns: list[NDArray[np.float64]]) -> None:
        self.rows, self.width = len(columns[0]), len(columns)
        self._held = [np.require(c, np.float64, ["C", "A"]).reshape(self.rows) for c in columns]
        self.addresses = np.array([each.ctypes.data for each in self._held], np.intp)

    def side_by_side(self, rows: int) -> tuple[NDArray[np.float64], float]:
        """At most so many of the first rows as a matrix, and the sum of their squares."""
        matrix = np.empty((min(rows, self.rows), self.width))
        return matrix, _turn(self.addresses, matrix, True)

    def in_pieces(self, rows: int) -> Iterator[NDArray[np.float64]]:
        """As matrices of a multiple of so many rows, each of which overwrites the one before."""
        rows *= max(_PIECE_VALUES // (rows * self.width), 1)
        size = min(rows, self.rows) * self.width
        room = np.empty(size + _SQUARE)
        # A store that lies across two cache lines takes twice as long.
        matrix = room[-room.ctypes.data // 8 % _SQUARE :][:size].reshape(-1, self.width)
        for first in range(0, self.rows, rows):
            piece = matrix[: self.rows - first]
            _turn(self.addresses + 8 * first, piece, False)
            yield piece

    def take(self, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.stack([column[rows] for column in self._held], axis=1)

    def nonzero_entries(self) -> Nonzero:
        return _nonzero_of(self.in_pieces(_SQUARE), self.rows, self.width)


@long_kernel
def _take_nonzero(
    matrix: NDArray[np.float64],
    first: int,
    starts: NDArray[np.int64],
    codes: NDArray[np.int32],
    values: NDArray[np.float64],
) -> int:
    """From row `first` on, while a whole row would fit. Returns the first row that is left."""
    width, count = matrix.shape[1], starts[first]
    for row in range(first, len(matrix)):
        if count + width > len(codes):
            return row
        for left in range(0, width, 64):
            # A branch for each value would be mispredicted at each one that is set.
            mask = np.uint64(0)
            for bit in range(min(64, width - left)):
                mask |= np.uint64(matrix[row, np.uint64(left + bit)] != 0) << np.uint64(bit)
            while mask:
                column = np.uint64(left) + trailing_zeros(mask)
                codes[np.uint64(count)], values[np.uint64(count)] = column, matrix[row, column]
                count, mask = count + 1, mask & (mask - np.uint64(1))
        starts[row + 1] = count
    return len(matrix)


def nonzero_entries(matrix: NDArray[np.float64]) -> Nonzero:
    return _nonzero_of([matrix], *matrix.shape)


def _nonzero_of(matrices: Iterable[NDArray[np.float64]], rows: int, width: int) -> Nonzero:
    """Of matrices that, one above the other, have this shape."""
    starts, first = np.zeros(rows + 1, np.int64), 0
    codes, values = np.empty(0, np.int32), np.empty(0)
    for matrix in matrices:
        done = _take_nonzero(matrix, 0, starts[first:], codes, values)
        while done < len(matrix):
            room = 2 * len(codes) + int(_FIRST_ROOM * rows * width) + width
            old_codes, old_values = codes, values
            codes, values = np.empty(room, np.int32), np.empty(room)
            codes[: len(old_codes)], values[: len(old_values)] = old_codes, old_values
            done = _take_nonzero(matrix, done, starts[first:], codes, values)
        first += done
    return starts, codes[: starts[-1]], values[: starts[-1]]
