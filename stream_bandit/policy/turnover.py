"""The part of `Bandit` that lets idle actions go: after `action_ttl`, or to make room."""

import logging
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from stream_bandit.features.joined import Joined
from stream_bandit.ids import Id, IdColumn
from stream_bandit.model.idleness import Idleness
from stream_bandit.model.layout import Offsets
from stream_bandit.policy.forecaster import Forecaster
from stream_bandit.times import format_duration

logger = logging.getLogger(__name__)

# Removing actions copies the model, so at the limit one in this many goes at once.
_ROOM_SHARE = 64


class Turnover(Forecaster):
    """A batch is cut at each row before which actions leave, so that batches leave no trace."""

    _idleness: Idleness

    @property
    def idleness(self) -> Idleness:
        actions, _ = self._roster()
        self._idleness.cover(len(actions))
        return self._idleness

    def copy(self) -> Any:
        raise NotImplementedError

    def _learn_in_turns(
        self, joined: Joined, rows: range | Offsets, *, whole: bool, refused: dict[int, str]
    ) -> dict[int, str]:
        """`_learn` for these of the rows."""
        ttl, times, steps = self.settings.time_to_live, joined.times, []
        if ttl and times is not None:
            steps = self.idleness.step_starts(times[_listed(rows)], ttl)
        cut = steps or self._fitting(joined.actions, rows) < len(rows)
        before = self.copy() if whole and cut else None
        found: dict[int, str] = {}
        for stretch, (start, end) in enumerate(pairwise([0, *steps, len(rows)])):
            if stretch and times is not None:
                self._begin_step(float(times[rows[start]]))
            while start < end:
                self._make_room([joined.actions.values[joined.actions.codes[rows[start]]]])
                part = rows[start : start + max(self._fitting(joined.actions, rows[start:end]), 1)]
                found |= self._learn_part(joined, part, whole=whole, refused=refused)
                start += len(part)
        if found and before is not None:
            vars(self).update(vars(before), _lock=self._lock)
        return found

    def _learn_part(
        self, joined: Joined, rows: range | Offsets, *, whole: bool, refused: dict[int, str]
    ) -> dict[int, str]:
        if len(rows) < len(joined):
            rows = _listed(rows)
            joined = joined.take(rows)
            refused = {at: refused[row] for at, row in enumerate(rows.tolist()) if row in refused}
        known = len(self.idleness.turns)
        if found := self._learn(joined, whole=whole, refused=refused):
            joined = joined.take(
                np.arange(0) if whole else np.delete(np.arange(len(rows)), [*found])
            )
        _, slots = self._roster()
        if self.settings.time_to_live:
            self.idleness.note_timed(joined, slots, known)
        else:
            self.idleness.note_shown(joined, slots)
        return {int(rows[at]): reason for at, reason in found.items()}

    def _fitting(self, actions: IdColumn, rows: range | Offsets) -> int:
        """How many of the rows come before the first whose action would be past the limit."""
        if min(len(actions.values), len(rows)) <= (room := self._room()):
            return len(rows)
        (_, slots), newcomers = self._roster(), set()
        used, firsts = np.unique(actions.codes[_listed(rows)], return_index=True)
        for first, code in sorted(zip(firsts.tolist(), used.tolist(), strict=True)):
            if (text := str(actions.values[code])) not in slots:
                newcomers.add(text)
                if len(newcomers) > room:
                    return int(first)
        return len(rows)

    def _note_offered(self, actions: Iterable[Id] | None) -> None:
        """A choice has no time, so it counts as made at the latest event time."""
        if actions is not None and self.settings.time_to_live:
            _, slots = self._roster()
            self.idleness.note_offer([slots[text] for text in map(str, actions) if text in slots])

    def _begin_step(self, time: float) -> None:
        idleness, (actions, _) = self.idleness, self._roster()
        gap = time - idleness.clock
        idleness.begin_step(time)
        if self._expire() and gap > (self.settings.time_to_live or 0):
            logger.warning(
                "event time jumped by %s, more than action_ttl, so %d actions expired",
                *(format_duration(round(gap)), len(actions) - len(idleness.turns)),
            )

    def _expire(self) -> bool:
        """Return whether any action left."""
        if not (ttl := self.settings.time_to_live):
            return False
        if len(gone := self._apart_from(self.idleness.expired(ttl), ())):
            self._drop(gone, expired=True)
        return bool(len(gone))

    def _make_room(self, wanted: Collection[Id]) -> None:
        """For the new ones among `wanted`, at the cost of others, if that is enough."""
        if len(wanted) <= (room := self._room()):
            return
        actions, slots = self._roster()
        if (missing := len({text for text in map(str, wanted) if text not in slots}) - room) <= 0:
            return
        idle = self._apart_from(self.idleness.longest_idle_first(), wanted)
        if len(idle) >= missing:
            gone = idle[: max(missing, len(actions) // _ROOM_SHARE)]
            logger.warning(
                "the model is full at %d actions, so the %d longest idle make room; "
                "action_ttl lets them go sooner",
                *(len(actions), len(gone)),
            )
            self._drop(gone, expired=True)

    def _apart_from(self, places: Offsets, wanted: Iterable[Id]) -> Offsets:
        """Without the slots of `wanted`, and of the declared actions, which every load adds."""
        _, slots = self._roster()
        texts = map(str, [*wanted, *self.settings.actions])
        return places[~np.isin(places, [slots[text] for text in texts if text in slots])]

    def _drop(self, slots: Offsets, *, expired: bool) -> None:
        self.idleness.remove(slots)
        self._remove(np.sort(slots), expired=expired)

    def _roster(self) -> tuple[list[Id], dict[Id, int]]:
        """The actions by slot, and each one's slot under its text."""
        raise NotImplementedError

    def _room(self) -> int:
        """How many more actions the model can take."""
        raise NotImplementedError

    def _learn(self, joined: Joined, *, whole: bool, refused: dict[int, str]) -> dict[int, str]:
        """Return the refused rows with reasons. Learn the others, unless `whole` asks for all."""
        raise NotImplementedError

    def _remove(self, slots: Offsets, *, expired: bool) -> None:
        """The others keep their order. If `expired`, the examples still count and still teach."""
        raise NotImplementedError


def _listed(rows: range | Offsets) -> Offsets:
    """Most batches never need this, which for a long one is a tenth of its time."""
    return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
