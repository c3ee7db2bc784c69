"""The join and the learner over history, with a clock that stands still."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError
from stream_bandit.events.batches import FOREVER, microseconds
from stream_bandit.events.records import IMPRESSION, REWARD, EventKind, Refusal, Source
from stream_bandit.join.counts import Counts
from stream_bandit.join.joiner import Capacity, Joiner
from stream_bandit.join.lanes import Cursor, Probe
from stream_bandit.join.mismatch import SHORTEST_RUN
from stream_bandit.pipeline.broker import BrokerError
from stream_bandit.pipeline.learning import Feed, learn_step
from stream_bandit.pipeline.reading import POLL_SECONDS
from stream_bandit.pipeline.reports import NO_REWARDS, describe_mismatch
from stream_bandit.settings.pipeline import PipelineSettings

_STEPS_BETWEEN_SETTLING = 10
_MOST_IDLE_STEPS = 300
log = logging.getLogger(__name__)


class History(Feed, Protocol):
    """A feed that ends."""

    @property
    def ends(self) -> Mapping[Source, int]: ...
    @property
    def clock(self) -> float:
        """Where the clock stops, unless the caller says otherwise."""

    def name(self, kind: EventKind) -> str: ...
    def report(self, refusals: Sequence[Refusal]) -> None: ...


class Replayed(NamedTuple):
    bandit: Bandit
    counts: Counts


def replay(
    history: History,
    settings: PipelineSettings,
    until: float | None = None,
    capacity: Capacity | None = None,
) -> Replayed:
    cursors = {source: Cursor() for source in history.ends}
    joiner = Joiner(settings.join, settings.due_age, cursors, capacity or Capacity())
    # Pending impressions go through the join too, so that their rewards are not called orphans.
    clock = history.clock if until is None else until
    joiner.pending_after = microseconds(clock) - microseconds(settings.due_age)
    joiner.observe(Probe(FOREVER, dict(history.ends)))
    bandit, steps, idle_steps = Bandit(**vars(settings.bandit)), 0, 0
    while True:
        read, closed = learn_step(history, joiner, bandit.learn_valid, math.inf, POLL_SECONDS)
        steps, idle_steps = steps + 1, 0 if read or closed is not None else idle_steps + 1
        if idle_steps > _MOST_IDLE_STEPS:
            raise BrokerError("the topics stopped short of their ends: is a transaction open?")
        finished = joiner.caught_up and not any(lane.unread for lane in joiner.lanes.values())
        while (finished or steps % _STEPS_BETWEEN_SETTLING == 0) and joiner.settle():
            _hand_over(joiner, history)
        _hand_over(joiner, history)
        if finished:
            break
    counts = joiner.ledger.counts
    # Rewards from before the first impression are no evidence live, but here they are all there is.
    unused = not (counts.matched_rewards or counts.late_rewards) and counts.rewards >= SHORTEST_RUN
    if unused or joiner.never_matched():
        raise InputError(describe_mismatch(joiner, history.name(IMPRESSION), history.name(REWARD)))
    if counts.rejected and not (counts.examples or counts.pending):
        raise InputError(f"every impression in {history.name(IMPRESSION)} was rejected")
    if not counts.rewards:
        log.warning(NO_REWARDS, history.name(REWARD))
    bandit.refit()
    return Replayed(bandit, counts)


def _hand_over(joiner: Joiner, history: History) -> None:
    history.report(joiner.refusals)
    joiner.refusals.clear()
