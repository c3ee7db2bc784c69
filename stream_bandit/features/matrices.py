"""Kernels that bring a matrix of contexts from one form to another."""

from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy.typing import NDArray

from stream_bandit.compiled import long_kernel

_FIRST_ROOM = 16  # entries to a row
# A tile has a cache line of each of its rows, and enough of each column to be read in order.
_TILE_COLUMNS, _TILE_ROWS = 8, 256


@intrinsic  # type: ignore[untyped-decorator]
def _doubles_at(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.float64)(types.intp), emit


@long_kernel
def _turn(addresses: NDArray[np.intp], matrix: NDArray[np.float64]) -> None:
    rows, width = matrix.shape
    for top in range(0, rows, _TILE_ROWS):
        if width < _TILE_COLUMNS:  # such short rows would be mostly the ends of their loops
            for column in range(width):
                source = _doubles_at(addresses[column])
                for row in range(top, min(top + _TILE_ROWS, rows)):
                    matrix[np.uint64(row), column] = source[row]
            continue
        for left in range(0, width, _TILE_COLUMNS):
            for row in range(top, min(top + _TILE_ROWS, rows)):
                for column in range(left, min(left + _TILE_COLUMNS, width)):
                    value = _doubles_at(addresses[np.uint64(column)])[row]
                    matrix[np.uint64(row), np.uint64(column)] = value


def side_by_side(columns: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    """The matrix of columns that are equally long. A kernel can take so many only by address."""
    matrix = np.empty((len(columns[0]), len(columns)))
    held = [np.require(each, np.float64, ["C", "A"]).reshape(len(matrix)) for each in columns]
    _turn(np.array([each.ctypes.data for each in held], np.intp), matrix)
    return matrix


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


def nonzero_entries(
    matrix: NDArray[np.float64],
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float64]]:
    """Where each row's entries start, their columns and their values."""
    starts, done = np.zeros(len(matrix) + 1, np.int64), 0
    codes, values = np.empty(0, np.int32), np.empty(0)
    while done < len(matrix):
        room = 2 * len(codes) + _FIRST_ROOM * len(matrix) + matrix.shape[1]
        old_codes, old_values = codes, values
        codes, values = np.empty(room, np.int32), np.empty(room)
        codes[: len(old_codes)], values[: len(old_values)] = old_codes, old_values
        done = _take_nonzero(matrix, done, starts, codes, values)
    return starts, codes[: starts[-1]], values[: starts[-1]]
