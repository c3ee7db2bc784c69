"""The features of candidates as a tally's columns. The catalogue's are read only once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_bandit.errors import InputError
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.features.described import Described
from stream_bandit.features.vocabulary import Vocabulary
from stream_bandit.ids import Id, IdColumn
from stream_bandit.model.layout import Floats, Ints, Offsets

#: Each candidate's first entry and the end of its entries, and the entries' columns and values.
Entries = tuple[Offsets, Offsets, Ints, Floats]
_UNREAD = -1


def given_features(candidates: Any) -> ContextBatch | None:
    """The features that came with the distinct candidates, if they are a mapping."""
    if not isinstance(candidates, Mapping):
        return None
    described, reasons = Described.build([candidates])
    if reasons:
        raise InputError(reasons[0])
    return described.features


class Stocked:
    def __init__(self, catalogue: Catalogue, vocabulary: Vocabulary) -> None:
        self.catalogue, self.vocabulary = catalogue, vocabulary
        self._spans = np.full((2, 0), _UNREAD)
        self._columns, self._values = np.zeros(0, np.int32), np.zeros(0)

    def entries(self, actions: list[Id], slots: Ints, given: ContextBatch | None) -> Entries:
        """`actions` are all of the model's, by slot."""
        if given is not None:
            offered = IdColumn(actions, slots)
            return self._encode(self.catalogue.fill(offered, given) or given)
        if (missing := len(actions) - self._spans.shape[1]) > 0:
            self._spans = np.pad(self._spans, ((0, 0), (0, missing)), constant_values=_UNREAD)
        if len(unread := slots[self._spans[0, slots] == _UNREAD]):
            batch = self.catalogue.features_of([actions[slot] for slot in unread.tolist()])
            starts, stops, columns, values = self._encode(batch)
            self._spans[:, unread] = np.array([starts, stops]) + len(self._values)
            self._columns = np.concatenate([self._columns, columns])
            self._values = np.concatenate([self._values, values])
        return self._spans[0, slots], self._spans[1, slots], self._columns, self._values

    def _encode(self, batch: ContextBatch) -> Entries:
        columns = self.vocabulary.columns_of(batch.names).take(batch.codes)
        return batch.starts[:-1], batch.starts[1:], columns, batch.values
