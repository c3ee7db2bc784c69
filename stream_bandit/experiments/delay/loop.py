"""The closed loop: choose, log both streams, join them, learn. One tick is one second."""

import math
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from stream_bandit.bandit import Bandit
from stream_bandit.events.batches import (
    IMPRESSION_ROW,
    REWARD_ROW,
    ImpressionBatch,
    RewardBatch,
    Rows,
    Span,
    microseconds,
)
from stream_bandit.events.records import IMPRESSION, REWARD, Source
from stream_bandit.experiments.delay.worlds import Actions, Tick, World
from stream_bandit.ids import IdColumn
from stream_bandit.join.joiner import Capacity, Joiner
from stream_bandit.join.lanes import Cursor, Probe
from stream_bandit.model.layout import Floats
from stream_bandit.pipeline.training.learning import Delivery, learn_step
from stream_bandit.settings.join import JoinSettings

_IMPRESSIONS, _REWARDS = Source(IMPRESSION, 0), Source(REWARD, 0)
# A click comes within its tick, so that the delay alone decides when it is learned.
_JOIN = JoinSettings(window=0.5, grace=0)


class Topics:
    """The two streams as columns in memory, with no JSON between the world and the join."""

    def __init__(self) -> None:
        self.ends = {_IMPRESSIONS: 0, _REWARDS: 0}
        self._unread: dict[Source, deque[Delivery]] = {source: deque() for source in self.ends}

    def write(self, now: float, tick: Tick, actions: IdColumn, rewards: Floats) -> None:
        """Log the tick's impressions, and a reward event for each one that earned something."""
        ids = np.arange(tick.rows.start, tick.rows.stop)
        span, rows = self._append(_IMPRESSIONS, IMPRESSION_ROW, ids, now)
        shown = ImpressionBatch(span, rows, actions, tick.contexts)
        self._unread[_IMPRESSIONS].append(Delivery(_IMPRESSIONS, shown, span.first))
        if len(clicked := np.flatnonzero(rewards)):
            span, rows = self._append(_REWARDS, REWARD_ROW, ids[clicked], now + _JOIN.window / 2)
            rows["value"] = rewards[clicked]
            self._unread[_REWARDS].append(Delivery(_REWARDS, RewardBatch(span, rows), span.first))

    def poll(self, sources: Collection[Source], timeout: float) -> Iterator[Delivery]:
        for source in sources:
            while self._unread[source]:
                yield self._unread[source].popleft()

    def poll_ahead(self, sources: Collection[Source], timeout: float) -> Iterator[Delivery]:
        raise NotImplementedError("these events are joined by id, which reads nothing ahead")

    def _append(self, source: Source, row: Any, ids: Actions, now: float) -> tuple[Span, Rows]:
        span = Span(self.ends[source], self.ends[source] + len(ids))
        self.ends[source] = span.next
        rows = np.zeros(len(ids), row)
        rows["key"], rows["offset"] = ids, np.arange(span.first, span.next)
        rows["stamp"] = rows["time"] = microseconds(now)
        return span, rows


class Loop:
    """A bandit that learns each example through the join, `delay` ticks after choosing it."""

    def __init__(self, world: World, bandit: Bandit, delay: float) -> None:
        self.world, self.bandit, self._now = world, bandit, 0
        self._topics, self._learns = Topics(), math.isfinite(delay)
        cursors = {source: Cursor() for source in self._topics.ends}
        self._joiner = Joiner(_JOIN, max(delay, _JOIN.wait), cursors, Capacity())

    def step(self, tick: Tick) -> Actions:
        """Serve one tick's visitors, move the clock on, and learn what has come due."""
        actions: Actions = self.bandit.choose_many(tick.contexts).actions
        if self._learns:
            column = IdColumn(list(range(self.world.actions)), actions.astype(np.int32))
            self._topics.write(self._now, tick, column, self.world.rewards(tick.rows, actions))
            self._now += 1
            self._joiner.observe(Probe(microseconds(self._now), dict(self._topics.ends)))
            while learn_step(
                self._topics, self._joiner, self.bandit.learn_valid, self._now, 0
            ).read:
                pass
        return actions


def started(world: World, **settings: Any) -> Bandit:
    """A bandit that has learned the world's warm-start log, if there is one."""
    bandit = Bandit(actions=range(world.actions), **settings)
    if world.warm_log is not None:
        bandit.learn_many(*world.warm_log)
        bandit.refit()
    return bandit


def mean_reward(world: World, ticks: Sequence[Tick], delay: float, **settings: Any) -> float:
    """The expected reward of a visitor over the horizon, of which `delay` is a share."""
    bandit = started(world, delay=delay * len(ticks), horizon=len(ticks), **settings)
    # Feedback that would arrive after the last tick need not be logged.
    loop = Loop(world, bandit, bandit.settings.delay if delay < 1 else math.inf)
    actions = np.concatenate([loop.step(tick) for tick in ticks])
    return float(world.expected(slice(None), actions).mean())
