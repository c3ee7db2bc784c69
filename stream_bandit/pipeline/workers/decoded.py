"""The decoded topics as the learner's feed."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace

from stream_bandit.errors import InputError, OperationError
from stream_bandit.events.batches import Batch, ImpressionBatch, batch_from_bytes
from stream_bandit.events.records import IMPRESSION, Record, Source
from stream_bandit.join.joiner import Joiner
from stream_bandit.join.lanes import Cursor
from stream_bandit.pipeline.broker import Broker, Consumer, Partition
from stream_bandit.pipeline.topics.inputs import describe_loss
from stream_bandit.pipeline.topics.layout import Layout, input_partition
from stream_bandit.pipeline.topics.reading import read_at
from stream_bandit.pipeline.training.learning import Delivery
from stream_bandit.pipeline.workers.expiry import surviving


def first_needed(cursor: Cursor) -> int:
    """The earliest position that a successor reads."""
    return min(cursor.unfinished, default=cursor.position)


class DecodedFeed:
    def __init__(
        self, broker: Broker, layout: Layout, cursors: Mapping[Source, Cursor], accept_loss: bool
    ) -> None:
        cursors = surviving(broker, layout, cursors, accept_loss)
        self._layout, self._cursors, self._accept_loss = layout, cursors, accept_loss
        self._sources = {layout.decoded_partition(source): source for source in cursors}
        self._next = {source: cursor.next for source, cursor in cursors.items()}
        self._positions = {source: cursor.position for source, cursor in cursors.items()}
        self._broker, self._consumer = broker, broker.consumer(self._starts(cursors))
        self._ahead: Consumer | None = None

    def reopen_unfinished(self, joiner: Joiner) -> None:
        for partition, source in self._sources.items():
            cursor = self._cursors[source]
            for record in read_at(self._consumer, partition, cursor.unfinished):
                batch = _unpack(partition, record)
                assert isinstance(batch, ImpressionBatch)
                joiner.reopen(source, batch, record.offset, cursor.unfinished[record.offset])
            self._consumer.seek(partition, cursor.position)

    def poll(self, sources: Collection[Source], timeout: float) -> Iterator[Delivery]:
        wanted = [self._layout.decoded_partition(source) for source in sources]
        for partition, records in self._consumer.poll(wanted, timeout).items():
            source = self._sources[partition]
            for record in records:
                batch, expected = _unpack(partition, record), self._next[source]
                # The decoders cannot see a loss if Kafka has let their group's offsets expire.
                if 0 < expected < batch.span.first and not self._accept_loss:
                    origin = input_partition(self._layout.topics, source)
                    raise OperationError(describe_loss(origin, expected, batch.span.first))
                self._next[source] = max(expected, batch.span.next)
                self._positions[source] = record.offset + 1
                yield Delivery(source, batch, record.offset)

    def poll_ahead(self, sources: Collection[Source], timeout: float) -> Iterator[Delivery]:
        if self._ahead is None:
            impressions = (source for source in self._cursors if source.kind == IMPRESSION)
            self._ahead = self._broker.consumer(self._starts(impressions))
        wanted = [self._layout.decoded_partition(source) for source in sources]
        for source, partition in zip(sources, wanted, strict=True):
            # What `poll` has passed, the second reader has been given, and it may be deleted.
            if self._ahead.position(partition) < self._positions[source]:
                self._ahead.seek(partition, self._positions[source])
        for partition, records in self._ahead.poll(wanted, timeout).items():
            for record in records:
                yield Delivery(self._sources[partition], _unpack(partition, record), record.offset)

    def close(self) -> None:
        with closing(self._consumer):
            if self._ahead:
                self._ahead.close()

    def _starts(self, sources: Iterable[Source]) -> dict[Partition, int]:
        return {self._layout.decoded_partition(each): self._positions[each] for each in sources}


def _unpack(partition: Partition, record: Record) -> Batch:
    try:
        batch = batch_from_bytes(record.value or b"")
    except InputError as error:
        raise InputError(f"{partition} offset {record.offset} is {error}") from None
    if isinstance(batch, ImpressionBatch):  # a matrix is smaller, and quicker to copy and learn
        return replace(batch, contexts=batch.contexts.as_matrix())
    return batch
