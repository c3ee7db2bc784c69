"""One record of JSON to one checked event."""

import math
import re
from operator import attrgetter
from typing import Any

import msgspec

from stream_bandit.errors import InputError, quote
from stream_bandit.events.batches import MICROSECONDS, NO_TIME
from stream_bandit.events.details import CARRIED, DESCRIBING
from stream_bandit.events.records import IMPRESSION, NO_TIMESTAMP, REWARD, EventKind, Record
from stream_bandit.features.joined import Details
from stream_bandit.ids import Id, check_id
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.times import format_time, parse_time

MAX_EVENT_BYTES = 1_000_000
_TIME_SECONDS_AHEAD = 86_400
# Kafka 4 has the same limit. A record waits until its timestamp, and can hold up its partition.
_TIMESTAMP_SECONDS_AHEAD = 3_600
_OPENING_BRACE = ord("{")
_ABSENT = msgspec.UNSET
_JSON_ID = rb'\s*:\s*("(?:[^"\\]|\\.){1,6000}"|-?\d{1,40}(?=(?:\.0+)?(?![\d.eE])))'


def is_believable(timestamp: int, now: float) -> bool:
    return 0 <= timestamp <= (now + _TIMESTAMP_SECONDS_AHEAD) * 1000


class EventParser:
    """Reads the events of one kind. Each method refuses with an `InputError`."""

    def __init__(
        self, kind: EventKind, fields: FieldSettings, *, all_details: bool = False
    ) -> None:
        self._unread = {
            role for role, each in CARRIED.items() if each.on_request and not all_details
        }
        self._names = fields.names(kind)
        roles = [
            (
                role,
                msgspec.Raw if role in self._unread else Any,
                None if role in CARRIED else _ABSENT,
            )
            for role in self._names
        ]
        event = msgspec.defstruct("Event", roles, rename=dict(self._names), gc=False)
        self._decode = msgspec.json.Decoder(event).decode
        self._id_pattern = re.compile(re.escape(f'"{self._names["id"]}"').encode() + _JSON_ID)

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
        if event.id is not _ABSENT and event.id is not None:
            return str(check_id(event.id, self._names["id"])).encode()
        if not key:
            raise InputError(f"{self._names['id']} is missing, and the record has no key")
        return key

    def salvage_id(self, record: Record) -> bytes:
        """The id in a record that does not parse, so that its impression is no false zero."""
        if found := self._id_pattern.search(record.value or b""):
            try:
                return str(msgspec.json.decode(found[1])).encode()
            except ValueError:
                pass
        return record.key or b""

    def times(self, event: Any, timestamp: int, now: float) -> tuple[int, int]:
        """The stamp and the time in microseconds. Without a timestamp, the time is the stamp."""
        name, time = self._names["time"], NO_TIME
        if event.time is not _ABSENT and event.time is not None:
            try:
                seconds = parse_time(event.time)
            except InputError as error:
                raise InputError(f"{name} {error}") from None
            if seconds > now + _TIME_SECONDS_AHEAD:
                raise InputError(f"{name} is {format_time(seconds)}, over a day in the future")
            time = round(seconds * MICROSECONDS)
        if timestamp <= NO_TIMESTAMP:
            if time == NO_TIME:
                raise InputError(f"{name} is missing")
            return time, time
        if not is_believable(timestamp, now):
            raise InputError(f"the record's timestamp is {timestamp}, over an hour in the future")
        return timestamp * 1000, time

    def _required(self, value: Any, role: str) -> Any:
        if value is _ABSENT:
            raise InputError(f"{self._names[role]} is missing")
        return value


class ImpressionParser(EventParser):
    def __init__(self, fields: FieldSettings, *, all_details: bool = False) -> None:
        super().__init__(IMPRESSION, fields, all_details=all_details)
        names = {"context": self._names["context"], "reward": fields.names(REWARD)["reward"]}
        marks = [(role, msgspec.Raw, None) for role in names]
        self._peek = msgspec.json.Decoder(msgspec.defstruct("Marks", marks, rename=names)).decode
        self._context_key, self._reward_key = (f'"{name}"'.encode() for name in names.values())

    def recognises(self, value: bytes) -> bool:
        """In a topic that holds both kinds, an impression has a context and no reward."""
        if self._context_key not in value:
            return False
        try:
            event: Any = self._peek(value)
        except (ValueError, RecursionError):
            return self._reward_key not in value
        return event.context is not None and (
            event.reward is None or bytes(event.reward) == b"null"
        )

    def choice(self, event: Any) -> tuple[Id, Any]:
        """The action, and the context for the features to check."""
        action = check_id(self._required(event.action, "action"), self._names["action"])
        return action, self._required(event.context, "context")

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
        columns = {
            column: read(given[role], self._names.get(role, role), invalid)
            for role, (column, read, _) in CARRIED.items()
            if role in given and role not in self._unread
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
            if role not in self._unread:
                found["candidate_features"] = value
            for name, features in found.items():
                if name not in given:
                    given[name] = [None] * len(events)
                if given[name][row] is None:
                    given[name][row] = features


class RewardParser(EventParser):
    def __init__(self, fields: FieldSettings) -> None:
        super().__init__(REWARD, fields)

    def value(self, event: Any) -> float:
        name = self._names["reward"]
        if event.reward is _ABSENT and name == "reward":
            return 1.0
        value = self._required(event.reward, "reward")
        try:
            if isinstance(value, float | int) and math.isfinite(value):
                return float(value)
        except OverflowError:
            pass
        raise InputError(f"{name} is {quote(value)}, expected a finite number")

    def reward_id(self, event: Any) -> bytes | None:
        if event.reward_id is _ABSENT or event.reward_id is None:
            return None
        return str(check_id(event.reward_id, self._names["reward_id"])).encode()
