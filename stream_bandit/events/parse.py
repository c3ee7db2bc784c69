"""One record of JSON to one checked event."""

from collections.abc import Callable, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec

from stream_bandit.errors import InputError
from stream_bandit.events.batches import MICROSECONDS, NO_TIME
from stream_bandit.events.binary import possible_ids
from stream_bandit.events.details import CARRIED, DESCRIBING
from stream_bandit.events.links import link_of
from stream_bandit.events.paths import ABSENT, document_reader, find, salvage
from stream_bandit.events.records import IMPRESSION, NO_TIMESTAMP, EventKind, Record
from stream_bandit.events.sorting import Sorter
from stream_bandit.features.joined import Details
from stream_bandit.ids import Id, check_id
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.times import format_time, parse_time

MAX_EVENT_BYTES = 1_000_000
TIME_SECONDS_AHEAD = 86_400
# Kafka 4 has the same limit. A record waits until its timestamp, and can hold up its partition.
_TIMESTAMP_SECONDS_AHEAD = 3_600
_OPENING_BRACE = ord("{")


def is_believable(timestamp: Any, now: float) -> Any:
    """Of one timestamp, or of each in an array."""
    return (timestamp >= 0) & (timestamp <= (now + _TIMESTAMP_SECONDS_AHEAD) * 1000)


class EventParser:
    """Reads the events of one kind. Each method refuses with an `InputError`.

    With dotted names or further `paths`, an event also has the `document` that they are found in.
    """

    def __init__(
        self,
        kind: EventKind,
        fields: FieldSettings,
        paths: Sequence[str] = (),
        *,
        all_details: bool = False,
        candidates: bool = False,
    ) -> None:
        self.unread = {
            role for role, each in CARRIED.items() if each.on_request and not all_details
        }
        if candidates:
            self.unread.discard("candidates")
        self._names = fields.names(kind)
        self._defaults = {role: None if role in CARRIED else ABSENT for role in self._names}
        roles = [
            (role, msgspec.Raw if role in self.unread else Any, default)
            for role, default in self._defaults.items()
        ]
        self._nested = {role: name for role, name in self._names.items() if "." in name}
        if paths or self._nested:
            self._event = msgspec.defstruct("Event", [("document", Any), *roles], gc=False)
            self._read_document = document_reader([*self._names.values(), *paths])
            self._decode: Callable[[bytes], Any] = self._decode_document
        else:
            event = msgspec.defstruct("Event", roles, rename=dict(self._names), gc=False)
            self._decode = msgspec.json.Decoder(event).decode

    def read(self, value: bytes) -> Any:
        """The event's fields, by role and still unchecked."""
        if len(value) > MAX_EVENT_BYTES:
            raise InputError(f"it has {len(value):,} bytes; the limit is {MAX_EVENT_BYTES:,}")
        try:
            return self._decode(value)
        except RecursionError:
            raise InputError("its JSON is nested past the limit") from None
        except ValueError as error:
            raise InputError(f"it is not a JSON object: {error}") from None

    def id(self, event: Any, key: bytes | None) -> bytes:
        if event.id is not ABSENT and event.id is not None:
            return str(check_id(event.id, self._names["id"])).encode()
        if not key:
            raise InputError(f"{self._names['id']} is missing, and the record has no key")
        return key

    def salvage_ids(self, record: Record) -> list[bytes]:
        """What may be the id of a record that does not parse. Its impression is no false zero."""
        found = list(islice(salvage(record.value or b"", self._names["id"]), 1))
        return found or list(dict.fromkeys([record.key or b"", *possible_ids(record)]))

    def times(self, event: Any, timestamp: int, now: float) -> tuple[int, int]:
        """The stamp and the time in microseconds. Without a timestamp, the time is the stamp."""
        name, time = self._names["time"], NO_TIME
        if event.time is not ABSENT and event.time is not None:
            try:
                seconds = parse_time(event.time)
            except InputError as error:
                raise InputError(f"{name} {error}") from None
            if seconds > now + TIME_SECONDS_AHEAD:
                raise InputError(f"{name} is {format_time(seconds)}, over a day in the future")
            time = round(seconds * MICROSECONDS)
        if timestamp <= NO_TIMESTAMP:
            if time == NO_TIME:
                raise InputError(f"{name} is missing")
            return time, time
        if not is_believable(timestamp, now):
            raise InputError(f"the record's timestamp is {timestamp}, over an hour in the future")
        return timestamp * 1000, time

    def _decode_document(self, value: bytes) -> Any:
        document = self._read_document(value)
        flat = map(document.get, self._names.values(), self._defaults.values(), strict=True)
        event = self._event(document, *flat)
        for role, path in self._nested.items():
            if (found := find(document, path)) is not ABSENT:
                setattr(event, role, found)
        return event


