"""The names behind the keys, which only reports need."""

import logging

import numpy as np

from stream_bandit.errors import quote
from stream_bandit.factors.layout import (
    CONTEXT_CATEGORY,
    COUNT,
    FEATURES,
    FIELD,
    KIND_BITS,
    MAX_CATEGORIES,
    MAX_FEATURES,
    SIZE,
    Table,
)
from stream_bandit.factors.terms import feature_key, field_key
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.context import label
from stream_bandit.features.vocabulary import NEW_FIELDS

logger = logging.getLogger(__name__)
MAX_LABELS = 1_024  # of features, and as many of fields


class Names:
    def __init__(self) -> None:
        self.features: dict[int, str] = {}  # of contexts
        self.fields: dict[int, str] = {}
        self._announced: set[str] = set()

    def note(self, batch: ContextBatch, category: int, buckets: int | None) -> None:
        """The commonest first, so that ids do not crowd out the others."""
        counts = np.bincount(batch.codes)
        for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
            key = feature_key(name := batch.names[code], category, buckets)
            if category == CONTEXT_CATEGORY and len(self.features) < MAX_LABELS:
                self.features.setdefault(key, label(name))
            if not isinstance(name, str) and len(self.fields) < MAX_LABELS:
                self.fields.setdefault(field_key(key), name[0])

    def census(self, table: Table) -> tuple[int, tuple[str, ...]]:
        """The number of features in use, and the dropped fields."""
        size = int(table.meter[SIZE])
        fields = np.flatnonzero(table.keys[:size] & KIND_BITS == FIELD)
        widths = table.stats[fields, COUNT]
        wide = table.keys[fields[widths > MAX_CATEGORIES]].tolist()
        dropped = [self.fields.get(key, "(a field)") for key in wide]
        dropped += [NEW_FIELDS] * bool(table.meter[FEATURES] >= MAX_FEATURES)
        return int(widths[widths <= MAX_CATEGORIES].sum()), tuple(dropped)

    def announce_drops(self, table: Table) -> None:
        for field in sorted(set(self.census(table)[1]) - self._announced):
            self._announced.add(field)
            logger.warning(
                "dropped %s from the model, which has room for %d categories a field and %d "
                "features; its events are still learned. To keep such a field, start with "
                "--hash-features N",
                *(quote(field), MAX_CATEGORIES, MAX_FEATURES),
            )
