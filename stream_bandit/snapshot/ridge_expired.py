"""The ridge model's parts for what its prior keeps of the expired actions."""

import math

import msgspec
import numpy as np

from stream_bandit.model.expired import Expired
from stream_bandit.model.layout import EPOCH, Floats, Offsets, packed_size
from stream_bandit.model.ridge import RidgeModel, sample_size
from stream_bandit.snapshot.parts import PartsIn, PartsOut
from stream_bandit.snapshot.records import Count, Finite, require
from stream_bandit.snapshot.ridge_pages import LARGEST_SUM, packed, unpacked


class ExpiredEntry(msgspec.Struct, frozen=True):
    examples: Count
    reward_sum: Finite
    epoch: Finite
    width: Count  # of each packed matrix
    best_known: list[tuple[Count, Finite]]  # each one's count and epoch
    labels: list[str]


def write_expired(model: RidgeModel, parts: PartsOut) -> ExpiredEntry | None:
    if not (own := model.expired).examples:
        return None
    parts.add("expired/pooled", packed(own.pooled))
    parts.add("expired/sums", packed(own.sums))
    best = list(zip(map(int, own.counts), own.epochs.tolist(), strict=True))
    return ExpiredEntry(own.examples, own.reward_sum, own.epoch, len(own.pooled), best, own.labels)


def read_expired(model: RidgeModel, entry: ExpiredEntry, parts: PartsIn) -> None:
    corrupt, size = "its expired actions are corrupt", len(entry.labels)
    require(len(entry.best_known) == size <= sample_size(model.size, math.inf), corrupt)
    require(entry.width <= packed_size(model.size), corrupt)
    (pooled,) = unpacked(parts, "expired/pooled", (entry.width,))
    (sums,) = unpacked(parts, "expired/sums", (size, entry.width))
    counts, epochs = np.array(entry.best_known, np.float64).reshape(size, 2).T
    require(epochs.max(initial=entry.epoch) <= model.arrays.meter[EPOCH], corrupt)
    diagonal = diagonal_of(model)
    require(all(are_sums(each, diagonal) for each in (pooled, *sums)), corrupt)
    head = entry.examples, entry.reward_sum, pooled, entry.epoch
    model.expired = Expired(*head, entry.labels, counts, epochs, sums)


def diagonal_of(model: RidgeModel) -> Offsets:
    return np.cumsum(np.arange(1, model.size + 1)) - 1


def are_sums(sums: Floats, diagonal: Offsets) -> bool:
    """No sum of squares is negative, and no other entry is beyond the largest of them."""
    squares = sums[diagonal[diagonal < len(sums)]]
    # The slack is for rounding, and for squares that underflowed.
    bound = 2 * min(squares.max(initial=0), LARGEST_SUM) + 1
    return bool((squares >= 0).all() and (np.abs(sums) <= bound).all())
