"""The learner's state in the topics: restored from them alone, and saved in one transaction."""

from collections.abc import Generator
from contextlib import ExitStack, closing

import numpy as np
from msgspec.structs import replace

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError, OperationError
from stream_bandit.events.records import KINDS, EventKind, Source
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.features.joined import Joined
from stream_bandit.join.joiner import Capacity, Joiner
from stream_bandit.join.journal import Journal
from stream_bandit.join.lanes import Cursor
from stream_bandit.pipeline.broker import Broker, BrokerError, Clock, Outgoing
from stream_bandit.pipeline.decoding.catalogue import CatalogueFeed
from stream_bandit.pipeline.decoding.dead_letters import DeadLetters
from stream_bandit.pipeline.operators.control import Actions, ControlFollower
from stream_bandit.pipeline.operators.gate import Gate
from stream_bandit.pipeline.topics.layout import Layout
from stream_bandit.pipeline.topics.reading import read_until
from stream_bandit.pipeline.topics.snapshots import newest_snapshot
from stream_bandit.pipeline.topics.versions import VersionKeeper, version_base
from stream_bandit.pipeline.training.checkpoint import FORMAT, Checkpoint, resumable, with_pulse
from stream_bandit.pipeline.training.warm_start import WarmStart
from stream_bandit.pipeline.workers.decoded import DecodedFeed, first_needed
from stream_bandit.pipeline.workers.vitals import Vitals
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.snapshot.reader import Snapshot
from stream_bandit.snapshot.records import (
    MANIFEST_KEY,
    GateNote,
    Manifest,
    decode,
    encode,
    payload_of,
    seal,
)
from stream_bandit.snapshot.writer import SnapshotWriter

# Room for the largest journal. A successor ends a dead learner's transaction at once.
_TRANSACTION_SECONDS = 300


