"""The join over a history of events, with a clock that stands still."""

import logging
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Protocol

from stream_bandit.errors import InputError
from stream_bandit.events.batches import FOREVER, microseconds
from stream_bandit.events.records import IMPRESSION, REWARD, EventKind, Refusal, Source
from stream_bandit.features.joined import Joined
from stream_bandit.join.joiner import Capacity, Joiner, Learn
from stream_bandit.join.lanes import Cursor, Probe
from stream_bandit.join.mismatch import SHORTEST_RUN
from stream_bandit.model.provenance import TopicRead
from stream_bandit.pipeline.broker import BrokerError
from stream_bandit.pipeline.topics.reading import POLL_SECONDS
from stream_bandit.pipeline.training.learning import Delivery, learn_step
from stream_bandit.pipeline.training.rereading import Rereading
from stream_bandit.pipeline.training.seed import Seed
from stream_bandit.pipeline.training.topic_history import TopicHistory
from stream_bandit.pipeline.training.unmatched import NO_REWARDS, describe_mismatch
from stream_bandit.settings.pipeline import PipelineSettings

_STEPS_BETWEEN_SETTLING = 10
_MOST_IDLE_STEPS = 300
log = logging.getLogger(__name__)


class History(Protocol):
    """A feed that ends."""

    @property
    def ends(self) -> Mapping[Source, int]: ...
    @property
    def clock(self) -> float:
        """Where the clock stops, unless the caller says otherwise."""

    def poll(self, sources: Collection[Source], timeout: float) -> Iterable[Delivery]: ...
    def name(self, kind: EventKind) -> str: ...
    def report(self, refusals: Sequence[Refusal]) -> None: ...
    def close(self) -> None: ...


# Opens a history afresh. It may pass over what lies before the given time.
OpenHistory = Callable[[float | None], History]


class HistoryJoin:
    def __init__(
        self, history: History, settings: PipelineSettings, clock: float, seed: Seed
    ) -> None:
        cursors = {source: Cursor() for source in history.ends}
        joiner = Joiner(settings.join, settings.due_age, cursors, capacity := Capacity())
        ends = [end for source, end in history.ends.items() if source.kind == IMPRESSION]
        joiner.ledger.seen.reserve(min(sum(ends), capacity.remembered))
        # Pending impressions go through the join too, so that their rewards are not called orphans.
        joiner.pending_after = microseconds(clock) - microseconds(settings.due_age)
        joiner.leave_out = seed.leaves_out
        joiner.observe(Probe(FOREVER, dict(history.ends)))
        self._history, self._joiner, self.counts = history, joiner, joiner.ledger.counts
        self.read: TopicRead | None = None
        if isinstance(history, TopicHistory):
            self.read = TopicRead(history.name(IMPRESSION), ends, max(joiner.pending_after, 0))
            self.counts.left_out = history.passed_over

    def steps(self, learn: Learn) -> Iterator[None]:
        with closing(Rereading(self._history.poll)) as feed:
            yield from self._steps(feed, learn)

    def _steps(self, feed: Rereading, learn: Learn) -> Iterator[None]:
        joiner, steps, idle_steps, finished = self._joiner, 0, 0, False
        while not finished:
            read, closed = learn_step(feed, joiner, learn, math.inf, POLL_SECONDS)
            steps, idle_steps = steps + 1, 0 if read or closed is not None else idle_steps + 1
            if idle_steps > _MOST_IDLE_STEPS:
                raise BrokerError("the topics stopped short of their ends: is a transaction open?")
            finished = joiner.caught_up and not any(lane.unread for lane in joiner.lanes.values())
            while (finished or steps % _STEPS_BETWEEN_SETTLING == 0) and joiner.settle():
                self._report()
            self._report()
            yield

    def __iter__(self) -> Iterator[Joined]:
        closed: list[Joined] = []

        def keep(joined: Joined) -> dict[int, str]:
            closed.append(joined)
            return {}

        for _ in self.steps(keep):
            yield from closed
            closed.clear()

    def check(self) -> None:
        """At the end, refuse a history whose examples cannot be right."""
        counts, names = self.counts, [self._history.name(kind) for kind in (IMPRESSION, REWARD)]
        # Rewards from before the first impression are no evidence live, but here they are all.
        matched = counts.matched_rewards or counts.late_rewards
        if (counts.rewards >= SHORTEST_RUN and not matched) or self._joiner.never_matched():
            raise InputError(describe_mismatch(self._joiner, *names))
        if not (counts.examples or counts.pending or counts.warm_start_examples):
            if counts.left_out:
                raise InputError(f"since, until and skip leave no valid impression of {names[0]}")
            if counts.rejected:
                raise InputError(f"every impression in {names[0]} was rejected")
        if not counts.rewards:
            log.warning(NO_REWARDS, names[1])

    def _report(self) -> None:
        self._history.report(self._joiner.refusals)
        self._joiner.refusals.clear()
