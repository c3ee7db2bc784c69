"""The catalogue topic: a record's key is an item's id, and its value the features or nothing."""

import logging
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import msgspec
from xxhash import xxh3_128

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError, quote
from stream_bandit.events.records import Record
from stream_bandit.features.catalogue import Catalogue, pack_item
from stream_bandit.ids import Id, integer_or_text
from stream_bandit.pipeline.broker import Broker, Consumer, Outgoing, Partition
from stream_bandit.pipeline.decoding.translation import Translator
from stream_bandit.pipeline.topics.reading import read_until
from stream_bandit.settings.catalogue import USUAL_IDS
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit.settings.topics import TopicSettings

_MOST_LOGGED = 20
_RECORDS_AT_ONCE = 1_000
# As in a key that is a binary integer.
_NO_TEXT = re.compile("[\x00-\x08\ud800-\udfff]")
log = logging.getLogger(__name__)


class CataloguePlace(msgspec.Struct, frozen=True):
    """What a catalogue holds: a file's items, and over them a topic's up to these offsets."""

    topic: str = ""
    offsets: tuple[int, ...] = ()
    file: str | None = None  # its digest


class BadItem(NamedTuple):
    partition: Partition
    record: Record
    reason: str


class CatalogueFeed:
    """Keeps `catalogue` up to date. Bad records gather in `refused`, each once."""

    def __init__(
        self,
        broker: Broker,
        topics: TopicSettings,
        catalogue: Catalogue,
        file: Catalogue | None = None,
        place: CataloguePlace | None = None,
        schemas: SchemaSettings | None = None,
    ) -> None:
        self._translator = Translator(schemas or SchemaSettings())
        self._broker, self._topic, self.catalogue = broker, topics.catalogue, catalogue
        place = place or CataloguePlace()
        self._seen = dict(enumerate(place.offsets)) if place.topic == self._topic else {}
        self._next, self._file = dict(self._seen), place.file
        if file is not None and (digest := _digest(file)) != place.file:
            # The topic wins over the file, so it is read again.
            self.catalogue, self._next, self._file = file, {}, digest
        self._consumer: Consumer | None = None
        self._partitions = 0
        self.refused: list[BadItem] = []

    @property
    def place(self) -> CataloguePlace:
        offsets = tuple(self._seen.get(number, 0) for number in range(len(self._seen)))
        return CataloguePlace(self._topic, offsets, self._file)

    def catch_up(self) -> bool:
        """Read to the topic's end. Return whether there was anything to read."""
        ends = dict(enumerate(self._broker.ends(self._topic, stable=True)))
        if any(ends.get(number, 0) < seen for number, seen in self._seen.items()):
            log.warning("%s is shorter than it was, so it is read from its start", self._topic)
            self.close()
            self._seen, self._next = {}, {}
        if all(end <= self._next.get(number, 0) for number, end in ends.items()):
            return False
        self.catalogue = self.catalogue.with_packed(self._read(ends))
        return True

    def close(self) -> None:
        if self._consumer:
            self._consumer.close()
        self._consumer = None

    def _read(self, ends: dict[int, int]) -> Iterator[tuple[Id, bytes | None]]:
        if not self._consumer or self._partitions != len(ends):
            self.close()
            starts = {
                Partition(self._topic, number): max(start, self._next.get(number, 0))
                for number, start in enumerate(self._broker.starts(self._topic))
            }
            self._consumer, self._partitions = self._broker.consumer(starts), len(starts)
        for number, end in ends.items():
            partition, seen = Partition(self._topic, number), self._seen.get(number, 0)
            unread = read_until(self._consumer, partition, end)
            while records := list(islice(unread, _RECORDS_AT_ONCE)):
                plain, reasons = self._translator.translate(partition, records)
                for record, translated in zip(records, plain, strict=True):
                    try:
                        yield _item_of(translated)
                    except InputError as error:
                        if record.offset >= seen:
                            reason = reasons.get(record.offset, str(error))
                            self._refuse(BadItem(partition, record, reason))
            self._next[number] = self._seen[number] = self._consumer.position(partition)

    def _refuse(self, bad: BadItem) -> None:
        self.refused.append(bad)
        if len(self.refused) <= _MOST_LOGGED:
            where = bad.partition, bad.record.offset
            log.warning("rejected item at %s offset %d: %s", *where, bad.reason)


def read_catalogue_topic(
    broker: Broker,
    topics: TopicSettings,
    file: Catalogue | None = None,
    schemas: SchemaSettings | None = None,
) -> Catalogue | None:
    """The topic's items as they are now, over the file's. None if neither has any."""
    if topics.name is None and topics.catalogue_topic is None:
        return file
    if not broker.partitions(topics.catalogue):
        if topics.catalogue_topic:
            raise InputError(f"the topic {topics.catalogue} does not exist: is the name right?")
        return file
    with closing(CatalogueFeed(broker, topics, file or Catalogue(), schemas=schemas)) as feed:
        return feed.catalogue if feed.catch_up() else file


def item_record(topics: TopicSettings, catalogue: Catalogue, item: Id) -> Outgoing:
    """A tombstone, if the item is not in the catalogue."""
    return Outgoing(topics.catalogue, catalogue.packed(item), str(item).encode())


def warn_if_unused(bandit: Bandit) -> None:
    """A catalogue with other ids than the log's changes nothing, which is easy to miss."""
    if not bandit.catalogue:
        return
    shown = [action for action, (count, _) in bandit.totals().items() if count]
    if missing := [action for action in shown if action not in bandit.catalogue]:
        log.warning(
            "%d of the %d actions shown, such as %s, are not in the catalogue, whose ids are "
            "like %s",
            *(len(missing), len(shown), quote(missing[0]), quote(bandit.catalogue.ids[0])),
        )


def _item_of(record: Record) -> tuple[Id, bytes | None]:
    key = (record.key or b"").decode(errors="surrogateescape")
    if not key or _NO_TEXT.search(key):
        raise InputError(f"its key is {quote(key)}, expected the item's id as UTF-8 text")
    if record.value is None:
        return pack_item(integer_or_text(key), None)
    try:
        features = msgspec.json.decode(record.value, type=dict[str, object])
    except (ValueError, RecursionError) as error:
        raise InputError(f"item {quote(key)} is not a JSON object: {error}") from None
    # A table's row that was copied to the topic repeats its key, which is no feature.
    own = {
        name: value
        for name, value in features.items()
        if not (name.lower() in USUAL_IDS and str(value) == key)
    }
    return pack_item(integer_or_text(key), own)


def _digest(catalogue: Catalogue) -> str:
    digest = xxh3_128()
    for shard in catalogue.shards:
        digest.update(msgspec.json.encode(sorted(shard.items())))
    return digest.hexdigest()
