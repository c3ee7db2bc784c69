"""Decoded events for the join's own classes. Times are given in seconds."""

import numpy as np

from stream_bandit.events.batches import (
    IMPRESSION_ROW,
    NO_TIME,
    REWARD_ROW,
    ImpressionBatch,
    RewardBatch,
    Span,
    microseconds,
)
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.joined import Details
from stream_bandit.ids import Coded, IdColumn

TICK = 1e-6  # the join's smallest step


def impression(key, stamp, time=None):
    rows = np.zeros(1, IMPRESSION_ROW)
    rows["key"], rows["stamp"] = key, microseconds(stamp)
    rows["time"] = NO_TIME if time is None else microseconds(time)
    return rows


def reward(key, stamp, time=None, value=1.0):
    rows = np.zeros(1, REWARD_ROW)
    rows[["key", "stamp", "time"]] = impression(key, stamp, time)[["key", "stamp", "time"]]
    rows["value"] = value
    return rows


def batch(first, *events, **span):
    """The events, at the input offsets from `first` on."""
    rows = np.concatenate(events)
    rows["offset"] = np.arange(first, first + len(rows))
    span = Span(first, **{"next": first + len(rows)} | span)
    if rows.dtype == REWARD_ROW:
        return RewardBatch(span, rows)
    contexts = ContextBatch.build([{}] * len(rows))[0]
    details = Details(candidates=Coded([("boots",)], np.zeros(len(rows), np.int32)))
    return ImpressionBatch(span, rows, IdColumn.of(["boots"] * len(rows)), contexts, details)
