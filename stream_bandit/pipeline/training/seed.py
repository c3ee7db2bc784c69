"""The impressions that a learner passes over. It travels in the checkpoint."""

from collections.abc import Iterable
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_bandit.events.batches import Rows
from stream_bandit.model.provenance import TopicRead
from stream_bandit.stretches import Stretch, within


class Seed(msgspec.Struct, frozen=True):
    policy: str = ""  # the digest of a warm start's policy
    learned: tuple[Stretch, ...] = ()
    skipped: tuple[Stretch, ...] = ()
    read: TopicRead | None = None  # more exact than `learned`, so it takes its place
    # No event has yet come that the policy may have learned.
    undecided: bool = False

    def skipping(self, stretches: Iterable[Stretch]) -> Self:
        return msgspec.structs.replace(self, skipped=tuple(sorted({*self.skipped, *stretches})))

    def leaves_out(
        self, rows: Rows, partitions: NDArray[np.int64], times: NDArray[np.int64]
    ) -> NDArray[np.bool_]:
        if self.read is None or self.undecided:
            return within(self.learned + self.skipped, times)
        ends = np.array([*self.read.ends, 0]).take(partitions, mode="clip")
        taken = (rows["offset"] < ends) & (rows["stamp"] <= self.read.through)
        return np.logical_or(taken, within(self.skipped, times))
