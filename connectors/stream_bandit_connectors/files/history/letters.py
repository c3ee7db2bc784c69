"""Dead letters as a file that a person can repair, and the way back to the input topics."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from stream_bandit.atomic import replacing
from stream_bandit.errors import InputError
from stream_bandit.events.parse import MAX_EVENT_BYTES, is_believable
from stream_bandit.events.records import IMPRESSION, NO_TIMESTAMP, REWARD, EventKind
from stream_bandit.pipeline.broker import Broker, Outgoing
from stream_bandit.pipeline.decoding.dead_letters import DeadLetter
from stream_bandit.settings.topics import TopicSettings
from stream_bandit_connectors.files.history.sending import send_acknowledged
from stream_bandit_connectors.files.inputs import Inputs
from stream_bandit_connectors.files.lines import read_json_lines


@dataclass
class Group:
    verdict: str
    kind: str
    count: int
    latest_reason: str


class Repaired(msgspec.Struct):
    """A line of the file. Bytes that are not UTF-8 stand in the fields that end in _base64."""

    kind: EventKind | Literal["item"]
    timestamp: int = NO_TIMESTAMP
    key: str | None = None
    key_base64: bytes | None = None
    value: str | dict[str, Any] | None = None
    value_base64: bytes | None = None

    @property
    def value_bytes(self) -> bytes | None:
        if isinstance(self.value, dict):
            return msgspec.json.encode(self.value)
        return self.value_base64 if self.value is None else self.value.encode()

    def topic(self, topics: TopicSettings) -> str:
        return topics.catalogue if self.kind == "item" else topics.source(self.kind)

    def outgoing(self, topics: TopicSettings) -> Outgoing:
        key = self.key_base64 if self.key is None else self.key.encode()
        timestamp = None if self.timestamp < 0 else self.timestamp
        return Outgoing(self.topic(topics), self.value_bytes, key, timestamp=timestamp)


def tally(letters: Iterable[DeadLetter]) -> list[Group]:
    groups: dict[tuple[str, str], Group] = {}
    for letter in letters:
        sort = letter.verdict, letter.kind
        group = groups.setdefault(sort, Group(*sort, 0, ""))
        group.count, group.latest_reason = group.count + 1, letter.reason
    return [groups[sort] for sort in sorted(groups)]


def writing(letters: Iterable[DeadLetter], path: Path) -> Iterator[DeadLetter]:
    """Pass the letters on, and write each to the file."""
    with replacing(path) as file:
        for letter in letters:
            line = letter._asdict()
            for name in ("key", "value"):
                data = line.pop(name)
                try:
                    line[name] = None if data is None else data.decode()
                except UnicodeDecodeError:
                    line[f"{name}_base64"] = base64.b64encode(data).decode()
            file.write(msgspec.json.encode(line) + b"\n")
            yield letter


def read_file(path: Path, now: float) -> list[Repaired]:
    """The whole file is checked, so that a mistake in it sends nothing."""
    letters = []
    for number, line in read_json_lines(Inputs.of(path).files[0]):
        try:
            letters.append(letter := msgspec.json.decode(line, type=Repaired))
            if letter.value_bytes is None:
                raise ValueError("it has no value; write one, or delete the line")
            if len(letter.value_bytes or b"") > MAX_EVENT_BYTES:
                raise ValueError(f"its value is past the limit of {MAX_EVENT_BYTES:,} bytes")
            if letter.timestamp != NO_TIMESTAMP and not is_believable(letter.timestamp, now):
                raise ValueError("its timestamp is not Unix milliseconds of a time that has come")
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} line {number}: {error}") from None
    return letters


def resend(broker: Broker, topics: TopicSettings, letters: list[Repaired]) -> dict[str, int]:
    """Each keeps its timestamp. Rewards go first, since the impressions are due at once."""
    sent = {}
    with closing(broker.producer({each.topic(topics) for each in letters})) as producer:
        items = ["item"] if any(letter.kind == "item" for letter in letters) else []
        for kind in (*items, REWARD, IMPRESSION):
            records = [letter.outgoing(topics) for letter in letters if letter.kind == kind]
            send_acknowledged(producer, records)
            sent[f"{kind}s"] = len(records)
    return sent
