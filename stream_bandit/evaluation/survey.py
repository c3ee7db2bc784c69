"""What one pass tells of a log: its actions, its order, and when each action was on offer."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_bandit.features.joined import Joined
from stream_bandit.ids import Id
from stream_bandit.model.layout import Floats

_SAMPLE_EVERY = 64
# An action was not on offer in a stretch that should have shown it this many times, and did not.
_MISSED_SHOWS = 20


@dataclass
class Shown:
    """An action's rows."""

    action: Id
    count: int = 0
    reward_sum: float = 0.0
    first: float = math.inf
    last: float = -math.inf
    least_propensity: float = 1.0


class Survey:
    def __init__(self) -> None:
        self.shown: dict[str, Shown] = {}  # by the id's text
        self.rows = self.timed_rows = self.rows_with_propensity = 0
        self.longest_menu = 0
        self.in_time_order = True
        self._latest = -math.inf
        self._samples: list[Floats] = []

    @property
    def actions(self) -> list[Id]:
        return [each.action for each in self.shown.values()]

    @property
    def timed(self) -> bool:
        return self.timed_rows == self.rows

    def add(self, chunk: Joined) -> None:
        codes, kinds = chunk.actions.codes, len(chunk.actions.values)
        firsts, lasts, least = np.full(kinds, np.inf), np.full(kinds, -np.inf), np.ones(kinds)
        if (times := chunk.times) is not None:
            self.timed_rows += int(np.isfinite(times).sum())
            self.in_time_order &= bool((np.diff(times, prepend=self._latest) >= 0).all())
            self._latest = times[-1]
            self._samples.append(times[-self.rows % _SAMPLE_EVERY :: _SAMPLE_EVERY].copy())
            np.fmin.at(firsts, codes, times)
            np.fmax.at(lasts, codes, times)
        if (propensities := chunk.details.propensities) is not None:
            self.rows_with_propensity += int(np.isfinite(propensities).sum())
            np.fmin.at(least, codes, propensities)
        if (menus := chunk.details.candidates) is not None:
            self.longest_menu = max(self.longest_menu, *(len(each or ()) for each in menus.values))
        self.rows += len(chunk)
        counts, sums = np.bincount(codes), np.bincount(codes, chunk.rewards)
        for code in np.flatnonzero(counts).tolist():
            action = chunk.actions.values[code]
            shown = self.shown.setdefault(str(action), Shown(action))
            shown.count += int(counts[code])
            shown.reward_sum += float(sums[code])
            shown.first, shown.last = min(shown.first, firsts[code]), max(shown.last, lasts[code])
            shown.least_propensity = min(shown.least_propensity, least[code])

    @cached_property
    def sample_times(self) -> Floats:
        """The times of evenly spaced rows, sorted."""
        return np.sort(np.concatenate([np.empty(0), *self._samples]))

    @cached_property
    def lifetimes(self) -> dict[str, tuple[float, float]]:
        """From when and until when each shown action was on offer, as far as the log tells."""
        return {name: self._lifetime(shown) for name, shown in self.shown.items()}

    def _lifetime(self, shown: Shown) -> tuple[float, float]:
        if not self.timed or self.longest_menu:
            return -math.inf, math.inf
        rate = min(shown.least_propensity, shown.count / self.rows)
        too_long = _MISSED_SHOWS * (1 / (rate * _SAMPLE_EVERY) + 1)
        before = np.searchsorted(self.sample_times, shown.first)
        after = len(self.sample_times) - np.searchsorted(self.sample_times, shown.last, "right")
        return (
            shown.first if before > too_long else -math.inf,
            shown.last if after > too_long else math.inf,
        )
