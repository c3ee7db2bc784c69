"""The second stage: join, learn and publish. One worker holds it; this file decides when."""

import logging
import math
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError, OperationError
from stream_bandit.events.batches import MICROSECONDS, Rows, microseconds
from stream_bandit.events.records import IMPRESSION, REWARD, EventKind, Source
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.features.joined import Joined
from stream_bandit.join.joiner import Capacity
from stream_bandit.join.lanes import Probe
from stream_bandit.pipeline.broker import Assignment, Broker, BrokerError, Clock
from stream_bandit.pipeline.topics.inputs import describe_rewind
from stream_bandit.pipeline.topics.layout import input_partition
from stream_bandit.pipeline.topics.reports import RefusalLog
from stream_bandit.pipeline.training.learning import learn_step
from stream_bandit.pipeline.training.unmatched import describe_mismatch
from stream_bandit.pipeline.training.warm_start import (
    WarmStart,
    decide,
    may_have_learned,
    topics_at,
)
from stream_bandit.pipeline.workers.progress import ProgressLog
from stream_bandit.pipeline.workers.store import LearnerStore
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.snapshot.records import Manifest
from stream_bandit.stretches import within

# All in seconds.
_PROBE_WHEN_DUE, _PROBE_WHEN_IDLE = 0.1, 1.0
_SETTLE_EVERY = 1.0
_HEARTBEAT_EVERY = 5.0
_TRIM_EVERY = 60.0
_BACKLOG_AGE = 15.0  # past its due time
_BACKLOG_QUIET = 1.0  # a backlog that is still being written has shorter pauses than this
_REFIT_SHARE = 0.1  # of the learner's time

_MOST_REFUSALS = 10_000
_MOST_REFUSALS_HELD_BACK = 100_000
log = logging.getLogger(__name__)


