"""Records in any format to records of JSON, and when to pause for those that cannot be read."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from stream_bandit.errors import InputError, quote
from stream_bandit.events.columns import RecordColumns
from stream_bandit.events.parse import MAX_EVENT_BYTES
from stream_bandit.events.paths import ABSENT, find
from stream_bandit.events.records import KINDS, Record, Refusal
from stream_bandit.imports import import_named
from stream_bandit.pipeline.broker import BrokerError, Partition
from stream_bandit.pipeline.decoding.framing import (
    KEY_HEADER,
    VALUE_HEADER,
    Frame,
    shared_frames,
    unframe,
)
from stream_bandit.pipeline.decoding.typed import as_json, each_as_json
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.schemas import TYPE_NAME, Reader, Reading, SchemaSettings

# A few unreadable records are stray ones. This many, and this share, are a wrong setting.
_MANY, _TOLERATED_SHARE = 10, 0.1
_NO_ZERO_IN = (
    "time", "propensity", "shelf_propensity", "share", "reward_id", "page", "candidates",
    "action_features", "candidate_features",
)  # fmt: skip
_RECORDS_AT_A_TIME = 64  # their values stay in the cache until they are written as JSON
_OPENING_BRACE = ord("{")
_NO_REGISTRY = "it is in Schema Registry framing, so give --schema-registry URL"


class CannotDecodeError(BrokerError):
    """The records may well be good, so they wait. The registry is down, for one."""


class UnreadableError(CannotDecodeError, InputError):
    """So many records fail that the settings are likely to blame."""


class Translated(NamedTuple):
    records: RecordColumns  # one for each that was given
    reasons: Mapping[int, str]  # by offset, for those that are still no JSON

    def explained(self, refusals: list[Refusal]) -> list[Refusal]:
        """With the true reasons, where the parser could only say that it saw no JSON."""
        return [
            each._replace(reason=self.reasons.get(each.offset, each.reason)) for each in refusals
        ]


class Translator:
    """For events with these `fields` or, without any, for items. Plain JSON passes as it is."""

    def __init__(self, schemas: SchemaSettings, fields: FieldSettings | None = None) -> None:
        if isinstance(schemas.schema_registry, str):
            raise InputError(
                "in Python, schema_registry is a stream_bandit_connectors.schemas.SchemaRegistry"
            )
        self._registry, self._never_pauses = schemas.schema_registry, schemas.reject_unreadable
        function = schemas.decoder
        self._function: Callable[[bytes, str], Any] | None = (
            import_named(function, "decoder") if isinstance(function, str) else function
        )
        if not (self._function is None or callable(self._function)):
            raise InputError(f"decoder {function} is not a function")
        roles = [pair for kind in KINDS for pair in fields.names(kind).items()] if fields else []
        self._id_names = {name for role, name in roles if role == "id"}
        self._reading = Reading(
            frozenset(name for role, name in roles if role in _NO_ZERO_IN),
            names_type=fields is not None and fields.type_field == TYPE_NAME,
        )
        self._buffer = bytearray()
        self._readers: dict[int | str, Reader] = {}
        self._unusable: dict[int | str, str] = {}  # asked for again with the next records
        self._excess: dict[str, float] = defaultdict(float)  # of unreadable records, by topic

    def translate(self, partition: Partition, records: Sequence[Record]) -> Translated:
        """Raises `CannotDecodeError`, after which the same records can be given again."""
        self._unusable.clear()
        columns, reasons = RecordColumns.of(records), dict[int, str]()
        if self._registry or self._function:
            columns = self._rewritten(partition.topic, columns, reasons)
        elif set(map(itemgetter(0), filter(None, columns.values))) - {_OPENING_BRACE}:
            odd = [r for r in columns if (value := r.value) and value[0] != _OPENING_BRACE]
            framed = [r for r in odd if unframe(r.value or b"", r.headers, VALUE_HEADER)]
            reasons = {record.offset: _NO_REGISTRY for record in framed}
        self._refuse_a_flood(partition, reasons, len(columns))
        return Translated(columns, reasons)

    def _refuse_a_flood(self, partition: Partition, reasons: dict[int, str], total: int) -> None:
        allowed = _TOLERATED_SHARE * (total - len(reasons))
        excess = max(self._excess[partition.topic] + len(reasons) - allowed, 0)
        if excess >= _MANY and not self._never_pauses:
            offset, reason = next(iter(reasons.items()))
            raise UnreadableError(
                f"many records cannot be decoded, such as {partition} offset {offset}: {reason}. "
                "If the records are at fault, --reject-unreadable passes them"
            )
        self._excess[partition.topic] = excess

    def _rewritten(
        self, topic: str, records: RecordColumns, reasons: dict[int, str]
    ) -> RecordColumns:
        plain = RecordColumns(records.offsets, records.timestamps, headers=[()] * len(records))
        for start in range(0, len(records), _RECORDS_AT_A_TIME):
            part = records[start : start + _RECORDS_AT_A_TIME]
            if values := self._read_alike(part):
                plain.keys += part.keys
                plain.values += values
                continue
            for record in part:
                key, value = self._record(topic, record, reasons)
                plain.keys.append(key)
                plain.values.append(value)
        return plain

    def _read_alike(self, records: RecordColumns) -> list[bytes] | None:
        """The values of records that have one known schema and plain keys, if all are sound."""
        if records.value_bytes <= MAX_EVENT_BYTES and (frames := shared_frames(records)):
            schema, payloads = frames
            if reader := self._readers.get(schema):
                with suppress(Exception):  # one by one, each failure gets its reason
                    return each_as_json(list(map(reader, payloads)))
        return None

    def _record(
        self, topic: str, record: Record, reasons: dict[int, str]
    ) -> tuple[bytes | None, bytes | None]:
        key, value, headers, registry = record.key, record.value, record.headers, self._registry
        if value is not None and len(value) <= MAX_EVENT_BYTES:  # its parser refuses a longer one
            try:
                if registry and (frame := unframe(value, headers, VALUE_HEADER)):
                    value = self._read(frame)
                elif self._function:
                    value = self._call(self._function, value, topic)
            except InputError as error:
                # No parser takes this, and an id in it can still be found.
                reasons[record.offset], value = str(error), b"\0" + value
        frame = unframe(key, headers, KEY_HEADER) if key and registry else None
        if frame and not self._has_id(value):
            with suppress(InputError):  # a binary integer can look framed
                key = _key_text(self._read(frame), self._id_names)
        return key, value

    def _call(self, function: Callable[[bytes, str], Any], value: bytes, topic: str) -> bytes:
        try:
            event = function(value, topic)
            return event.encode() if isinstance(event, str) else as_json(event, self._buffer)
        except (ConnectionError, TimeoutError) as error:
            raise CannotDecodeError(f"the decoder function cannot work: {_cause(error)}") from None
        except Exception as error:
            raise InputError(f"the decoder function fails on it: {_cause(error)}") from None

    def _read(self, frame: Frame) -> bytes:
        schema, payload = frame
        reader = self._readers.get(schema) or self._fetch(schema)
        try:
            return as_json(reader(payload), self._buffer)
        except Exception as error:
            raise InputError(f"it does not fit its schema, {schema}: {_cause(error)}") from None

    def _fetch(self, schema: int | str) -> Reader:
        assert self._registry
        if schema not in self._unusable:
            try:
                return self._readers.setdefault(
                    schema, self._registry.reader(schema, self._reading)
                )
            except InputError as error:
                self._unusable[schema] = str(error)
        raise InputError(self._unusable[schema])

    def _has_id(self, value: bytes | None) -> bool:
        """Then the key is not needed, and the registry is not asked for its schema."""
        try:
            event = msgspec.json.decode(value or b"")
        except ValueError, RecursionError:
            return False
        return any(find(event, name) not in (ABSENT, None) for name in self._id_names)


def _cause(error: Exception) -> str:
    return f"{type(error).__name__} {quote(str(error))}"


def _key_text(text: bytes, id_names: Collection[str]) -> bytes:
    """The id in a key: the key itself, its only field, or its field with the id's name."""
    try:
        key = msgspec.json.decode(text)
    except ValueError, RecursionError:
        raise InputError("its key is not JSON") from None
    if isinstance(key, dict):
        key.pop(TYPE_NAME, None)
        ids = [each for name, each in key.items() if len(key) == 1 or name in id_names]
        key = ids[0] if len(ids) == 1 else key
    return key.encode() if isinstance(key, str) else msgspec.json.encode(key)
