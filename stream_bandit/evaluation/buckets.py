"""Sums by bands of a number whose range is not known in advance."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import frexp

import numpy as np

from stream_bandit.compiled import inner
from stream_bandit.model.layout import Floats

#: The sums by band and column, the bands in one unit of the key, and the first band's number.
Grid = tuple[Floats, float, float]


class Buckets:
    """At most `limit` + 1 bands of one width: a power of two, which doubles as the range grows.

    >>> buckets = Buckets(limit=2, columns=1)
    >>> with buckets.covering(np.array([0.0, 1.0])) as (sums, *_):
    ...     sums[:2] += 1
    >>> with buckets.covering(np.array([7.0])) as (sums, *_):
    ...     sums[1] += 1
    >>> buckets.starts, buckets.sums
    (array([0., 4.]), array([[2., 1.]]))
    """

    def __init__(self, limit: int, columns: int) -> None:
        self._limit = limit
        self._low, self._high = np.inf, -np.inf
        self.starts: Floats = np.empty(0)  # of the bands whose first column is positive
        self.sums: Floats = np.empty((columns, 0))

    @contextmanager
    def covering(self, keys: Floats) -> Iterator[Grid]:
        """The sums so far, with room for `add_to_band` at these keys. Each is finite or NaN."""
        self._low = low = float(np.fmin.reduce(keys, initial=self._low))
        self._high = high = float(np.fmax.reduce(keys, initial=self._high))
        if low > high:
            low = high = 0.0
        least = max((high - low) / self._limit, max(high, -low) * 1e-12, 1e-300)
        width = 2.0 ** frexp(least)[1]
        first, sums = float(np.floor(low / width)), np.zeros((self._limit + 1, len(self.sums)))
        np.add.at(sums, (np.floor(self.starts / width) - first).astype(int), self.sums.T)
        yield sums, 1 / width, first
        used = np.flatnonzero(sums[:, 0])
        self.starts, self.sums = (first + used) * width, sums[used].T


@inner
def add_to_band(grid: Grid, key: float, terms: tuple[float, ...]) -> None:
    """A key of NaN is in no band."""
    sums, scale, first = grid
    if not np.isnan(key):
        band = np.uint64(np.int64(np.floor(key * scale) - first))
        for column in range(len(terms)):
            sums[band, column] += terms[column]
