"""The table of terms with its queue: a model that depends only on the rows that it was given."""

import copy
from typing import NamedTuple

import numpy as np

from stream_bandit.factors import index
from stream_bandit.factors.episodes import REWARD, Queue, Rows
from stream_bandit.factors.layout import (
    ABSENT,
    BIAS_KEY,
    BLOCK,
    EPISODE,
    GAIN,
    LAST_SLOT,
    MAX_CATEGORIES,
    METER,
    RESIDUAL,
    SIZE,
    STATS,
    TOP_POSITION,
    TOP_ROW,
    UNIT,
    WIDTH,
    Floats,
    Keys,
    Places,
    Table,
    Terms,
)
from stream_bandit.factors.score import PRIORS, Singles, begin
from stream_bandit.factors.train import USUAL_GAIN, train


class _Undo(NamedTuple):
    meter: Floats
    places: Places
    beliefs: Singles
    stats: Floats


class Machine:
    """Closed episodes are trained for good. Waiting rows are trained on top, for forecasts, and
    that is undone before the next episode or snapshot. So asking never changes what is learned.
    """

    def __init__(self, loss: str, *, temper: bool) -> None:
        self._auto, self._temper = loss == "auto", temper
        self.queue = Queue(Rows.none(), 0)
        #: The digests of the blocks of terms that have not changed since a snapshot had them.
        self.digests: dict[int, list[str]] = {}
        self._undo: _Undo | None = None
        self._unseen = 0  # rows that came since the waiting ones were trained
        meter = np.zeros(METER)
        meter[[RESIDUAL, TOP_POSITION, TOP_ROW]] = 1, LAST_SLOT, LAST_SLOT
        meter[[UNIT, GAIN]] = loss == "logistic", USUAL_GAIN * (loss == "squared")
        self._table = empty_table(BLOCK, meter)
        self._admit(np.array([BIAS_KEY]))

    def copy(self) -> Machine:
        table, twin = self.settled(), copy.copy(self)
        twin.digests = dict(self.digests)
        twin.adopt(_resized(table, int(table.meter[SIZE]) + BLOCK))
        return twin

    def learn(self, rows: Rows) -> bool:
        """Return whether a field may have been dropped."""
        closed, self.queue = self.queue.extended(rows)
        self._unseen += len(rows.facts)
        if not len(closed.facts):
            return False
        size = int(self.settled().meter[SIZE])
        places = self._admit(closed.terms.keys)
        self._train(closed, places)
        if self.digests:
            self._forget_digests(places, size)
        return bool(self._table.meter[SIZE] > max(size, MAX_CATEGORIES))

    def remove(self, items: Keys, *, expired: bool) -> None:
        """Drop these items' terms, also from the waiting rows, which would bring them back.

        The rest of such a row is still learned if its item has `expired`.
        """
        old, (rows, released) = self.settled(), self.queue
        starts, keys, values = rows.terms
        entries = np.flatnonzero(np.isin(keys, items))
        if expired:
            starts = starts - np.searchsorted(entries, starts)
            others = Terms(starts, np.delete(keys, entries), np.delete(values, entries))
            self.queue = Queue(Rows(others, rows.facts), released)
        else:
            holders = np.searchsorted(starts, entries, side="right") - 1
            left = np.delete(np.arange(len(rows.facts)), holders)
            self.queue = Queue(rows.take(left), int((left < released).sum()))
        gone = np.isin(old.keys[: int(old.meter[SIZE])], items)
        if not gone.any():
            return
        kept, first_moved = np.flatnonzero(~gone), int(gone.argmax()) // BLOCK
        new = empty_table(len(kept) + BLOCK, old.meter.copy())
        new.meter[SIZE] = size = len(kept)
        new.keys[:size], new.stats[:size] = old.keys[kept], old.stats[kept]
        new.beliefs[:size] = old.beliefs[kept]
        self.adopt(new)
        self.digests = {block: each for block, each in self.digests.items() if block < first_moved}

    def current(self, *, exact: bool = False) -> Table:
        """With the waiting rows. Unless `exact`, one in 256 of them may be left for later."""
        waiting = self.queue.rows
        if self._unseen > (0 if exact else len(waiting.facts) // EPISODE):
            self.settled()
        if self._undo is None and len(waiting.facts):
            meter = self._table.meter.copy()
            places = self._admit(waiting.terms.keys)
            old = np.unique(places[(places != ABSENT) & (places < meter[SIZE])])
            self._undo = _Undo(meter, old, self._table.beliefs[old], self._table.stats[old])
            self._train(waiting, places)
            self._unseen = 0
        return self._table

    def settled(self) -> Table:
        """Without the waiting rows."""
        keys, beliefs, stats, cells, meter = self._table
        if undo := self._undo:
            index.unlink(keys, cells, stats, int(meter[SIZE]), int(undo.meter[SIZE]))
            meter[:], beliefs[undo.places], stats[undo.places] = undo.meter, *undo[2:]
            self._undo = None
        return self._table

    def adopt(self, table: Table) -> None:
        """Take a table whose index is still empty."""
        index.link(table.keys, table.places, int(table.meter[SIZE]))
        self._table = table

    def _admit(self, keys: Keys) -> Places:
        places, done = np.empty(len(keys), np.int32), 0
        known = int(self._table.meter[SIZE])
        while (done := index.admit(self._table, keys, places, done)) < len(keys):
            self.adopt(_resized(self._table, 2 * len(self._table.keys)))
        begin(self._table.beliefs, self._table.keys, known, int(self._table.meter[SIZE]), PRIORS)
        return places

    def _train(self, rows: Rows, places: Places) -> None:
        rewards, weights = rows.facts[:, REWARD].copy(), rows.weights(temper=self._temper)
        train(self._table, rows.terms, places, rewards, weights, self._auto)

    def _forget_digests(self, places: Places, old_size: int) -> None:
        keys, _, _, cells, meter = self._table
        fields = index.fields_of(keys, cells, old_size, int(meter[SIZE]))
        changed = np.concatenate([places, fields])
        for block in np.flatnonzero(np.bincount(changed[changed != ABSENT] // BLOCK)).tolist():
            self.digests.pop(block, None)


def _resized(old: Table, capacity: int) -> Table:
    new, size = empty_table(capacity, old.meter.copy()), int(old.meter[SIZE])
    new.keys[:size], new.stats[:size] = old.keys[:size], old.stats[:size]
    new.beliefs[:size] = old.beliefs[:size]
    return new


def empty_table(capacity: int, meter: Floats) -> Table:
    """Memory that is never written is never taken, so spare capacity costs little."""
    return Table(
        np.zeros(capacity, np.int64),
        np.zeros((capacity, 1 + WIDTH, WIDTH), np.float32),
        np.zeros((capacity, STATS)),
        np.full(1 << (2 * capacity - 1).bit_length(), ABSENT, np.int32),
        meter,
    )