class LearnerStore:
    def __init__(
        self,
        broker: Broker,
        settings: PipelineSettings,
        capacity: Capacity,
        resources: ExitStack,
        warm_start: WarmStart | None,
        catalogue: Catalogue | None,
        clock: Clock,
    ) -> None:
        self._warm_start, self._catalogue_file = warm_start, catalogue
        self._broker, self._settings, self._layout = broker, settings, Layout(settings)
        layout = self._layout
        # Fence first: only then is the newest snapshot sure to be the last one.
        transactor = broker.transactor(layout.learner, _TRANSACTION_SECONDS)
        self._transactor = resources.enter_context(closing(transactor))
        snapshot = newest_snapshot(broker, layout.snapshots.topic)
        self._sequence = snapshot.sequence if snapshot else 0
        self.manifest = snapshot.manifest if snapshot else None  # the latest
        self._writer = SnapshotWriter(snapshot, after=version_base(settings.topics))
        self._keeper = VersionKeeper(broker, settings)
        self._dead_letters = DeadLetters(broker, settings)
        self._trimmable: Checkpoint | None = None
        try:
            self._restore(snapshot, capacity, resources)
        except InputError, OperationError:
            # The topics also disagree with a checkpoint that a successor has since left behind.
            newest = newest_snapshot(broker, layout.snapshots.topic)
            if newest and newest.sequence != self._sequence:
                raise BrokerError("another learner took over during the restore") from None
            raise
        stored = self._restored.telemetry if self._restored else None
        self.vitals = Vitals(broker, settings, self.joiner, stored, clock)

    def _restore(self, snapshot: Snapshot | None, capacity: Capacity, resources: ExitStack) -> None:
        broker, settings, layout = self._broker, self._settings, self._layout
        warm_start = self._warm_start
        self.seed = warm_start.seed if warm_start else None
        checkpoint = resumable(snapshot, settings, self.seed)
        self._journal_start = checkpoint.journal_start if checkpoint else None
        self._restored = checkpoint
        stored = checkpoint.cursors if checkpoint else {kind: [] for kind in KINDS}
        cursors = {
            Source(kind, number): stored[kind][number] if number < len(stored[kind]) else Cursor()
            for kind, count in layout.mirror_partitions(broker).items()
            for number in range(count)
        }
        self.joiner = Joiner(settings.join, settings.due_age, cursors, capacity)
        self._journal = Journal(self.joiner.ledger)
        feed = DecodedFeed(broker, layout, cursors, settings.run.accept_loss)
        self.feed = resources.enter_context(closing(feed))
        if snapshot and checkpoint:
            self.seed, self.bandit = checkpoint.seed, snapshot.bandit()
            self.bandit.reconfigure(settings.bandit)
            with closing(self._read_journal(checkpoint.journal_start)) as entries:
                self._journal.restore(checkpoint.ledger, entries)
            self.feed.reopen_unfinished(self.joiner)
        else:
            self.bandit = warm_start.bandit() if warm_start else Bandit(**vars(settings.bandit))
            self.joiner.ledger.counts.warm_start_examples = self.bandit.summary().examples
            self.bandit.note_provenance(join=settings.join.meaning())
        place = checkpoint.catalogue if checkpoint else None
        items = CatalogueFeed(
            broker,
            settings.topics,
            self.bandit.catalogue,
            self._catalogue_file,
            place,
            settings.schemas,
        )
        self._items = resources.enter_context(closing(items))
        orders = ControlFollower(broker, settings.topics, pins=False)
        self._control, self._actions = resources.enter_context(closing(orders)), Actions()
        note = snapshot.manifest.gate if snapshot and checkpoint else None
        self._gate = Gate(broker, settings, note) if settings.run.gate else None
        self.restock()
        self.obey()

    def restock(self) -> bool:
        """Bring the bandit's catalogue up to date. Return whether the topic had news."""
        news = self._items.catch_up()
        self.bandit.catalogue = self._items.catalogue
        return news

    def obey(self) -> bool:
        """Add and retire actions as the control topic says. Return whether it had such news."""
        actions = self._control.catch_up().actions
        if news := actions != self._actions:
            actions.apply(self.bandit)
            self._actions = actions
        return news

    def learn(self, joined: Joined) -> dict[int, str]:
        """Return the refused rows with their reasons. Those of retired actions are left out."""
        rows, counts = np.arange(len(joined)), self.joiner.ledger.counts
        if retired := self.bandit.retired_rows(joined):
            counts.left_out += len(retired)
            counts.examples -= len(retired)  # the join counts every row that is not refused
            self.vitals.note_arms(joined.take(np.array(retired)))  # their arm did show them
            joined = joined.take(rows := np.delete(rows, retired))
        refused = self.vitals.learn(self.bandit, joined) if len(joined) else {}
        if self._gate and len(refused) < len(joined):
            self._gate.observe(joined.take(np.delete(np.arange(len(joined)), list(refused))))
        return {int(rows[row]): reason for row, reason in refused.items()}

    def save(self, now: float) -> int:
        """Publish the model, the join's state and the dead letters. Return the model's bytes."""
        journal, snapshots, size = self._layout.journal, self._layout.snapshots, 0
        rewrite = self._journal_start is None or self._journal.worth_rewriting
        if self._journal_start is None or rewrite:
            self._journal_start = self._broker.ends(journal.topic)[0]
        journal_start = self._journal_start
        self._sequence += 1
        manifest = b""
        if self.seed:
            self.bandit.note_provenance(skipped=self.seed.skipped)

        def records() -> Generator[Outgoing]:
            nonlocal size, manifest
            yield from self._dead_letters.fetch(self.joiner.refusals)
            yield from map(self._dead_letters.item_letter, self._items.refused)
            for entry in self._journal.entries(rewrite=rewrite):
                yield Outgoing(journal.topic, entry, partition=journal.number)
            self._trimmable = self._checkpoint(journal_start)
            for key, value in self._writer.records(
                self.bandit,
                sequence=self._sequence,
                published_at=now,
                extra=self._trimmable.to_bytes(),
                gate=self._review,
            ):
                size += len(value or b"")
                manifest = value or b""  # it comes last
                yield Outgoing(snapshots.topic, value, key, snapshots.number)
            served = self.bandit, self._writer.version
            if self._gate and self._gate.approved:
                yield from self._gate.records(now)
                served = self._gate.approved
            yield from self._keeper.records(*served, now)

        # Left to the garbage collector, its consumer would leak and could hang the exit.
        with closing(records()) as outgoing:
            self._transactor.commit(outgoing)
        self.manifest = decode(payload_of(manifest), Manifest)
        self.joiner.refusals.clear()
        self._items.refused.clear()
        return size

    def report(self) -> None:
        """Say how the learner is, and commit none of its work. The policy keeps its age."""
        if last := self.manifest:
            self._sequence += 1
            extra = with_pulse(last, self.vitals.pulse(self.bandit))
            self.manifest = replace(last, sequence=self._sequence, extra=extra)
            value, target = seal(MANIFEST_KEY, encode(self.manifest)), self._layout.snapshots
            self._transactor.commit([Outgoing(target.topic, value, MANIFEST_KEY, target.number)])

    def trim(self) -> None:
        """Delete the internal records that the last checkpoint does not need."""
        checkpoint, self._trimmable = self._trimmable, None
        # A learner that has learned nothing may be started afresh, with other settings.
        if checkpoint and checkpoint.ledger.counts.examples:
            offsets = {
                self._layout.decoded_partition(Source(kind, number)): first_needed(cursor)
                for kind, cursors in checkpoint.cursors.items()
                for number, cursor in enumerate(cursors)
            }
            self._broker.trim(offsets | {self._layout.journal: checkpoint.journal_start})

    def _review(self, version: int) -> GateNote | None:
        return self._gate.review(self.bandit, version, self._actions) if self._gate else None

    def _checkpoint(self, journal_start: int) -> Checkpoint:
        cursors: dict[EventKind, list[Cursor]] = {kind: [] for kind in KINDS}
        for source, lane in self.joiner.lanes.items():
            cursors[source.kind].append(lane.cursor())
        summary, restored = self.bandit.summary(), self._restored
        return Checkpoint(
            FORMAT,
            self._settings.meaning(),
            cursors,
            self._journal.head(),
            journal_start,
            self.joiner.waiting,
            summary.rank_one_updates + (restored.rank_one_updates if restored else 0),
            summary.rebuilds + (restored.rebuilds if restored else 0),
            self.seed,
            self._items.place,
            self.vitals.telemetry(self.bandit),
        )

    def _read_journal(self, start: int) -> Generator[bytes]:
        journal = self._layout.journal
        end = self._broker.ends(journal.topic)[0]
        if not self._broker.starts(journal.topic)[0] <= start <= end:
            raise OperationError(
                f"{journal.topic} does not hold what the checkpoint needs: "
                "if it was deleted, start again under a new --name"
            )
        with closing(self._broker.consumer({journal: start})) as consumer:
            for record in read_until(consumer, journal, end):
                yield record.value or b""
