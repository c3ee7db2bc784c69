"""What one pass tells of a log: its actions, its order, and when each action was on offer."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_bandit.features.catalogue import Features
from stream_bandit.features.joined import Joined
from stream_bandit.ids import Id
from stream_bandit.model.layout import Floats
from stream_bandit.policy.forecast import each_context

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
        self.paged = self.slotted = False
        #: The features that each action was first logged with, where candidates have none.
        self.features: dict[Id, Features] = {}
        self._shelves: dict[str, dict[str, Id]] = {}
        self._least_slot = np.ones(2)
        self._latest = -math.inf
        self._samples: list[Floats] = []

    @property
    def actions(self) -> list[Id]:
        return [each.action for each in self.shown.values()]

    @property
    def timed(self) -> bool:
        return self.timed_rows == self.rows

    @property
    def shelved(self) -> bool:
        return bool(self._shelves)

    @property
    def origin(self) -> tuple[float, float]:
        """What the log calls its top row and first position: 1, unless it has a lower one."""
        row, position = self._least_slot.tolist()
        return row, position

    def shelf_items(self, shelf: Id) -> tuple[Id, ...]:
        return tuple(self._shelves.get(str(shelf), {}).values())

    def add(self, chunk: Joined) -> None:
        self._add_slots(chunk)
        self._add_features(chunk)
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

    def _add_slots(self, chunk: Joined) -> None:
        details, actions = chunk.details, chunk.actions
        self.paged |= details.pages is not None
        for axis, column in enumerate((details.rows, details.positions)):
            if column is not None and np.isfinite(column).any():
                self.slotted = True
                self._least_slot[axis] = min(self._least_slot[axis], np.nanmin(column))
        if (shelves := details.shelves) is not None:
            pairs = np.unique(shelves.codes.astype(np.int64) * len(actions.values) + actions.codes)
            for shelf, code in (divmod(pair, len(actions.values)) for pair in pairs.tolist()):
                if shelves.values[shelf] is not None:
                    items = self._shelves.setdefault(str(shelves.values[shelf]), {})
                    items.setdefault(str(actions.values[code]), actions.values[code])

    def _add_features(self, chunk: Joined) -> None:
        if (given := chunk.details.action_features) is None or chunk.details.candidate_features:
            return
        described = np.flatnonzero(np.diff(given.starts))
        codes, firsts = np.unique(chunk.actions.codes[described], return_index=True)
        for code, features in zip(codes, each_context(given.take(described[firsts])), strict=True):
            self.features.setdefault(chunk.actions.values[code], features)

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
