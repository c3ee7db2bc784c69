"""The items that a bandit knows, and their terms."""

import threading
from itertools import count
from typing import Any

import numpy as np

from stream_bandit.errors import InputError, quote
from stream_bandit.factors import terms
from stream_bandit.factors.layout import ITEM, ITEM_CATEGORY, Keys, Terms
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.features.overlay import Overlay, fields_of
from stream_bandit.ids import Id

MAX_ITEMS = 1_000_000
_eras = count(1)


class Ledger:
    """Every action in the order of joining, with its number of examples and sum of rewards."""

    def __init__(self) -> None:
        self.ids: list[Id] = []
        #: Each action under its text, and also under its integer if it was given as one.
        self.slots: dict[Id, int] = {}
        self.totals = np.zeros((0, 2))  # with spare rows
        self.expired = np.zeros(2)  # the totals of all expired actions together
        #: Kept by `ItemTerms`: its row for each slot, and the era in which those hold.
        self.rows, self.rows_as_of = np.empty(0, np.int64), 0
        #: For snapshots: the length and digests of each block of ids.
        self.digests: dict[int, tuple[int, list[str]]] = {}

    @property
    def room(self) -> int:
        return MAX_ITEMS - len(self.ids)

    def join(self, actions: list[Id]) -> list[int]:
        """The actions' slots. New ones join: all of them, or none."""
        if len(actions) > self.room:
            new = list(dict.fromkeys(text for text in map(str, actions) if text not in self.slots))
            if len(new) > self.room:
                limit = f"{MAX_ITEMS:,} actions"
                raise InputError(f"action {quote(new[self.room])} is past the limit of {limit}")
        slots = []
        for action in actions:
            if (slot := self.slots.get(str(action))) is None:
                slot = self.slots[action] = self.slots[str(action)] = len(self.ids)
                self.ids.append(action)
            slots.append(slot)
        if len(self.ids) > len(self.totals):
            self.totals = np.pad(self.totals, ((0, len(self.ids)), (0, 0)))
        return slots

    def without(self, gone: Keys, *, expired: bool) -> Ledger:
        slots, left = np.delete(np.arange(len(self.ids)), gone), Ledger()
        left.join([self.ids[slot] for slot in slots.tolist()])
        left.totals = self.totals[slots]
        left.expired = self.expired + expired * self.totals[gone].sum(axis=0)
        return left


class ItemTerms:
    """Remembers the terms of the items that were asked for. Bandits may share one."""

    def __init__(self, buckets: int | None) -> None:
        self._buckets, self._lock = buckets, threading.Lock()
        self._catalogue, self._era = Catalogue(), next(_eras)
        self._clear()

    @property
    def size(self) -> int:
        return self._used

    def of(self, items: list[Id], catalogue: Catalogue, given: ContextBatch | None = None) -> Terms:
        """`given` has a request's features for each item, which win over the catalogue's."""
        with self._lock:
            self._follow(catalogue)
            return self._take(self._rows_of(items), given)

    def of_slots(
        self, slots: Keys, ledger: Ledger, catalogue: Catalogue, given: ContextBatch | None
    ) -> Terms:
        """`of` for known actions, without looking each one up again."""
        with self._lock:
            self._follow(catalogue)
            if ledger.rows_as_of != self._era or len(ledger.rows) < len(ledger.ids):
                ledger.rows, ledger.rows_as_of = np.full(len(ledger.totals), -1), self._era
            rows = ledger.rows.take(slots)
            if rows[rows.argmin()] < 0:
                missing = slots[rows < 0]
                ledger.rows[missing] = self._rows_of([ledger.ids[at] for at in missing.tolist()])
                rows = ledger.rows.take(slots)
            return self._take(rows, given)

    def _take(self, rows: Keys, given: ContextBatch | None) -> Terms:
        if given is None:
            return terms.take(self._terms, rows)
        starts, keys, values = self._terms
        merged = Overlay(starts[rows], starts[rows + 1], self._fields, given)
        own = terms.of_features(given, ITEM_CATEGORY, self._buckets)
        return Terms(
            merged.starts, merged.column(keys, own.keys), merged.column(values, own.values)
        )

    def _clear(self) -> None:
        self._rows: dict[Id, int] = {}
        self._terms, self._used = terms.of_ids([], ITEM), 0  # with spare room
        self._fields = np.zeros(0, np.uint64)  # of each term, with 0 for an item's id

    def _rows_of(self, items: list[Id]) -> Keys:
        if new := [item for item in items if item not in self._rows]:
            self._add(list(dict.fromkeys(new)))
        return np.fromiter(map(self._rows.__getitem__, items), np.int64, len(items))

    def _follow(self, catalogue: Catalogue) -> None:
        if catalogue is self._catalogue:
            return
        for item in catalogue.changed_since(self._catalogue) if self._rows else ():
            self._rows.pop(text := str(item), None)
            if len(text) <= 41 and text.removeprefix("-").isdecimal():
                self._rows.pop(int(text), None)
        self._catalogue, self._era = catalogue, next(_eras)
        if self._used > 2 * len(self._rows):
            self._clear()

    def _add(self, items: list[Id]) -> None:
        batch, end = self._catalogue.features_of(items), self._terms.starts[self._used]
        own = terms.of_features(batch, ITEM_CATEGORY, self._buckets)
        new = terms.beside(terms.of_ids(items, ITEM), own)
        fields = np.insert(fields_of(batch).take(batch.codes), batch.starts[:-1], 0)
        self._fields = _written(self._fields, end, fields)
        self._terms = Terms(
            _written(self._terms.starts, self._used + 1, new.starts[1:] + end),
            _written(self._terms.keys, end, new.keys),
            _written(self._terms.values, end, new.values),
        )
        self._rows.update(zip(items, range(self._used, self._used + len(items)), strict=True))
        self._used += len(items)


def _written(array: Any, at: int, new: Any) -> Any:
    if at + len(new) > len(array):
        array = np.pad(array, (0, at + len(new)))
    array[at : at + len(new)] = new
    return array
