"""Files as impression and reward events."""

import heapq
import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import msgspec
import numpy as np

from stream_bandit.errors import InputError
from stream_bandit.events.details import CARRIED
from stream_bandit.events.lines import Lines
from stream_bandit.events.records import EventKind
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import feature_objects
from stream_bandit.features.described import Described
from stream_bandit.ids import Coded
from stream_bandit.settings.columns import FIELD_COLUMNS, ColumnSettings
from stream_bandit.settings.fields import FieldSettings, renamed
from stream_bandit_connectors.files.contexts import as_objects
from stream_bandit_connectors.files.general import GeneralBlock, GeneralReader
from stream_bandit_connectors.files.inputs import Inputs, Where
from stream_bandit_connectors.files.lines import filled, read_json_texts
from stream_bandit_connectors.files.log import Log
from stream_bandit_connectors.files.records import Records
from stream_bandit_connectors.files.source import PLACES_IN_A_FILE, File

logger = logging.getLogger(__name__)

Event = dict[str, Any]
EventBlock = Records | Lines

_encode = msgspec.json.Encoder(decimal_format="number").encode


class InvalidRow(bytes):
    """A table's row that makes no valid event, with the `reason`.

    As JSON it keeps the row's id and time, so that a rejected reward takes its impression with
    it, and has the reason in place of its context or reward, so that no decoder accepts it.
    """

    reason: str

    @classmethod
    def of(
        cls, event: Event, further: Event, kind: EventKind, reason: str, names: Mapping[str, str]
    ) -> Self:
        spoiled = {"context" if kind == "impression" else "reward": reason}
        if further and kind == "reward":
            spoiled["reward_id"] = ""  # since its type may give it a value all the same
        row = cls(_encode(further | renamed(_id_and_time(event) | spoiled, names)))
        row.reason = reason
        return row


def read_events(
    where: Where,
    kind: EventKind,
    columns: ColumnSettings | None = None,
    fields: FieldSettings | None = None,
) -> Iterator[tuple[int, bytes]]:
    """Yield each event's place and JSON. A line of JSON Lines comes as it is, valid or not.

    In a table, `fields` name columns too, and its events come under those names.
    """
    fields, columns = fields or FieldSettings(), columns or ColumnSettings()
    for start, block in event_blocks(Inputs.of(where, columns.format), kind, columns, fields):
        for line, event in as_json(block, kind, fields):
            yield start + line, event


def event_blocks(
    inputs: Inputs, kind: EventKind, columns: ColumnSettings, fields: FieldSettings
) -> Iterator[tuple[int, EventBlock]]:
    """Yield each block after the place of its file's line 0."""
    names = fields.names(kind)
    mapped: dict[str, Any] = {
        role: getattr(columns, role) or names[role]
        for role in FIELD_COLUMNS
        if names.get(role, role) != role
    }
    mapped["context"] = columns.context or fields.context_fields or None
    reader = GeneralReader(inputs, kind, replace(columns, **mapped), fields)

    def blocks(file: File) -> Iterator[EventBlock]:
        if file.format in ("dsjson", "vw"):
            raise InputError(f"{file} is a joined log, with its rewards: give it as LOG, as to fit")
        if file.format == "jsonl":
            if kind == "impression" and any("*" in each for each in columns.item_columns or ()):
                raise InputError(
                    f"{file} holds events, which are taken as they are: --item-columns is for "
                    "tables, and an event gives its item's features as action_features"
                )
            return read_json_texts(file)
        return reader.read(file)

    return inputs.showing_progress(blocks)


def as_json(
    block: EventBlock, kind: EventKind, fields: FieldSettings
) -> Iterator[tuple[int, bytes]]:
    if not isinstance(block, Records):
        return filled(block)
    names = fields.names(kind)
    unreadable = [
        (line, InvalidRow.of({}, {}, kind, why, names)) for line, why in block.block.unreadable
    ]
    return heapq.merge(unreadable, _encoded(block, kind, names))


def log_events(log: Log) -> Iterator[tuple[Event, Event]]:
    """Yield each valid row of a joined log as an impression and its reward.

    The whole log is checked first, so a mostly invalid one raises before any event is out.
    """
    if sum(joined.details.weights is not None for joined in log):
        logger.warning("%s: an event has no weight, so pdrop is lost; fit keeps it", log.name)
    prefixes, taken = list(_id_prefixes(log.inputs)), set()
    for chunk in filter(len, log.chunks()):
        joined = chunk.joined
        fields = {
            "id": chunk.ids,
            "time": joined.times,
            "action": joined.actions,
            "context": chunk.contexts,
            **{role: getattr(joined.details, each.column) for role, each in CARRIED.items()},
            "reward": joined.rewards,
        }
        for place, impression in zip(chunk.lines.tolist(), _events(fields), strict=True):
            # Every row is an example, so one that repeats an id needs its own for the join.
            if "id" not in impression or impression["id"] in taken:
                file, line = divmod(place, PLACES_IN_A_FILE)
                impression["id"] = f"{prefixes[file]}-{line}"
            else:
                taken.add(impression["id"])
            yield impression, {**_id_and_time(impression), "reward": impression.pop("reward")}


def _id_prefixes(inputs: Inputs) -> Iterator[str]:
    """A file keeps its prefix when others join its folder."""
    copies: Counter[str] = Counter()
    for digest in map(File.content_hash, inputs.files):
        yield f"{digest}.{copies[digest]}" if copies[digest] else digest
        copies[digest] += 1


def _id_and_time(event: Event) -> Event:
    return {name: event[name] for name in ("id", "time") if name in event}


def _encoded(
    records: Records, kind: EventKind, names: Mapping[str, str]
) -> Iterator[tuple[int, bytes]]:
    assert isinstance(records.block, GeneralBlock)
    columns = records.block.further
    lines, reasons = records.block.lines.tolist(), records.reasons
    if "context" in records.fields:
        # JSON would turn a NaN into null, which reads as absent.
        reasons = ContextBatch.build(records.fields["context"])[1] | reasons
    for row, event in enumerate(_events(records.fields)):
        further = {name: cells[row] for name, cells in columns.items()}
        if reason := reasons.get(row):
            yield lines[row], InvalidRow.of(event, further, kind, reason, names)
        else:
            yield lines[row], _encode(further | renamed(event, names))


def _events(fields: dict[str, Any]) -> Iterator[Event]:
    present = {
        name: cells_of(name, column) for name, column in fields.items() if column is not None
    }
    for row in zip(*present.values(), strict=True):
        yield {name: cell for name, cell in zip(present, row, strict=True) if cell is not None}


def cells_of(name: str, column: Any) -> list[Any]:
    if name == "context":
        return as_objects(column)
    if isinstance(column, Coded):
        return [column.values[code] for code in column.codes.tolist()]
    if isinstance(column, ContextBatch | Described):
        objects = column.as_objects() if isinstance(column, Described) else feature_objects(column)
        return [each or None for each in objects]
    if name == "unit":
        return [unit or None for unit in column.tolist()]
    if name in ("position", "row"):
        return [None if math.isnan(at) else at if at % 1 else int(at) for at in column.tolist()]
    if isinstance(column, np.ndarray):
        return [None if math.isnan(number) else number for number in column.tolist()]
    return list(column.to_pylist())
