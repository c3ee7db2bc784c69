"""The inverse of B = I + (a positive semi-definite matrix), by blocks so that BLAS does the work.

LAPACK would give up on a pivot that rounding has spoiled. Here it is mended.
"""

import math

import numpy as np

from stream_bandit.compiled import inner
from stream_bandit.model.layout import Floats, add_scaled, dot, row_start

_ROUNDING = 1e-15
_ROOT_ROWS, _SQUARE_ROWS = 24, 48


@inner
def _part(matrix: Floats, top: int, bottom: int, left: int, right: int) -> Floats:
    part = np.empty((bottom - top, right - left))
    for i in range(bottom - top):
        for j in range(right - left):
            part[i, j] = matrix[np.uint64(top + i), np.uint64(left + j)]
    return part


@inner
def inverse_root(matrix: Floats, size: int) -> Floats:
    """L⁻¹ in full, where LLᵀ is the packed `matrix`, which is spoiled.

    While it runs, the result also holds Lᵀ to the right of the rows that are done.
    """
    root = np.zeros((size, size))
    flat = root.reshape(size * size)
    for top in range(0, size, _ROOT_ROWS):
        end = min(top + _ROOT_ROWS, size)
        known = _part(root, 0, top, top, end)
        for i in range(top):
            for j in range(end - top):
                root[i, np.uint64(top + j)] = 0.0
        used = np.zeros((end - top, end - top))
        if top:
            np.dot(known.T, known, used)
            np.dot(known.T, root[:top], root[top:end])
        for j in range(end, size):
            for i in range(top, end):
                root[np.uint64(i), np.uint64(j)] -= matrix[np.uint64(row_start(j) + i)]
        for i in range(top, end):
            # The row is now minus its right-hand side, and goes on to forward substitution.
            row, root[i, i] = row_start(i) + top, -1.0
            for j in range(i - top):
                other = row_start(top + j) + top
                left = matrix[row + j] - used[i - top, j] - dot(matrix, row, matrix, other, j)
                matrix[row + j] = left / matrix[other + j]
                add_scaled(flat, i * size, matrix[row + j], flat, (top + j) * size, size)
            # A true pivot is at least 1. One below the rounding error would only magnify that.
            whole = matrix[row + i - top]
            pivot = whole - used[i - top, i - top] - dot(matrix, row, matrix, row, i - top)
            matrix[row + i - top] = math.sqrt(max(pivot, 1.0, _ROUNDING * (i + 1) * whole))
            factor = -1 / matrix[row + i - top]
            for j in range(size):
                flat[np.uint64(i * size + j)] *= factor
    return root


@inner
def square(root: Floats, matrix: Floats) -> None:
    """The packed `matrix` = rootᵀ·root, for a lower triangular root."""
    size = len(root)
    for top in range(0, size, _SQUARE_ROWS):
        end = min(top + _SQUARE_ROWS, size)
        rows = np.empty((end - top, end))
        np.dot(_part(root, top, size, top, end).T, _part(root, top, size, 0, end), rows)
        for i in range(end - top):
            for j in range(top + i + 1):
                matrix[np.uint64(row_start(top + i) + j)] = rows[i, j]
