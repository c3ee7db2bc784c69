"""The input topics as a `History`."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing

from stream_bandit.errors import InputError
from stream_bandit.events.batches import Span
from stream_bandit.events.decode import Decoder
from stream_bandit.events.records import (
    IMPRESSION,
    KINDS,
    REWARD,
    EventKind,
    Record,
    Refusal,
    Source,
)
from stream_bandit.pipeline.broker import Broker, Partition
from stream_bandit.pipeline.decoding.translation import Translator
from stream_bandit.pipeline.topics.inputs import InputReader
from stream_bandit.pipeline.topics.layout import input_partition
from stream_bandit.pipeline.topics.reports import RefusalLog
from stream_bandit.pipeline.training.learning import Delivery
from stream_bandit.settings.pipeline import PipelineSettings


class TopicHistory:
    """The input topics as they are now. It joins no group and writes nothing."""

    def __init__(
        self,
        broker: Broker,
        settings: PipelineSettings,
        now: float,
        since: float | None = None,
        *,
        ends: Mapping[Source, int] | None = None,
        all_details: bool = False,
        quiet: bool = False,
    ) -> None:
        self.clock, self._topics, self._quiet = now, settings.topics, quiet
        self._refusal_log = RefusalLog(settings.topics)
        self._decoder = Decoder(
            settings.fields,
            shared_topic=self._topics.shared,
            all_details=all_details,
            candidates=settings.bandit.needs_candidates,
        )
        self._translator = Translator(settings.schemas, settings.fields)
        # Impressions are read from earlier still, so that even a late reward finds its own.
        rewards_from = (since or 0) - 2 * settings.join.grace
        firsts = {REWARD: rewards_from, IMPRESSION: rewards_from - 2 * settings.join.wait}
        self._rewards_from = math.floor(rewards_from * 1000)
        self._resources = ExitStack()
        self.ends: dict[Source, int] = {}
        self.passed_over = 0  # impressions before `since` that are not read, by their offsets
        self._readers: dict[EventKind, InputReader] = {}
        self._unfinished: set[Source] = set()
        self._empty: set[Source] = set()  # those with nothing left after the seek
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            for kind in KINDS:
                self._open(broker, kind, firsts[kind], ends)
            on_failure.pop_all()

    def name(self, kind: EventKind) -> str:
        return self._topics.source(kind)

    def report(self, refusals: Sequence[Refusal]) -> None:
        if not self._quiet:
            self._refusal_log.note(refusals, self.clock)

    def poll(self, sources: Collection[Source], timeout: float) -> Iterator[Delivery]:
        while self._empty:
            source = self._empty.pop()
            span = Span(self.ends[source], self.ends[source])
            yield Delivery(source, self._decoder.decode(source, [], span, self.clock).batch, 0)
        for kind, reader in self._readers.items():
            wanted = [each for each in sources if each.kind == kind and each in self._unfinished]
            partitions = [input_partition(self._topics, source) for source in wanted]
            for run in reader.poll(partitions, timeout, self.clock) if partitions else ():
                source = Source(kind, run.partition.number)
                end = min(run.span.next, self.ends[source])
                records = [record for record in run.records if record.offset < end]
                if kind == REWARD and self._rewards_from > 0:
                    records = [record for record in records if not self._is_early(record)]
                span = Span(run.span.first, end, lost_until=run.span.lost_until)
                plain = self._translator.translate(run.partition, records)
                decoded = self._decoder.decode(source, plain.records, span, self.clock)
                self.report(plain.explained(decoded.refusals))
                if end == self.ends[source]:
                    self._unfinished.remove(source)
                yield Delivery(source, decoded.batch, 0)

    def close(self) -> None:
        self._resources.close()

    def _open(
        self, broker: Broker, kind: EventKind, first: float, ends: Mapping[Source, int] | None
    ) -> None:
        if not broker.partitions(topic := self.name(kind)):
            raise InputError(f"the topic {topic} does not exist")
        found = {Source(kind, number): end for number, end in enumerate(broker.ends(topic))}
        found = {source: ends[source] for source in found if source in ends} if ends else found
        self.ends |= found
        sought = _seek(broker, topic, first, list(found.values()))
        if kind == IMPRESSION and sought and not self._topics.shared:
            starts = broker.starts(topic)
            self.passed_over = sum(at - starts[each.number] for each, at in sought.items())
        partitions = {input_partition(self._topics, source): source for source in found}
        reader = InputReader(broker, partitions, sought)
        self._readers[kind] = self._resources.enter_context(closing(reader))
        for partition, source in partitions.items():
            is_empty = sought.get(partition, 0) == found[source]
            (self._empty if is_empty else self._unfinished).add(source)

    def _is_early(self, reward: Record) -> bool:
        """Its impression may not have been read, and it is no orphan for that."""
        return 0 <= reward.timestamp < self._rewards_from


def _seek(broker: Broker, topic: str, time: float, ends: list[int]) -> dict[Partition, int]:
    """The offsets from which to read the partitions that have earlier records."""
    if time <= 0:
        return {}
    places = zip(
        broker.starts(topic), broker.offsets_at(topic, int(time * 1000)), ends, strict=False
    )
    return {
        Partition(topic, number): min(offset, end)
        for number, (start, offset, end) in enumerate(places)
        if min(offset, end) > start
    }
