"""Stretches of event time, to take or to leave out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from stream_bandit.times import format_time

if TYPE_CHECKING:  # the settings use this file, and `--help` must not wait for NumPy
    import numpy as np
    from numpy.typing import NDArray

END_OF_TIME = 2**50


class Stretch(NamedTuple):
    """Unix milliseconds from `start` up to, and without, `end`."""

    start: int
    end: int

    def __str__(self) -> str:
        start = format_time(self.start / 1000) if self.start else "the start"
        end = format_time(self.end / 1000) if self.end < END_OF_TIME else "the end"
        return f"{start} to {end}"


def milliseconds(seconds: NDArray[np.float64]) -> NDArray[np.int64]:
    """Rounded down as a record's timestamp is, once the float's own error is gone."""
    whole: NDArray[np.int64] = (seconds * 1e6).round().astype("int64")
    return whole // 1000


def within(stretches: Sequence[Stretch], times: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which of these times, in milliseconds, lie in any stretch."""
    import numpy as np

    if not stretches:
        return np.zeros(np.shape(times), bool)
    starts, ends = np.sort(np.array(stretches, np.int64).reshape(-1, 2), axis=0).T
    begun, ended = (np.searchsorted(edges, times, "right") for edges in (starts, ends))
    return begun > ended
