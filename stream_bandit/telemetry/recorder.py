"""Keeps a `Telemetry` up to date as the learner works."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from stream_bandit.bandit import Bandit
from stream_bandit.features.joined import Joined
from stream_bandit.ids import IdColumn
from stream_bandit.join.counts import Counts
from stream_bandit.model.layout import Floats
from stream_bandit.telemetry import timeline
from stream_bandit.telemetry.arms import add_arms
from stream_bandit.telemetry.drift import DriftWatch
from stream_bandit.telemetry.forecasts import Sampler
from stream_bandit.telemetry.record import Bucket, Delays, Mark, Pulse, Sampled, Share, Telemetry

ACTIONS_SHOWN = 20
_RATED = ("examples", "rewards", "late_rewards", "orphan_rewards", "rejected")
_COUNTED = (*_RATED, "duplicates", "matched_rewards", "organic_rewards", "skipped")
_ACTIONS_TRACKED = 1_000
_SHARE_MEMORY = 5_000  # examples
_WARM_UP = 1_000  # examples, before which a forecast's error says nothing of the world
_HELD_ROWS, _HELD_BATCHES = 50_000, 200
_MARKS = 6
_TIME_SHARE = 0.01  # of the learner's, for forecasts, and as much again for bounds

# All in seconds.
_MARK_EVERY = 120.0
_LONGEST_REST = 10.0  # a first call loads its kernel, which says nothing of the next call's cost
_BOUNDS_EVERY = 5.0
_EDGES = (0.1, 0.3, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1200, 1800)
_EDGES_IN_HOURS = (1, 2, 4, 8, 12, 24, 48, 96, 168, 336, 720)


class _Budget:
    """Lets work take a small share of the time."""

    def __init__(self, clock: Callable[[], float], least_rest: float = 0.0) -> None:
        self._clock, self._least_rest, self._free_at = clock, least_rest, -math.inf
        self._used = False

    @property
    def free(self) -> bool:
        return self._clock() >= self._free_at

    @contextmanager
    def spend(self) -> Iterator[None]:
        started = self._clock()
        yield
        rest = (self._clock() - started) / _TIME_SHARE if self._used else 0.0
        self._used = True
        self._free_at = self._clock() + min(max(rest, self._least_rest), _LONGEST_REST)


class Recorder:
    def __init__(self, stored: Telemetry | None, window: float, clock: Callable[[], float]) -> None:
        self._own = own = stored or Telemetry(delays=_no_delays(window))
        self._sampler, self._drift = Sampler(), DriftWatch(own.drift)
        self._forecasting, self._bounding = _Budget(clock), _Budget(clock, _BOUNDS_EVERY)
        # Summing costs about as much for one row as for thousands, so batches wait to be summed.
        self._held: list[tuple[IdColumn, Floats, Floats]] = []
        self._held_rows = 0
        self._weight = float(min(own.rewards.examples, _SHARE_MEMORY))
        self._weights = {each.action: each.share * self._weight for each in own.shares}
        self._bounds = {each.action: each.bounds for each in own.shares if each.bounds}

    def learn(self, bandit: Bandit, joined: Joined) -> dict[int, str]:
        """`bandit.learn_valid`, with a forecast before it if there is time for one."""
        forecast = None
        if self._forecasting.free and self._own.rewards.examples + self._held_rows:
            with self._forecasting.spend():
                forecast = self._sampler.forecast(bandit, joined)
        if refused := bandit.learn_valid(joined):
            joined = joined.take(np.delete(np.arange(len(joined)), list(refused)))
        elif forecast:
            self._note_forecasts(*forecast)
        assert joined.times is not None
        self.note_arms(joined)
        self._held.append((joined.actions, joined.times, joined.rewards))
        self._held_rows += len(joined)
        if self._held_rows >= _HELD_ROWS or len(self._held) >= _HELD_BATCHES:
            self._sum_held()
        return refused

    def note_arms(self, joined: Joined) -> None:
        add_arms(self._own.tests, joined)

    def note_delays(self, seconds: Floats) -> None:
        delays = self._own.delays
        more = np.bincount(np.searchsorted(delays.edges, seconds), minlength=len(delays.counts))
        delays.counts = (more + delays.counts).tolist()
        delays.seconds += float(seconds.sum())

    def read(self, bandit: Bandit, counts: Counts, pulse: Pulse) -> Telemetry:
        """The telemetry as of `pulse`. It goes on changing, so encode it at once."""
        own = self._own
        self._sum_held()
        self._drift.judge(pulse.at)
        shown = Counter(self._weights).most_common(ACTIONS_SHOWN)
        if shown and self._bounding.free:
            with self._bounding.spend():
                bounds = self._sampler.bounds(bandit, [name for name, _ in shown])
            self._bounds = bounds or self._bounds
        own.shares = [
            Share(name, weight / self._weight, self._bounds.get(name)) for name, weight in shown
        ]
        if not own.marks or pulse.at - own.marks[-1].at >= _MARK_EVERY:
            mark = Mark(pulse.at, {name: getattr(counts, name) for name in _RATED})
            # Older marks would stretch "recent" over a time when no learner ran.
            since = pulse.at - _MARKS * _MARK_EVERY
            own.marks = [*([each for each in own.marks if each.at > since] or own.marks[-1:]), mark]
        if counts.matched_rewards > own.matched_rewards:
            own.matched_rewards, own.rewarded_through = counts.matched_rewards, counts.examples
        own.highest = {n: max(getattr(counts, n), own.highest.get(n, 0)) for n in _COUNTED}
        own.pulse, own.paged = pulse, own.paged or self._sampler.paged
        return own

    def _note_forecasts(self, sample: Joined, forecasts: Floats) -> None:
        own, rewards = self._own, sample.rewards
        assert sample.times is not None
        timeline.add_forecasts(own.timeline, sample.times, rewards, forecasts)
        sums = Sampled(len(rewards), float(rewards.sum()), float(forecasts.sum()))
        own.forecasts = timeline.plus(own.forecasts, sums)
        if own.rewards.examples + self._held_rows >= _WARM_UP:
            self._drift.add(rewards - forecasts)

    def _sum_held(self) -> None:
        held, count, self._held, self._held_rows = self._held, self._held_rows, [], 0
        if not count:
            return
        own = self._own
        actions = IdColumn.concat(each for each, _, _ in held)
        times, rewards = (np.concatenate(column) for column in list(zip(*held, strict=True))[1:])
        timeline.add_rewards(own.timeline, times, rewards)
        sums = Bucket(count, float(rewards.sum()), float(rewards @ rewards))
        own.rewards = timeline.plus(own.rewards, sums)
        # An example's weight falls by a factor of e with each _SHARE_MEMORY that follow it.
        latest = actions.codes[-10 * _SHARE_MEMORY :]
        fresh = np.bincount(latest, np.exp(np.arange(1 - len(latest), 1) / _SHARE_MEMORY))
        kept = math.exp(-count / _SHARE_MEMORY)
        weights = {name: kept * weight for name, weight in self._weights.items()}
        for action, weight in zip(actions.values, fresh.tolist(), strict=False):
            if weight:
                weights[str(action)] = weights.get(str(action), 0.0) + weight
        self._weights = dict(Counter(weights).most_common(_ACTIONS_TRACKED))
        self._weight = kept * self._weight + float(fresh.sum())


def _no_delays(window: float) -> Delays:
    edges = {
        *_EDGES,
        *(3600 * hours for hours in _EDGES_IN_HOURS),
        window,
        1.5 * window,
        2 * window,
    }
    return Delays(sorted(map(float, edges)), [0] * (len(edges) + 1))
