"""Which records of a topic are impressions, which are rewards, and which are neither."""

import logging
from collections.abc import Sequence
from typing import Any

import msgspec

from stream_bandit.errors import quote
from stream_bandit.events.paths import ABSENT, document_reader, find
from stream_bandit.events.records import IMPRESSION, REWARD, EventKind, Record
from stream_bandit.settings.event_types import SHOWN
from stream_bandit.settings.fields import FieldSettings

_MOST_TYPES_LOGGED = 20
log = logging.getLogger(__name__)


def type_name(value: Any) -> str | None:
    return str(value) if type(value) in (str, int) else None


class Sorter:
    def __init__(self, fields: FieldSettings) -> None:
        shown = fields.names(IMPRESSION)["action" if fields.context_fields else "context"]
        self._marks = {"shown": shown, "reward": fields.names(REWARD)["reward"]}
        self._keys = [f'{path.rpartition(".")[2]}"'.encode() for path in self._marks.values()]
        self._is_nested = any("." in path for path in self._marks.values())
        raw = [(mark, msgspec.Raw, None) for mark in self._marks]
        self._peek = msgspec.json.Decoder(msgspec.defstruct("Marks", raw, rename=self._marks))
        self._read_marks = document_reader(self._marks.values())
        self._type_field, self._read_type = fields.type_field, document_reader([fields.type_field])
        self._kinds: dict[str, EventKind] = dict.fromkeys(fields.shown_types or [SHOWN], IMPRESSION)
        self._kinds.update(dict.fromkeys(fields.worths, REWARD))
        self._is_typed = {IMPRESSION: bool(fields.shown_types), REWARD: bool(fields.event_types)}
        self._logged: set[str] = set()

    def kind_of(self, value: bytes) -> EventKind | None:
        """In a topic that holds both kinds. Without a type, an impression has no reward."""
        if self._is_typed[REWARD]:
            try:
                if (name := self._type_of(value)) is not None:
                    return self._kind_named(name)
            except ValueError, RecursionError:
                return REWARD  # it may be one, and then its impression must not become a zero
        return IMPRESSION if self._looks_shown(value) else REWARD

    def select(
        self, kind: EventKind, records: Sequence[Record], *, shared: bool
    ) -> tuple[Sequence[Record], list[int]]:
        """The records to read as this kind, and the offsets of those that nothing reads."""
        if not (shared or self._is_typed[kind]):
            return records, []
        taken, skipped = [], []
        for record in records:
            value = record.value or b""
            found = self.kind_of(value) if shared else self._kind_among(kind, value)
            if found == kind:
                taken.append(record)
            elif not shared or (found is None and kind == REWARD):
                skipped.append(record.offset)
        return taken, skipped

    def _kind_among(self, usual: EventKind, value: bytes) -> EventKind | None:
        try:
            name = self._type_of(value)
        except ValueError, RecursionError:
            return usual  # to be rejected, with the reason
        return usual if name is None else self._kind_named(name)

    def _type_of(self, value: bytes) -> str | None:
        return type_name(find(self._read_type(value), self._type_field))

    def _kind_named(self, name: str) -> EventKind | None:
        kind = self._kinds.get(name)
        if kind is None and len(self._logged) < _MOST_TYPES_LOGGED and name not in self._logged:
            self._logged.add(name)
            log.info("skipping events of type %s, which event_types does not name", quote(name))
        return kind

    def _looks_shown(self, value: bytes) -> bool:
        shown_key, reward_key = self._keys
        if shown_key not in value:
            return False
        try:
            if self._is_nested:
                document = self._read_marks(value)
                shown, reward = (find(document, path) for path in self._marks.values())
                return shown is not ABSENT and (reward is ABSENT or reward is None)
            event: Any = self._peek.decode(value)
        except ValueError, RecursionError:
            return reward_key not in value
        return event.shown is not None and (event.reward is None or bytes(event.reward) == b"null")
