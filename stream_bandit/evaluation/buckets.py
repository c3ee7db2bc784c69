"""Sums by bands of a number whose range is not known in advance."""

from collections.abc import Sequence
from math import frexp

import numpy as np

from stream_bandit.compiled import kernel
from stream_bandit.model.layout import Floats


class Buckets:
    """At most `limit` + 1 bands of one width: a power of two, which doubles as the range grows.

    >>> buckets = Buckets(limit=2, columns=1)
    >>> buckets.add(np.array([0.0, 1.0]), [np.ones(2)])
    >>> buckets.add(np.array([7.0]), [np.ones(1)])
    >>> buckets.starts, buckets.sums
    (array([0., 4.]), array([[2., 1.]]))
    """

    def __init__(self, limit: int, columns: int) -> None:
        self._limit = limit
        self._low, self._high = np.inf, -np.inf
        self.starts: Floats = np.empty(0)  # of the bands that have rows
        self.sums: Floats = np.empty((columns, 0))

    def add(self, keys: Floats, columns: Sequence[Floats]) -> None:
        """The first column is positive."""
        self._low = low = min(self._low, float(keys.min()))
        self._high = high = max(self._high, float(keys.max()))
        least = max((high - low) / self._limit, max(high, -low) * 1e-12, 1e-300)
        width = 2.0 ** frexp(least)[1]
        first = np.floor(low / width)
        sums = np.zeros((len(columns), self._limit + 1))
        for places, values in ((self.starts, self.sums), (keys, columns)):
            bands = np.floor(places / width) - first
            _add_by_band(sums, bands, tuple(np.require(each, float, ["C", "W"]) for each in values))
        used = np.flatnonzero(sums[0])
        self.starts, self.sums = (first + used) * width, sums[:, used]


@kernel
def _add_by_band(sums: Floats, bands: Floats, columns: tuple[Floats, ...]) -> None:
    for row, band in enumerate(bands):
        for place in range(len(columns)):
            sums[place, np.uint64(band)] += columns[place][row]