class ImpressionParser(EventParser):
    def __init__(
        self, fields: FieldSettings, *, all_details: bool = False, candidates: bool = False
    ) -> None:
        self._fields, self._joined = fields, fields.joined_paths(IMPRESSION)
        paths = [*self._joined, *fields.context_fields]
        super().__init__(IMPRESSION, fields, paths, all_details=all_details, candidates=candidates)
        self._sorter = Sorter(fields)
        self._reshapes = bool(fields.context_fields or fields.drop_context)

    def recognises(self, value: bytes) -> bool:
        """Whether this is an impression, in a topic that holds both kinds."""
        return self._sorter.kind_of(value) == IMPRESSION

    def link(self, event: Any) -> bytes:
        return link_of(event.document, self._joined)

    def optional_id(self, event: Any, record: Record, partition: int) -> bytes:
        """Under `join_on`. A record's key is no id there, since it is most often the user's."""
        if event.id is not ABSENT and event.id is not None:
            return self.id(event, None)
        if event.time is not ABSENT and event.time is not None:
            return record.value or b""
        return b"\xff%d %d" % (partition, record.offset)

    def choice(self, event: Any) -> tuple[Id, Any]:
        """The action, and the context for the features to check."""
        action = check_id(self._required(event.action, "action"), self._names["action"])
        context = self._reshaped(event) if self._reshapes else event.context
        return action, self._required(context, "context")

    def _required(self, value: Any, role: str) -> Any:
        if value is ABSENT:
            raise InputError(f"{self._names[role]} is missing")
        return value

    def _reshaped(self, event: Any) -> Any:
        context, paths = event.context, self._fields.context_fields
        if paths and (context is ABSENT or context is None or type(context) is dict):
            found = ((path, find(event.document, path)) for path in paths)
            context = (context or {}) | {path: each for path, each in found if each is not ABSENT}
        return self._fields.without_dropped(context)

    def details(self, events: list[Any], invalid: dict[int, str]) -> Details:
        """The optional fields in columns. A row with a wrong one is noted in `invalid`."""
        given = {}
        for role in CARRIED.keys() & self._names.keys():
            values = list(map(attrgetter(role), events))
            if values.count(None) < len(values):
                given[role] = values
        for role in DESCRIBING:
            if role in given:
                self._take_features(events, role, given, invalid)
        return self.read_details(given, invalid)

    def read_details(self, given: dict[str, list[Any]], invalid: dict[int, str]) -> Details:
        columns = {
            column: read(given[role], self._names.get(role, role), invalid)
            for role, (column, read, _) in CARRIED.items()
            if role in given and role not in self.unread
        }
        return Details(**columns)

    def _take_features(
        self, events: list[Any], role: str, given: dict[str, list[Any]], invalid: dict[int, str]
    ) -> None:
        """Where the field describes the candidates, let it fill what the event leaves open."""
        for row, value in enumerate(given[role]):
            if type(value) is msgspec.Raw:
                if memoryview(value)[0] != _OPENING_BRACE:
                    continue
                try:
                    value = msgspec.json.decode(value)
                except (ValueError, RecursionError) as error:
                    invalid[row] = f"{self._names[role]} cannot be read: {error}"
            if type(value) is not dict:
                continue
            found = {"action_features": value.get(str(events[row].action))}
            if "candidate_features" not in self.unread:
                found["candidate_features"] = value
            for name, features in found.items():
                if name not in given:
                    given[name] = [None] * len(events)
                if given[name][row] is None:
                    given[name][row] = features
