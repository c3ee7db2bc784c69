"""Sums over event time, in buckets that widen until they span a day and then slide."""

import numpy as np
from msgspec.structs import astuple

from stream_bandit.model.layout import Floats
from stream_bandit.telemetry.record import Bucket, Sampled, Timeline

BUCKETS = 90
_WIDEST = 1024  # seconds


def add_rewards(timeline: Timeline, times: Floats, rewards: Floats) -> None:
    _make_room(timeline, times)
    _add(timeline, timeline.rewards, Bucket, times, rewards, rewards * rewards)


def add_forecasts(timeline: Timeline, times: Floats, rewards: Floats, forecasts: Floats) -> None:
    _make_room(timeline, times)
    _add(timeline, timeline.forecasts, Sampled, times, rewards, forecasts)


def plus[Sums: (Bucket, Sampled)](sums: Sums | None, more: Sums) -> Sums:
    if sums is None:
        return more
    return type(more)(*(a + b for a, b in zip(astuple(sums), astuple(more), strict=True)))


def _make_room(timeline: Timeline, times: Floats) -> None:
    held = [key * timeline.width for key in (*timeline.rewards, *timeline.forecasts)]
    first, last = min([times.min(), *held]), max([times.max(), *held])
    factor = 1
    while (
        width := timeline.width * factor
    ) < _WIDEST and last // width - first // width >= BUCKETS:
        factor *= 2
    oldest = int(last // width) - BUCKETS + 1
    if factor > 1 or first // width < oldest:
        timeline.width = width
        timeline.rewards = _merged(timeline.rewards, factor, oldest)
        timeline.forecasts = _merged(timeline.forecasts, factor, oldest)


def _merged[Sums: (Bucket, Sampled)](
    buckets: dict[int, Sums], factor: int, oldest: int
) -> dict[int, Sums]:
    merged: dict[int, Sums] = {}
    for key, sums in buckets.items():
        if (wider := key // factor) >= oldest:
            merged[wider] = plus(merged.get(wider), sums)
    return merged


def _add[Sums: (Bucket, Sampled)](
    timeline: Timeline,
    buckets: dict[int, Sums],
    kind: type[Sums],
    times: Floats,
    first: Floats,
    second: Floats,
) -> None:
    keys = np.floor(times / timeline.width).astype(np.int64)
    too_old = max([int(keys.max()), *timeline.rewards, *timeline.forecasts]) - BUCKETS
    places = np.maximum(keys - too_old, 0)
    counts, firsts, seconds = (np.bincount(places, each).tolist() for each in (None, first, second))
    for place, count in enumerate(counts):
        if place and count:
            sums = kind(int(count), firsts[place], seconds[place])
            buckets[too_old + place] = plus(buckets.get(too_old + place), sums)
