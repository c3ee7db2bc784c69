"""Fair shares of a backlog.

Each time its queue has been full, librdkafka lists the partitions in the same order, and the first
few fill the fetch. The others would get nothing until those had ended, and the join needs them all.
"""

from collections import Counter
from collections.abc import Callable, Collection

TURN_BYTES = 8 * 2**20
# A partition with no more records left than this is not waited for.
FEW_RECORDS = 1_000
# What a partition has left may lie in an open transaction, so it is not awaited for longer.
PATIENCE_SECONDS = 0.1


class Turns[P]:
    """In each round a partition may fetch so much, and then rests until the others have too."""

    def __init__(self, records_left: Callable[[P], int]) -> None:
        self._records_left = records_left
        self._taken = Counter[P]()
        self._waited = 0.0  # since a turn last ended

    def note_fetch(self, partition: P, size: int) -> None:
        if self._taken[partition] < TURN_BYTES <= self._taken[partition] + size:
            self._waited = 0.0
        self._taken[partition] += size

    def note_wait(self, seconds: float) -> None:
        self._waited += seconds

    def resting(self, wanted: Collection[P]) -> set[P]:
        done = {each for each in wanted if self._taken[each] >= TURN_BYTES}
        left = (self._records_left(each) for each in wanted if each not in done)
        if done and (self._waited >= PATIENCE_SECONDS or max(left, default=0) <= FEW_RECORDS):
            self._taken.clear()
            return set()
        return done