class LearnerSession:
    """The learner's work from one restore until an error, or until another worker takes over."""

    def __init__(
        self,
        broker: Broker,
        settings: PipelineSettings,
        clock: Clock,
        resources: ExitStack,
        capacity: Capacity,
        warm_start: WarmStart | None = None,
        catalogue: Catalogue | None = None,
    ) -> None:
        self._broker, self._settings, self._clock = broker, settings, clock
        started = clock()
        self._store = LearnerStore(
            broker, settings, capacity, resources, warm_start, catalogue, clock
        )
        self._joiner, now = self._store.joiner, clock()
        if self._store.seed:
            self._joiner.leave_out = self._leaves_out
        self._progress = ProgressLog(settings.topics, settings.run.log_every, self._joiner, now)
        self._refusal_log = RefusalLog(settings.topics)
        self._unsaved = True  # the settings may be new
        self._in_backlog = self._busy = False
        self._probed_at = self._settled_at = self._saved_at = self._refit_from = -math.inf
        self._closed_at = self._trimmed_at = self._reported_at = now
        self._pause = 0.0  # after a save
        self._refit_seconds = math.inf  # that the last one took
        self._first_probe = self._probe()
        examples = self._store.bandit.summary().examples
        log.info("learning from example %d on, restored in %.1fs", examples, now - started)

    @property
    def done(self) -> bool:
        """Whether a learner with an infinite delay has closed all that was due at its start."""
        return self._settings.frozen and self._joiner.has_closed(self._first_probe)

    @property
    def manifest(self) -> Manifest | None:
        """Of the newest snapshot."""
        return self._store.manifest

    def outlives(self, assignment: Assignment | None) -> bool:
        """The transactional id keeps two learners apart, so a rebalance need not stop this one."""
        return assignment is None or bool(assignment.partitions)

    def step(self, timeout: float) -> bool:
        joiner, now = self._joiner, self._clock()
        if now - self._probed_at >= (
            _PROBE_WHEN_DUE if self._needs_probe(now) else _PROBE_WHEN_IDLE
        ):
            self._probe()
        self._busy = self._learn(timeout)
        now = self._clock()
        if now - self._settled_at >= _SETTLE_EVERY:
            self._settle(now)
        if self._save_is_due(now) and not self._holds_back(surely=False):
            self._save(refit=self._in_backlog and joiner.caught_up and now >= self._refit_from)
        elif now - max(self._saved_at + self._pause, self._reported_at) >= _HEARTBEAT_EVERY:
            self._store.report()  # it holds back
            self._reported_at = now
        if now - self._trimmed_at >= _TRIM_EVERY:
            self._store.trim()
            self._trimmed_at = now
        self._progress.tick(self._store.bandit, now)
        return self._busy

    def flush(self) -> None:
        """Do at once all that can be done at this time, for a clock that is moved by hand."""
        self._store.obey()
        self._probe()
        while self._learn(0) or self._settle(self._clock()):
            pass
        if self._holds_back(surely=True):
            self._progress.tick(self._store.bandit, self._clock(), force=True)
            self._store.report()
        else:
            self._save(refit=self._in_backlog)
        self._store.trim()

    def finish(self) -> None:
        self._settle(self._clock())
        if not self._holds_back(surely=True):
            self._save(refit=True)
        self._progress.tick(self._store.bandit, self._clock(), force=True)
        self._refuse_to_freeze()
        self._store.trim()

    def _leaves_out(
        self, rows: Rows, partitions: NDArray[np.int64], times: NDArray[np.int64]
    ) -> NDArray[np.bool_]:
        """Topics that could not be compared with a warm start's policy at first can be now."""
        seed, own = self._store.seed, self._store.bandit.provenance
        assert seed
        if seed.undecided and within(may_have_learned(own, seed), times).any():
            topics = topics_at(self._broker, self._settings, self._clock())
            seed = self._store.seed = decide(seed, own, topics, self._settings, final=True)
        return seed.leaves_out(rows, partitions, times)

    def _holds_back(self, *, surely: bool) -> bool:
        """While nothing is committed, a restart can still join the impressions rightly."""
        has_room = len(self._joiner.refusals) < _MOST_REFUSALS_HELD_BACK
        return has_room and self._joiner.never_matched(surely=surely)

    def _refuse_to_freeze(self) -> None:
        if self._settings.frozen and self._joiner.never_matched():
            source = self._settings.topics.source
            raise InputError(describe_mismatch(self._joiner, source(IMPRESSION), source(REWARD)))

    def _needs_probe(self, now: float) -> bool:
        """A backlog closes by its own times, and needs one only once it has no more to read."""
        joiner = self._joiner
        if self._in_backlog and (
            self._busy or any(joiner.lanes[source].unread for source in joiner.wanted(now))
        ):
            return False
        return joiner.has_due(now)

    def _probe(self) -> Probe:
        self._probed_at, topics = self._clock(), self._settings.topics
        committed = self._ends(IMPRESSION, stable=True)
        ends = self._ends(IMPRESSION) | self._ends(REWARD)
        if ends.keys() != self._joiner.lanes.keys():
            raise BrokerError("an input topic has other partitions than before")
        for source, lane in self._joiner.lanes.items():
            if ends[source] < lane.next:
                raise OperationError(describe_rewind(input_partition(topics, source), lane.next))
        probe = Probe(microseconds(self._probed_at), ends, committed)
        self._joiner.observe(probe)
        return probe

    def _ends(self, kind: EventKind, *, stable: bool = False) -> dict[Source, int]:
        ends = self._broker.ends(self._settings.topics.source(kind), stable=stable)
        return {Source(kind, number): end for number, end in enumerate(ends)}

    def _learn(self, timeout: float) -> bool:
        store, now, refused = self._store, self._clock(), len(self._joiner.refusals)
        restocked = False

        def learn(joined: Joined) -> dict[int, str]:
            # An item that was written before an impression is known when that is learned.
            nonlocal restocked
            if not restocked:
                restocked = True
                store.restock()
            return store.learn(joined)

        read, earliest = learn_step(store.feed, self._joiner, learn, now, timeout)
        self._refusal_log.note(self._joiner.refusals[refused:], now)
        self._unsaved |= read
        if earliest is not None:
            self._unsaved, self._closed_at = True, self._clock()
        # With many partitions, much of a backlog is read before any of it can close.
        oldest = self._joiner.earliest if earliest is None else earliest
        self._in_backlog |= now - oldest / MICROSECONDS - self._settings.due_age > _BACKLOG_AGE
        return read or earliest is not None

    def _settle(self, now: float) -> bool:
        refused = len(self._joiner.refusals)
        self._unsaved |= self._store.restock() | self._store.obey()
        if not (unfinished := self._joiner.settle()):
            self._settled_at = now
        self._refusal_log.note(self._joiner.refusals[refused:], now)
        self._unsaved |= len(self._joiner.refusals) > refused
        return unfinished

    def _save_is_due(self, now: float) -> bool:
        since = now - self._saved_at
        if len(self._joiner.refusals) >= _MOST_REFUSALS:
            return True
        if since < self._pause:
            return False
        if self._in_backlog:
            # Wait for its end, so that the snapshot that completes it has the refitted prior.
            return since >= _HEARTBEAT_EVERY or self._backlog_seems_over(now)
        return self._unsaved or since >= _HEARTBEAT_EVERY

    def _backlog_seems_over(self, now: float) -> bool:
        """A mere pause is taken for the end, if a refit too soon would not delay the next one."""
        is_cheap = self._refit_seconds / _REFIT_SHARE <= _BACKLOG_QUIET and now >= self._refit_from
        return (is_cheap or now - self._closed_at >= _BACKLOG_QUIET) and self._joiner.caught_up

    def _save(self, *, refit: bool) -> None:
        if refit:
            started = self._clock()
            self._store.bandit.refit()
            self._refit_seconds = self._clock() - started
            self._refit_from = started + self._refit_seconds / _REFIT_SHARE
            self._in_backlog = False
        run, published_at = self._settings.run, self._clock()
        size = self._store.save(published_at)
        self._saved_at, self._unsaved = self._clock(), False
        period = max(run.publish_every, size / (run.publish_budget * 1e6))
        # The save is part of the period, but a slow one still leaves time for learning.
        self._pause = period - min(max(self._saved_at - published_at, 0), period / 2)
