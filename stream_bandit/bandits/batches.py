"""The ridge bandit's compiled shortcuts for many rows at a time."""

from typing import Any

import numpy as np

from stream_bandit.bandit import Candidates, Values
from stream_bandit.bandits.ridge_core import NO_VALUES, RidgeCore
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.menus import Menus
from stream_bandit.features.placement import with_features
from stream_bandit.ids import Id
from stream_bandit.model.entries import Entries, dense_entries, sparse_entries
from stream_bandit.model.expect import expect_rows
from stream_bandit.model.layout import Floats, Ints, Offsets
from stream_bandit.model.predict import estimate_rows
from stream_bandit.policy import dense, request
from stream_bandit.policy.choose import room_for_context
from stream_bandit.policy.decision import Decisions
from stream_bandit.policy.distribution import SCRATCH_ROWS
from stream_bandit.policy.many import NO_MENUS, MenuArrays, choose_rows


class RidgeBatches(RidgeCore):
    _ttl: float | None

    def choose_many(
        self, contexts: Any, candidates: Candidates = None, *, values: Values = None
    ) -> Decisions:
        batch = request.contexts(contexts)
        with self._lock:
            if self._state.shares:
                return super().choose_many(batch, candidates, values=values)
            slots, worth = self._offer({}, candidates, values)
            self._state.model.maintain(slots)
            drawn = self._draw(batch, slots, worth)
            self.position += len(batch)
            if self._ttl and candidates is not None:
                self.idleness.note_offer(slots.tolist())
            return Decisions.of(self._ids(slots), *drawn)

    def estimate_many(self, contexts: Any) -> tuple[list[Id], Floats, Floats]:
        batch = request.contexts(contexts)
        with self._lock:
            if self._state.shares:
                return super().estimate_many(batch)
            slots = self._everyone({})
            self._state.model.maintain(slots)
            _, inverse, table, _, stats, meter = self._state.model.arrays
            rated = estimate_rows(inverse, table, stats, meter, slots, *self._entries(batch))
            return self._ids(slots), *rated

    def chances_of(
        self, contexts: ContextBatch, menus: Menus, position: int = 0
    ) -> tuple[Floats, Floats]:
        with self._lock:
            if self._state.shares:
                return super().chances_of(contexts, menus, position)
            entries, slots, offers = self._rows(contexts, menus)
            scratch, arrays = np.empty((SCRATCH_ROWS, len(menus.actions))), self._state.model.arrays
            rooms = scratch, room_for_context(arrays.stats)
            *_, scores, chances = choose_rows(
                arrays[1:], self._rule, slots, offers, NO_VALUES, *rooms, entries, position
            )
            return chances, scores

    def expect_rows(
        self, contexts: ContextBatch, menus: Menus, chances: Floats, rows: Offsets
    ) -> Floats:
        with self._lock:
            if self._state.shares:
                return super().expect_rows(contexts, menus, chances, rows)
            entries, slots, offers = self._rows(contexts, menus)
            arrays = self._state.model.arrays
            return expect_rows(arrays.table, arrays.meter, *entries, slots, *offers, chances, rows)

    def _draw(
        self, contexts: ContextBatch, slots: Ints, worth: Floats
    ) -> tuple[Offsets, Floats, Floats]:
        (batch, columns), rule, position = self._at_top(contexts), self._rule, self.position
        arrays, size, rows = self._state.model.arrays, self._state.model.size, len(batch)
        if dense.suits(arrays, size, rule, batch, columns):
            entries = dense_entries(batch, columns, size)
            return dense.choose_dense(arrays, size, rule, slots, worth, entries, rows, position)
        rooms = np.empty((SCRATCH_ROWS, len(slots))), room_for_context(arrays.stats)
        entries = sparse_entries(batch, columns)
        return choose_rows(arrays[1:], rule, slots, NO_MENUS, worth, *rooms, entries, position)[:3]

    def _at_top(self, contexts: ContextBatch) -> tuple[ContextBatch, Ints]:
        """The contexts in the top slot, and the columns of their names."""
        vocabulary = self._state.vocabulary
        batch = with_features(contexts, vocabulary.top_slot)
        return batch, vocabulary.columns_of(batch.names)

    def _entries(self, contexts: ContextBatch) -> Entries:
        return sparse_entries(*self._at_top(contexts))

    def _rows(self, contexts: ContextBatch, menus: Menus) -> tuple[Entries, Ints, MenuArrays]:
        """Contexts and candidates as the kernels read them. New candidates join."""
        self._check_menus(contexts, menus)
        slots, _ = self._offer({}, menus.actions)
        self._state.model.maintain(slots)
        offers = menus.starts, menus.codes, menus.cells
        return self._entries(contexts), slots.take(menus.entries), offers
