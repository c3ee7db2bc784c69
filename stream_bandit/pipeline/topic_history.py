"""The input topics as a `History`."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing

from stream_bandit.errors import InputError
from stream_bandit.events.batches import Span
from stream_bandit.events.decode import Decoder
from stream_bandit.events.records import KINDS, EventKind, Refusal, Source
from stream_bandit.pipeline.broker import Broker, Partition
from stream_bandit.pipeline.inputs import InputReader
from stream_bandit.pipeline.layout import input_partition
from stream_bandit.pipeline.learning import Delivery
from stream_bandit.pipeline.reports import RefusalLog
from stream_bandit.settings.pipeline import PipelineSettings


class TopicHistory:
    """The input topics as they are now. It joins no group and writes nothing."""

    def __init__(self, broker: Broker, settings: PipelineSettings, now: float) -> None:
        self.clock, self._topics = now, settings.topics
        self._refusal_log = RefusalLog(settings.topics)
        self._decoder = Decoder(settings.fields, shared_topic=self._topics.shared)
        self._resources = ExitStack()
        self.ends: dict[Source, int] = {}
        self._readers: dict[EventKind, InputReader] = {}
        for kind in KINDS:
            if not broker.partitions(topic := self.name(kind)):
                raise InputError(f"the topic {topic} does not exist")
            ends = broker.ends(topic)
            self.ends |= {Source(kind, number): end for number, end in enumerate(ends)}
            reader = InputReader(broker, [Partition(topic, n) for n in range(len(ends))], {})
            self._readers[kind] = self._resources.enter_context(closing(reader))
        self._unfinished = {source for source, end in self.ends.items() if end}

    def name(self, kind: EventKind) -> str:
        return self._topics.source(kind)

    def report(self, refusals: Sequence[Refusal]) -> None:
        self._refusal_log.note(refusals, self.clock)

    def poll(self, sources: Collection[Source], timeout: float) -> Iterator[Delivery]:
        for kind, reader in self._readers.items():
            wanted = [each for each in sources if each.kind == kind and each in self._unfinished]
            partitions = [input_partition(self._topics, source) for source in wanted]
            for run in reader.poll(partitions, timeout, self.clock) if partitions else ():
                source = Source(kind, run.partition.number)
                end = min(run.span.next, self.ends[source])
                records = [record for record in run.records if record.offset < end]
                span = Span(run.span.first, end, lost_until=run.span.lost_until)
                decoded = self._decoder.decode(source, records, span, self.clock)
                self.report(decoded.refusals)
                if end == self.ends[source]:
                    self._unfinished.remove(source)
                yield Delivery(source, decoded.batch, 0)

    def close(self) -> None:
        self._resources.close()
