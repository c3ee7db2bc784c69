"""Files as impression and reward events."""

import heapq
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from stream_bandit.events.records import EventKind
from stream_bandit.features.batch import ContextBatch
from stream_bandit.ids import IdColumn
from stream_bandit.settings.columns import FIELD_COLUMNS, ColumnSettings
from stream_bandit.settings.fields import FieldSettings, renamed
from stream_bandit_connectors.files.contexts import as_objects
from stream_bandit_connectors.files.formats import read_json_lines
from stream_bandit_connectors.files.log import chunks_of
from stream_bandit_connectors.files.records import RecordReader, Records
from stream_bandit_connectors.files.rejects import Rejects
from stream_bandit_connectors.files.roles import IMPRESSIONS, JOINED_LOG, REWARDS
from stream_bandit_connectors.files.source import content_hash, format_of

Event = dict[str, Any]

_encode = msgspec.json.Encoder(decimal_format="number").encode


class InvalidRow(bytes):
    """A table's row that makes no valid event, with the `reason`.

    As JSON it keeps the row's id and time, so that a rejected reward takes its impression with
    it, and has the reason in place of its context or reward, so that no decoder accepts it.
    """

    reason: str

    @classmethod
    def of(cls, event: Event, kind: EventKind, reason: str, names: Mapping[str, str]) -> Self:
        spoiled = "context" if kind == "impression" else "reward"
        row = cls(_encode(renamed({**_id_and_time(event), spoiled: reason}, names)))
        row.reason = reason
        return row


def read_events(
    path: str | Path,
    kind: EventKind,
    columns: ColumnSettings | None = None,
    fields: FieldSettings | None = None,
) -> Iterator[tuple[int, bytes]]:
    """Yield each event's line and JSON. A line of JSON Lines comes as it is, valid or not.

    In a table, `fields` name columns too, and its events come under those names.
    """
    path = Path(path)
    if format_of(path) == "jsonl":
        yield from read_json_lines(path)
        return
    shape = IMPRESSIONS if kind == "impression" else REWARDS
    names, columns = (fields or FieldSettings()).names(kind), columns or ColumnSettings()
    mapped: dict[str, Any] = {
        role: getattr(columns, role) or names[role]
        for role in FIELD_COLUMNS
        if names.get(role, role) != role
    }
    for records in RecordReader(path, shape, replace(columns, **mapped)):
        unreadable = [
            (line, InvalidRow.of({}, kind, why, names)) for line, why in records.block.unreadable
        ]
        yield from heapq.merge(unreadable, _encoded(records, kind, names))


def log_events(
    path: str | Path, columns: ColumnSettings | None = None, rejects: Rejects | None = None
) -> Iterator[tuple[Event, Event]]:
    """Yield each valid row of a joined log as an impression and its reward.

    The whole file is checked first, so a mostly invalid one raises before any event is out, and
    `rejects` is complete from the first event on.
    """
    path = Path(path)
    reader = RecordReader(path, JOINED_LOG, columns or ColumnSettings())
    rejects, valid = rejects or Rejects(path), 0
    for chunk in chunks_of(reader):
        rejects.add(chunk.rejected)
        valid += len(chunk)
    rejects.finish(valid)
    prefix, taken = content_hash(path), set()
    for chunk in filter(len, chunks_of(reader)):
        fields = {
            "id": chunk.ids,
            "time": chunk.joined.times,
            "action": chunk.joined.actions,
            "context": chunk.contexts,
            "propensity": chunk.joined.details.propensities,
            "reward": chunk.joined.rewards,
        }
        for line, impression in zip(chunk.lines.tolist(), _events(fields), strict=True):
            # Every row is an example, so one that repeats an id needs its own for the join.
            if "id" not in impression or impression["id"] in taken:
                impression["id"] = f"{prefix}-{line}"
            else:
                taken.add(impression["id"])
            yield impression, {**_id_and_time(impression), "reward": impression.pop("reward")}


def _id_and_time(event: Event) -> Event:
    return {name: event[name] for name in ("id", "time") if name in event}


def _encoded(
    records: Records, kind: EventKind, names: Mapping[str, str]
) -> Iterator[tuple[int, bytes]]:
    lines, reasons = records.block.lines.tolist(), records.reasons
    if "context" in records.fields:
        # JSON would turn a NaN into null, which reads as absent.
        reasons = ContextBatch.build(records.fields["context"])[1] | reasons
    for row, event in enumerate(_events(records.fields)):
        reason = reasons.get(row)
        yield (
            lines[row],
            InvalidRow.of(event, kind, reason, names) if reason else _encode(renamed(event, names)),
        )


def _events(fields: dict[str, Any]) -> Iterator[Event]:
    present = {name: _cells(name, column) for name, column in fields.items() if column is not None}
    for row in zip(*present.values(), strict=True):
        yield {name: cell for name, cell in zip(present, row, strict=True) if cell is not None}


def _cells(name: str, column: Any) -> list[Any]:
    if name == "context":
        return as_objects(column)
    if isinstance(column, IdColumn):
        return [column.values[code] for code in column.codes.tolist()]
    if isinstance(column, np.ndarray):
        return [None if math.isnan(number) else number for number in column.tolist()]
    return list(column.to_pylist())
