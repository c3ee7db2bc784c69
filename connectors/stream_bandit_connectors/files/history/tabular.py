"""A table's ordinary rows as a batch of events, without the detour through JSON."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.events.batches import (
    IMPRESSION_ROW,
    NO_TIME,
    REWARD_ROW,
    Batch,
    ImpressionBatch,
    RewardBatch,
    Span,
)
from stream_bandit.events.columnar import Events, event_times, is_columnar
from stream_bandit.events.decode import rows_of
from stream_bandit.events.details import CARRIED, CHANCES
from stream_bandit.events.hashing import Texts
from stream_bandit.events.parse import ImpressionParser
from stream_bandit.events.records import IMPRESSION, EventKind
from stream_bandit.features.arrow import is_present
from stream_bandit.features.batch import ContextBatch
from stream_bandit.settings.fields import FieldSettings
from stream_bandit_connectors.files.events import cells_of
from stream_bandit_connectors.files.records import Records

_NEEDED = {"id", "time"}
_LEFT_TO_THE_DECODER = {"reward_id", "candidate_features"}


class TableDecoder:
    def __init__(
        self, kind: EventKind, fields: FieldSettings, now: float, candidates: bool
    ) -> None:
        self._kind, self._names, self._now = kind, fields.names(kind), now
        self._is_plain = is_columnar(kind, fields) and not fields.event_types
        self._parser = ImpressionParser(fields, candidates=candidates)

    def decode(self, records: Records, offsets: NDArray[np.int64], span: Span) -> Batch | None:
        """The rows that are surely valid, or None if the table is not of the ordinary kind."""
        columns = {role: each for role, each in records.fields.items() if each is not None}
        is_known = _NEEDED <= columns.keys() <= self._names.keys() - _LEFT_TO_THE_DECODER
        if not (self._is_plain and is_known):
            return None
        times = event_times(columns["time"], self._now)
        taken = (times != NO_TIME) & is_present(columns["id"])
        taken[list(records.reasons)] = False
        fields: dict[str, NDArray[Any]] = {"stamp": times, "time": times, "offset": offsets}
        if self._kind != IMPRESSION:
            fields["value"] = columns.get("reward", np.ones(len(times)))
            return RewardBatch(span, rows_of(_events(columns["id"], fields, taken), REWARD_ROW))
        contexts, invalid = ContextBatch.build(columns["context"])
        spelled = columns.keys() & CARRIED.keys() - self._parser.unread - set(CHANCES)
        details = self._parser.read_details({r: cells_of(r, columns[r]) for r in spelled}, invalid)
        # The table's reader has checked these as the decoder would.
        details = replace(details, **{CARRIED[role].column: columns.get(role) for role in CHANCES})
        taken[list(invalid)] = False
        events = _events(columns["id"], fields, taken)
        parts = columns["action"], contexts, details
        kept: Any = parts if taken.all() else [each.take(events.places) for each in parts]
        return ImpressionBatch(span, rows_of(events, IMPRESSION_ROW), *kept)


def _events(ids: Any, fields: dict[str, NDArray[Any]], taken: NDArray[np.bool_]) -> Events:
    places, (_, offsets, text) = np.flatnonzero(taken), ids.buffers()
    bounds = np.frombuffer(offsets, np.int32)[ids.offset :]
    if len(places) < len(taken):
        fields = {name: each[places] for name, each in fields.items()}
    return Events(places, Texts(text or b"", bounds[places], bounds[1:][places]), fields)
