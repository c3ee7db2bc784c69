"""The first stage: input records to columnar batches. Workers share it by partition.

Decoding JSON is most of the cost of an event, and needs no state. A decoded partition mirrors
one input partition, so its order and its place in time carry over to the join.
"""

import logging
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing

from stream_bandit.events.columns import RecordColumns
from stream_bandit.events.decode import Decoder
from stream_bandit.events.records import Refusal, Source
from stream_bandit.pipeline.broker import (
    MAX_VALUE_BYTES,
    Assignment,
    Broker,
    Clock,
    Outgoing,
    Partition,
)
from stream_bandit.pipeline.decoding.dead_letters import DeadLetters
from stream_bandit.pipeline.decoding.translation import CannotDecodeError, Translated, Translator
from stream_bandit.pipeline.topics.inputs import InputReader, Run
from stream_bandit.pipeline.topics.layout import Layout
from stream_bandit.pipeline.topics.reports import RefusalLog
from stream_bandit.settings.pipeline import PipelineSettings

# A worker that dies in a transaction holds up its successor for this long.
_TRANSACTION_SECONDS = 15
# A commit waits for several round trips. In a backlog, which a poll of this many records of this
# age shows, several polls share one, and each is decoded while the client sends the one before.
_BACKLOG_RECORDS, _BACKLOG_SECONDS, _BACKLOG_POLL_SECONDS = 2_000, 2, 0.02
_POLLS_IN_A_TRANSACTION, _SECONDS_IN_A_TRANSACTION = 8, 0.5
log = logging.getLogger(__name__)


class DecoderSession:
    """The work of one assignment, from its committed offsets until an error or a rebalance."""

    def __init__(
        self,
        broker: Broker,
        settings: PipelineSettings,
        clock: Clock,
        assignment: Assignment,
        resources: ExitStack,
    ) -> None:
        self._clock, self._assignment = clock, assignment
        self._layout = Layout(settings)
        self._layout.mirror_partitions(broker)
        self._decoder = Decoder(
            settings.fields,
            shared_topic=settings.topics.shared,
            candidates=settings.bandit.needs_candidates,
        )
        self._translator = Translator(settings.schemas, settings.fields)
        self._waiting: list[Run] = []  # read, and not yet translated
        #: Why the records that were read cannot be decoded for now.
        self.paused: str | None = None
        self._dead_letters = DeadLetters(broker, settings)
        self._refusal_log = RefusalLog(settings.topics)
        # The group's generation fences a zombie, so the id only has to be unique.
        transactional_id = f"{self._layout.decoders}.{uuid.uuid4().hex}"
        transactor = broker.transactor(transactional_id, _TRANSACTION_SECONDS)
        self._transactor = resources.enter_context(closing(transactor))
        committed = broker.committed(assignment.group, assignment.partitions)
        reader = InputReader(
            broker, assignment.partitions, committed, accept_loss=settings.run.accept_loss
        )
        self._reader = resources.enter_context(closing(reader))
        log.info("decoding %s", ", ".join(map(str, sorted(assignment.partitions))))

    def outlives(self, assignment: Assignment | None) -> bool:
        return assignment == self._assignment

    def step(self, timeout: float) -> bool:
        offsets: dict[Partition, int] = {}
        deadline = self._clock() + _SECONDS_IN_A_TRANSACTION
        # Decoding comes first, so that a quiet or a slow stream holds no transaction open.
        first, is_backlog = self._decode_poll(timeout, offsets)

        def records(more: bool) -> Iterator[Outgoing]:
            yield from first
            for _ in range(_POLLS_IN_A_TRANSACTION - 1):
                if not more or self._clock() >= deadline:
                    break
                later, more = self._decode_poll(min(timeout, _BACKLOG_POLL_SECONDS), offsets)
                yield from later

        if offsets:
            self._transactor.commit(records(is_backlog), offsets, self._assignment)
        return bool(offsets)

    def finish(self) -> None:
        """Every step has committed its own work."""

    def _decode_poll(
        self, timeout: float, offsets: dict[Partition, int]
    ) -> tuple[list[Outgoing], bool]:
        """Move `offsets` past one poll. Return what to write, and whether a backlog follows."""
        runs, records = self._read(timeout), list[Outgoing]()
        for run, plain in runs:
            for kind in self._layout.kinds_in(run.partition.topic):
                records += self._decode(Source(kind, run.partition.number), run, plain)
            offsets[run.partition] = run.span.next
        return records, not self.paused and self._is_backlog([each.records for _, each in runs])

    def _is_backlog(self, polled: list[RecordColumns]) -> bool:
        """Live traffic can fill a poll too, and the learner is waiting for that."""
        if sum(map(len, polled)) < _BACKLOG_RECORDS:
            return False
        oldest = min(records.timestamps[0] for records in polled if records)
        return oldest / 1000 < self._clock() - _BACKLOG_SECONDS

    def _read(self, timeout: float) -> list[tuple[Run, Translated]]:
        partitions = sorted(self._assignment.partitions)
        self._waiting = self._waiting or list(self._reader.poll(partitions, timeout, self._clock()))
        runs, self.paused = [], None
        while self._waiting:
            run = self._waiting[0]
            try:
                runs.append((run, self._translator.translate(run.partition, run.records)))
            except CannotDecodeError as error:
                self.paused = str(error)
                break
            del self._waiting[0]
        return runs

    def _decode(self, source: Source, run: Run, plain: Translated) -> Iterator[Outgoing]:
        refusals: list[Refusal] = []
        yield from self._encode(source, run._replace(records=plain.records), refusals)
        if refusals := plain.explained(refusals):
            self._refusal_log.note(refusals, self._clock())
            originals = {record.offset: record for record in run.records}
            for refusal in refusals:
                yield self._dead_letters.letter(refusal, originals[refusal.offset])

    def _encode(self, source: Source, run: Run, refusals: list[Refusal]) -> Iterator[Outgoing]:
        now, divisible, decoded = self._clock(), len(run.records) > 1, None
        # A batch is seldom larger than its records, so this saves decoding them twice.
        if not divisible or RecordColumns.of(run.records).value_bytes <= MAX_VALUE_BYTES:
            decoded = self._decoder.decode(source, run.records, run.span, now)
            value = decoded.batch.to_bytes()
        if decoded is None or (divisible and len(value) > MAX_VALUE_BYTES):
            for half in run.halves():
                yield from self._encode(source, half, refusals)
            return
        if len(value) > MAX_VALUE_BYTES:
            reason = f"its features take {len(value):,} bytes; the limit is {MAX_VALUE_BYTES:,}"
            decoded = self._decoder.reject(source, run.records[0], run.span, reason)
            value = decoded.batch.to_bytes()
        target = self._layout.decoded_partition(source)
        yield Outgoing(target.topic, value, partition=target.number)
        refusals += decoded.refusals
