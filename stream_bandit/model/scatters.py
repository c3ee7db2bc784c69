"""Positive semi-definite matrices S, each in a basis of its own where S + λI is quick to solve."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import long_kernel
from stream_bandit.model.cholesky import inverse_root
from stream_bandit.model.layout import Floats, Offsets, row_start
from stream_bandit.model.products import add_root_gram
from stream_bandit.model.tridiagonal import eliminate_each, multiply_each, reduce_each, reflect_each


class Solved(NamedTuple):
    """With R = (S + λI)⁻¹. Each ends in the axes [λ, matrix]."""

    forms: Floats  # cᵀRc, pᵀRc, pᵀRSp, oᵀRc, oᵀRp, oᵀRo
    known: Floats  # the trace of RS
    log_determinant: Floats  # of I + S/λ


class Scatters:
    """Here each is tridiagonal. Vectors go one to a matrix."""

    def __init__(self, packed: Floats, size: int) -> None:
        self._packed, self._size = packed, size
        self.bands, self._reflections = reduce_each(packed, size)

    @property
    def trace(self) -> float:
        return float(self.bands[:, 0].sum())

    def rotate(self, vectors: Floats, *, back: bool = False) -> Floats:
        """Into each one's basis, or back. One vector serves for all."""
        rotated = np.empty((len(self.bands), self._size))
        rotated[:] = vectors
        if vectors.any():
            reflect_each(self._reflections, rotated, back)
        return rotated

    def within(self, rotated: Floats) -> Floats:
        """Vectors that would lie in the range of S but for rounding, cleared of what matters."""
        return rotated

    def times(self, rotated: Floats) -> Floats:
        return multiply_each(self.bands, rotated)

    def solve(self, shifts: Floats, c: Floats, p: Floats, o: Floats) -> Solved:
        """For rotated vectors."""
        found = eliminate_each(self.bands, shifts, c, p, self.times(p), o)
        return Solved(found[:-2], found[-2], found[-1])

    def damp(self, shift: float, rotated: Floats) -> Floats:
        """λR times each vector."""
        return _damp_each(self.bands, shift, rotated)

    def known(self, shift: float) -> Floats:
        """The sum of all RS, packed, in the first basis."""
        return _known(self._packed, self._size, shift)


class ResolvedScatters(Scatters):
    """Here each is diagonal, so that the eigenvalues up to its `floor` can be dropped."""

    def __init__(self, packed: Floats, size: int, floors: Floats) -> None:
        spread, self._vectors = np.linalg.eigh(unpacked(packed, size))
        self._resolved = spread > floors[:, None]
        self.bands = np.stack([spread * self._resolved, np.zeros_like(spread)], axis=1)

    def rotate(self, vectors: Floats, *, back: bool = False) -> Floats:
        bases = self._vectors.mT if back else self._vectors
        return np.ascontiguousarray((vectors[..., None, :] @ bases)[:, 0])

    def within(self, rotated: Floats) -> Floats:
        return rotated * self._resolved

    def known(self, shift: float) -> Floats:
        spread = self.bands[:, :1]
        roots = self._vectors * np.sqrt(spread / (spread + shift))
        return packed_from((roots @ roots.mT).sum(axis=0))


def packed_line(rows: NDArray[Any] | int, columns: NDArray[Any]) -> Offsets:
    """Where these entries lie in a packed matrix."""
    high = np.maximum(rows, columns)
    positions: Offsets = high * (high + 1) // 2 + np.minimum(rows, columns)
    return positions


def packed_from(matrix: Floats) -> Floats:
    packed: Floats = matrix[np.tri(len(matrix), dtype=bool)]
    return packed


def unpacked(packed: Floats, size: int) -> Floats:
    """The full matrices of packed ones."""
    full = np.empty((*packed.shape[:-1], size, size))
    count = math.prod(packed.shape[:-1])
    _unpack(
        np.require(packed, None, ["C", "W"]).reshape(count, packed.shape[-1]),
        full.reshape(count, size, size),
    )
    return full


@long_kernel
def _unpack(packed: Floats, full: Floats) -> None:
    for each in range(len(full)):
        for i in range(full.shape[1]):
            for j in range(i + 1):
                full[each, i, j] = full[each, j, i] = packed[each, row_start(i) + j]


@long_kernel
def scatter_each(sums: Floats, first: int, left: Floats, right: Floats, factors: Floats) -> Floats:
    """diag(factors)·(G − left·rightᵀ)·diag(factors), for each packed G from row `first` on."""
    scatters = np.empty((len(sums), row_start(len(factors))))
    for each in range(len(sums)):
        for i in range(len(factors)):
            source, target = row_start(first + i) + first, row_start(i)
            own, factor = left[each, i], factors[i]
            for j in range(i + 1):
                entry = sums[each, np.uint64(source + j)] - own * right[each, j]
                scatters[each, np.uint64(target + j)] = entry * factor * factors[j]
    return scatters


@long_kernel
def _known(packed: Floats, size: int, shift: float) -> Floats:
    """RS = I − (I + S/λ)⁻¹"""
    known, ones = np.zeros(packed.shape[1]), np.ones(size)
    places: Offsets = np.arange(size)
    for each in range(len(packed)):
        root = inverse_root(packed[each], 1 / shift, places, ones)
        add_root_gram(known, places, root)
    for i in range(size):
        for j in range(i + 1):
            at = np.uint64(row_start(i) + j)
            known[at] = (len(packed) if i == j else 0) - known[at]
    return known


@long_kernel
def _damp_each(bands: Floats, shift: float, vectors: Floats) -> Floats:
    damped, pivots = np.empty(vectors.shape), np.empty(vectors.shape[1])
    for each in range(len(bands)):
        pivot, entry = 1.0, 0.0
        for i in range(len(pivots)):
            ratio = bands[each, 1, i] / pivot
            pivots[i] = pivot = shift + max(bands[each, 0, i] - ratio * bands[each, 1, i], 0.0)
            damped[each, i] = entry = shift * vectors[each, i] - ratio * entry
        later = 0.0
        for i in range(len(pivots) - 1, -1, -1):
            damped[each, i] = (damped[each, i] - later) / pivots[i]
            later = bands[each, 1, i] * damped[each, i]
    return damped
