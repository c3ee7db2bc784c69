"""When each action was last in use: in examples for the limit, in event time for `action_ttl`."""

import math
from array import array
from collections.abc import Mapping
from itertools import chain, repeat

import numpy as np

from stream_bandit.features.joined import Joined
from stream_bandit.ids import Coded, Id
from stream_bandit.model.layout import Floats, Offsets

# Removing actions copies the model, so it is done at fixed steps of event time.
STEPS_PER_TTL = 32
NEVER = -math.inf
_UNKNOWN = -1
_TAIL_ROWS = 64  # for each action


class Idleness:
    """By slot. The columns are `array`s, which grow in place and are quick to set one by one."""

    def __init__(self) -> None:
        #: The number of examples so far, and what it was at each action's last use.
        self.turn, self.turns = 0.0, array("d")
        #: The latest event time, and that of each action's last use. Only under a time to live.
        self.clock, self.times = NEVER, array("d")
        #: The clock at the last look for expired actions.
        self.swept_at = NEVER

    def cover(self, actions: int) -> None:
        """Actions that have joined since the turn and the clock last moved are in use as of now."""
        if (missing := actions - len(self.turns)) > 0:
            self.turns.extend(repeat(self.turn, missing))
            self.times.extend(repeat(self.clock, missing))

    def remove(self, slots: Offsets) -> None:
        self.turns, self.times = (
            array("d", np.delete(column, slots).tobytes()) for column in (self.turns, self.times)
        )

    def begins_step(self, time: float, ttl: float) -> bool:
        return self.clock == NEVER or _step(time, ttl) > _step(self.clock, ttl)

    def step_starts(self, times: Floats, ttl: float) -> list[int]:
        """The rows that would take the clock into a new step."""
        steps = np.floor(self._clocks(times) * (STEPS_PER_TTL / ttl))
        return np.flatnonzero(steps[1:] > steps[:-1]).tolist()

    def begin_step(self, time: float) -> None:
        if self.clock == NEVER:
            np.frombuffer(self.times)[:] = time
        self.clock = self.swept_at = time

    def expired(self, ttl: float) -> Offsets:
        return np.flatnonzero(np.frombuffer(self.times) < self.swept_at - ttl)

    def longest_idle_first(self) -> Offsets:
        return np.argsort(np.frombuffer(self.turns), kind="stable")

    def note_offer(self, slots: list[int]) -> None:
        np.frombuffer(self.turns)[slots] = self.turn
        np.frombuffer(self.times)[slots] = self.clock

    def note_time(self, slot: int, time: float | None) -> None:
        """Of one example that does not begin a step."""
        time = self.clock if time is None else time
        self.clock, self.times[slot] = max(self.clock, time), max(self.times[slot], time)

    def note_shown(self, rows: Joined, slots: Mapping[Id, int]) -> None:
        """Only an action's last row counts, and in a long batch that is mostly near the end."""
        places, codes = _slots_of(rows.actions.values, slots), rows.actions.codes
        first = max(len(codes) - _TAIL_ROWS * len(places), 0)
        if first and not np.bincount(codes[first:], minlength=len(places)).all():
            first = 0
        turns = self.turn + np.arange(first + 1.0, len(codes) + 1)
        np.maximum.at(np.frombuffer(self.turns), places[codes[first:]], turns)
        self.turn += len(rows)

    def note_timed(self, rows: Joined, slots: Mapping[Id, int], joined_from: int) -> None:
        """`note_shown` with the times and candidates. The rows added the slots `joined_from` on."""
        given = np.full(len(rows), np.nan) if rows.times is None else rows.times
        clocks = self._clocks(given)
        times = np.where(np.isnan(given), clocks[1:], given)
        np.frombuffer(self.times)[joined_from:] = NEVER
        shown = _slots_of(rows.actions.values, slots)[rows.actions.codes]
        np.maximum.at(np.frombuffer(self.times), shown, times)
        if (menus := rows.details.candidates) is not None:
            self._note_menus(menus, slots, times)
        self.clock = float(clocks[-1])
        self.note_shown(rows, slots)

    def _note_menus(
        self, menus: Coded[tuple[Id, ...] | None], slots: Mapping[Id, int], times: Floats
    ) -> None:
        used, codes = np.unique(menus.codes, return_inverse=True)
        offers = [menus.values[code] or () for code in used.tolist()]
        offered = _slots_of(list(chain.from_iterable(offers)), slots)
        known = offered != _UNKNOWN
        menu_of = np.repeat(np.arange(len(used)), list(map(len, offers)))[known]
        turns = self.turn + np.arange(1.0, len(times) + 1)
        for column, by_row in (self.turns, turns), (self.times, times):
            latest = np.full(len(used), NEVER)
            np.maximum.at(latest, codes, by_row)
            np.maximum.at(np.frombuffer(column), offered[known], latest[menu_of])

    def _clocks(self, times: Floats) -> Floats:
        """The clock before the first row, and after each."""
        return np.fmax.accumulate(np.append(self.clock, times))


def _step(time: float, ttl: float) -> int:
    return math.floor(time * (STEPS_PER_TTL / ttl))


def _slots_of(actions: list[Id], slots: Mapping[Id, int]) -> Offsets:
    return np.fromiter(map(slots.get, map(str, actions), repeat(_UNKNOWN)), np.int64, len(actions))
