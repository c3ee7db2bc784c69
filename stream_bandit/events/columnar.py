"""Ordinary events, a whole run at once. Whatever is wrong or unusual is left to `parse`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError
from stream_bandit.events.batches import MICROSECONDS, NO_TIME
from stream_bandit.events.columns import RecordColumns
from stream_bandit.events.details import CARRIED, CHANCES, DESCRIBING
from stream_bandit.events.hashing import Texts
from stream_bandit.events.lines import Lines
from stream_bandit.events.parse import (
    MAX_EVENT_BYTES,
    TIME_SECONDS_AHEAD,
    ImpressionParser,
    is_believable,
)
from stream_bandit.events.records import IMPRESSION, NO_TIMESTAMP, EventKind, Record
from stream_bandit.events.scanned import Column, Scanned
from stream_bandit.events.scanning import (
    ESCAPED,
    FLOAT,
    INTEGER,
    MISSING,
    NULL,
    OBJECT,
    TEXT,
    TRUTH,
)
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.joined import Details
from stream_bandit.ids import MAX_ID_LENGTH, IdColumn
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.times import MILLISECONDS_FROM, parse_time

_NONE = MISSING | NULL


class Events(NamedTuple):
    """The records that were taken, by their `places` in the run."""

    places: NDArray[np.int64]
    ids: Texts
    columns: dict[str, NDArray[Any]]  # of their rows


def is_columnar(kind: EventKind, fields: FieldSettings) -> bool:
    reshaped = fields.context_fields or fields.drop_context
    is_general = fields.join_on or (reshaped if kind == IMPRESSION else fields.event_types)
    return not (is_general or any("." in name for name in fields.names(kind).values()))


def event_times(seconds: NDArray[np.float64], now: float) -> NDArray[np.int64]:
    """In microseconds, or NO_TIME for one that `parse` would refuse."""
    seconds = np.where(seconds >= MILLISECONDS_FROM, seconds / 1000, seconds)
    valid = (seconds >= 0) & (seconds <= min(now + TIME_SECONDS_AHEAD, MILLISECONDS_FROM))
    return np.where(valid, np.rint(seconds * MICROSECONDS), NO_TIME).astype(np.int64)


class Run:
    def __init__(
        self, records: Sequence[Record], kind: EventKind, fields: FieldSettings, now: float
    ) -> None:
        self._names = names = fields.names(kind)
        if isinstance(records, Lines):
            text, ends, self._offsets = records.text, records.ends, records.offsets
            timestamps = np.full(len(records), NO_TIMESTAMP)
        else:
            columns = RecordColumns.of(records)
            values: list[Any] = columns.values  # none is a tombstone
            text = b"\n".join([*values, b""])
            ends = np.cumsum(np.fromiter(map(len, values), np.int64, len(values)) + 1) - 1
            self._offsets, timestamps = (
                np.fromiter(each, np.int64, len(each))
                for each in (columns.offsets, columns.timestamps)
            )
        self._scanned = scanned = Scanned(text, ends)
        paths = set(scanned.paths)
        roles = [role for role in names if role not in CARRIED or (names[role],) in paths]
        self._roles = dict(zip(roles, scanned.columns([(names[r],) for r in roles]), strict=True))
        self._times = event_times(_seconds(self._roles["time"]), now)
        is_stamped, is_timed = timestamps > NO_TIMESTAMP, self._times != NO_TIME
        self._stamps = np.where(is_stamped, timestamps * 1000, self._times)
        scanned.taken &= np.diff(ends, prepend=-1) <= MAX_EVENT_BYTES
        scanned.taken &= _are_ids(self._roles["id"], TEXT)
        scanned.taken &= is_timed | (is_stamped & self._roles["time"].has(_NONE))
        scanned.taken &= ~is_stamped | is_believable(timestamps, now)

    def impressions(
        self, parser: ImpressionParser
    ) -> tuple[Events, IdColumn, ContextBatch, Details]:
        roles, taken = self._roles, self._scanned.taken
        taken &= _are_ids(roles["action"], TEXT | ESCAPED) & roles["context"].has(OBJECT)
        for role in roles.keys() & DESCRIBING:
            taken &= ~roles[role].has(OBJECT)
        contexts, invalid = self._scanned.contexts(self._names["context"]), dict[int, str]()
        carried = list(roles.keys() & CARRIED.keys() - parser.unread)
        columns = self._scanned.columns([(self._names[role],) for role in carried])
        given = {
            role: _values(role, column)
            for role, column in zip(carried, columns, strict=True)
            if not column.has(_NONE).all()
        }
        details = parser.read_details(given, invalid)
        taken[list(invalid)] = False
        events = self._events()
        shown = roles["action"]
        if not taken.all():
            shown = shown.take(events.places)
            contexts, details = contexts.take(events.places), details.take(events.places)
        spelled = shown.coded()
        actions = IdColumn.of(spelled.values)
        return events, actions.take(spelled.codes.astype(np.int64)), contexts, details

    def rewards(self) -> Events:
        reward, taken = self._roles["reward"], self._scanned.taken
        is_bare = reward.has(MISSING) & (self._names["reward"] == "reward")
        taken &= self._roles["reward_id"].has(_NONE)
        taken &= is_bare | reward.has(INTEGER | FLOAT | TRUTH)
        return self._events(value=np.where(is_bare, 1.0, reward.numbers))

    def _events(self, **further: NDArray[Any]) -> Events:
        places = np.flatnonzero(self._scanned.taken)
        columns = {"stamp": self._stamps, "time": self._times, "offset": self._offsets, **further}
        ids = self._roles["id"].texts().take(places)
        return Events(places, ids, {name: each[places] for name, each in columns.items()})


def _values(role: str, column: Column) -> Any:
    """A list, or an array if every row has a valid chance."""
    if role in CHANCES and column.has(INTEGER | FLOAT).all():
        numbers = column.numbers
        if ((numbers > 0) & (numbers <= 1)).all():
            return numbers
    return column.values()


def _are_ids(column: Column, texts: int) -> NDArray[np.bool_]:
    length = column.entries["end"] - column.entries["start"] - len('""')
    return column.has(INTEGER) | (column.has(texts) & (length > 0) & (length <= MAX_ID_LENGTH))  # type: ignore[no-any-return]


def _seconds(column: Column) -> NDArray[np.float64]:
    seconds = np.where(column.has(INTEGER | FLOAT), column.numbers, np.nan)
    if len(spelled := np.flatnonzero(column.has(TEXT))):
        texts = column.take(spelled).coded()
        parsed = np.full(len(texts.values), np.nan)
        for code, text in enumerate(texts.values):
            with suppress(InputError):
                parsed[code] = parse_time(text)
        # From here on they would be taken for milliseconds.
        seconds[spelled] = np.where(parsed < MILLISECONDS_FROM, parsed, np.nan)[texts.codes]
    return seconds
