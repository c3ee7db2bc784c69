"""The features of candidates as a tally's columns. The catalogue's are read only once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import Catalogue, offered_rows
from stream_bandit.features.overlay import Overlay, fields_of
from stream_bandit.features.vocabulary import Vocabulary
from stream_bandit.ids import Id
from stream_bandit.model.layout import Floats, Ints, Offsets
from stream_bandit.model.tally import Known

#: Each candidate's first entry and the end of its entries, and the entries' columns and values.
Entries = tuple[Offsets, Offsets, Ints, Floats]
_UNREAD = -1


def given_features(*offers: Any) -> ContextBatch | None:
    """The features that came with each offer's distinct candidates, if any is a mapping."""
    return offered_rows(offers) if any(isinstance(each, Mapping) for each in offers) else None


class Stocked:
    def __init__(self, catalogue: Catalogue, vocabulary: Vocabulary) -> None:
        self.catalogue, self.vocabulary = catalogue, vocabulary
        self._spans = np.full((2, 0), _UNREAD)
        self._columns, self._values = np.zeros(0, np.int32), np.zeros(0)
        self._fields = np.zeros(0, np.uint64)
        #: For single examples: by slot, what `Tally.known` gave for the catalogue's features.
        self.known: dict[int, Known] = {}

    def entries(self, actions: list[Id], slots: Ints, given: ContextBatch | None) -> Entries:
        """`actions` are all of the model's, by slot."""
        if (missing := len(actions) - self._spans.shape[1]) > 0:
            self._spans = np.pad(self._spans, ((0, 0), (0, missing)), constant_values=_UNREAD)
        if len(unread := slots[self._spans[0].take(slots) == _UNREAD]):
            batch = self.catalogue.features_of([actions[slot] for slot in unread.tolist()])
            spans = np.array([batch.starts[:-1], batch.starts[1:]])
            self._spans[:, unread] = spans + len(self._values)
            self._columns = np.concatenate([self._columns, self._columns_of(batch)])
            self._values = np.concatenate([self._values, batch.values])
            self._fields = np.concatenate([self._fields, fields_of(batch).take(batch.codes)])
        firsts, ends = self._spans.take(slots, axis=1)
        if given is None:
            return firsts, ends, self._columns, self._values
        merged = Overlay(firsts, ends, self._fields, given)
        columns = merged.column(self._columns, self._columns_of(given))
        values = merged.column(self._values, given.values)
        return merged.starts[:-1], merged.starts[1:], columns, values

    def _columns_of(self, batch: ContextBatch) -> Ints:
        return self.vocabulary.columns_of(batch.names).take(batch.codes)
