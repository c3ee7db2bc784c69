"""A dead letter is the refused record, with headers that say where from and why.

It is kept byte for byte, unless it has fields of `drop_context`.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from stream_bandit.errors import InputError
from stream_bandit.events.dropping import Dropper
from stream_bandit.events.records import NO_TIMESTAMP, PlainRecord, Record, Refusal
from stream_bandit.pipeline.broker import Broker, Outgoing, Partition
from stream_bandit.pipeline.decoding.catalogue import BadItem
from stream_bandit.pipeline.decoding.framing import KEY_HEADER, VALUE_HEADER, with_prefix
from stream_bandit.pipeline.decoding.translation import Translator
from stream_bandit.pipeline.topics.layout import input_partition
from stream_bandit.pipeline.topics.reading import read_at, read_until
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit.settings.topics import TopicSettings

HEADER_PREFIX = "stream-bandit."
_LONGEST_REASON = 2_000
_ROOM_FOR_HEADERS = 10_000
_LARGEST_REQUEST = 8 * 2**20


class DeadLetter(NamedTuple):
    reason: str
    verdict: str  # rejected, late or orphan
    kind: str
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None  # None if the original could not be kept

    @classmethod
    def of(cls, record: Record) -> DeadLetter:
        facts = {
            name.removeprefix(HEADER_PREFIX): value.decode(errors="replace")
            for name, value in record.headers
            if name.startswith(HEADER_PREFIX)
        }
        key, value = record.key, None if "absent" in facts else record.value
        # A schema that a header names goes in front, or it would be lost with the headers.
        key = key and with_prefix(key, record.headers, KEY_HEADER)
        value = None if value is None else with_prefix(value, record.headers, VALUE_HEADER)
        try:
            texts = (facts[name] for name in ("reason", "verdict", "kind", "topic"))
            numbers = (int(facts[name]) for name in ("partition", "offset", "timestamp"))
            return cls._make((*texts, *numbers, key, value))
        except KeyError, ValueError:
            raise InputError(f"the record at offset {record.offset} is no dead letter") from None


def read_dead_letters(broker: Broker, topics: TopicSettings) -> Generator[DeadLetter]:
    topic = topics.dead_letters
    if not broker.partitions(topic):
        raise InputError(f"the topic {topic} does not exist: is the name right?")
    starts = {Partition(topic, number): start for number, start in enumerate(broker.starts(topic))}
    with closing(broker.consumer(starts)) as consumer:
        for partition, end in zip(starts, broker.ends(topic, stable=True), strict=False):
            yield from map(DeadLetter.of, read_until(consumer, partition, end))


def decoded(letters: Iterable[DeadLetter], schemas: SchemaSettings) -> Iterator[DeadLetter]:
    """The letters with JSON values. One that cannot be decoded stays as it is."""
    translator = _lenient(schemas)
    for letter in letters:
        record = PlainRecord(letter.offset, letter.timestamp, letter.key, letter.value)
        [plain], reasons = translator.translate(Partition(letter.topic, letter.partition), [record])
        yield letter if reasons else letter._replace(value=plain.value)


def _lenient(schemas: SchemaSettings, fields: FieldSettings | None = None) -> Translator:
    """Among dead letters, many unreadable records are no sign of a wrong setting."""
    return Translator(replace(schemas, reject_unreadable=True), fields)


class DeadLetters:
    def __init__(self, broker: Broker, settings: PipelineSettings) -> None:
        topics = settings.topics
        self._broker, self._topics = broker, topics
        self._dropper = Dropper(settings.fields) if settings.fields.drop_context else None
        self._translator = _lenient(settings.schemas, settings.fields)
        limit = int(broker.config(topics.dead_letters)["max.message.bytes"])
        self._room = min(limit, _LARGEST_REQUEST) - _ROOM_FOR_HEADERS

    def letter(self, refusal: Refusal, record: Record, absent: str | None = None) -> Outgoing:
        origin = input_partition(self._topics, refusal.source)
        if self._dropper and not absent:
            record, absent = self._without_dropped(self._dropper, origin, record)
        why = {"reason": refusal.reason, "verdict": refusal.verdict, "kind": refusal.source.kind}
        return self._letter(origin, record, why, absent)

    def item_letter(self, bad: BadItem) -> Outgoing:
        why = {"reason": bad.reason, "verdict": "rejected", "kind": "item"}
        return self._letter(bad.partition, bad.record, why, None)

    def _without_dropped(
        self, dropper: Dropper, origin: Partition, record: Record
    ) -> tuple[Record, str | None]:
        text = self._translator.translate(origin, [record]).records[0].value or b""
        if (kept := dropper.clean(text)) == text:
            return record, None
        value, absent = (kept, None) if kept else (b"", "it may hold fields of drop_context")
        headers = [header for header in record.headers if header[0] != VALUE_HEADER]
        return PlainRecord(record.offset, record.timestamp, record.key, value, headers), absent

    def _letter(
        self, origin: Partition, record: Record, why: dict[str, str], absent: str | None
    ) -> Outgoing:
        kept = [(name, value or b"") for name, value in record.headers]
        size = sum(len(name) + len(value) + 10 for name, value in kept)
        if size + len(record.key or b"") + len(record.value or b"") > self._room:
            gone = PlainRecord(record.offset, record.timestamp, None, b"")
            return self._letter(origin, gone, why, "too large for this topic")
        facts = {
            **{name: text[:_LONGEST_REASON] for name, text in why.items()},
            "topic": origin.topic,
            "partition": origin.number,
            "offset": record.offset,
            "timestamp": record.timestamp,
        } | ({"absent": absent} if absent else {})
        headers = [
            (HEADER_PREFIX + name, str(fact).encode(errors="replace"))
            for name, fact in facts.items()
        ]
        return Outgoing(
            self._topics.dead_letters, record.value, record.key, headers=[*kept, *headers]
        )

    def fetch(self, refusals: Iterable[Refusal]) -> Iterator[Outgoing]:
        """Letters for refusals made long after decoding: their bytes are read from the input."""
        wanted: dict[Partition, dict[int, Refusal]] = defaultdict(dict)
        for refusal in refusals:
            wanted[input_partition(self._topics, refusal.source)][refusal.offset] = refusal
        if not wanted:
            return
        starts = {topic: self._broker.starts(topic) for topic in {each.topic for each in wanted}}
        with closing(self._broker.consumer(dict.fromkeys(wanted, 0))) as consumer:
            for partition, by_offset in wanted.items():
                start = starts[partition.topic][partition.number]
                held = [offset for offset in by_offset if offset >= start]
                for record in read_at(consumer, partition, held):
                    yield self.letter(by_offset.pop(record.offset), record)
                for offset, refusal in by_offset.items():
                    gone = PlainRecord(offset, NO_TIMESTAMP, None, b"")
                    yield self.letter(refusal, gone, "no longer in its topic")
