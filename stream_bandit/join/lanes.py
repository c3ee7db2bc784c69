"""How far each input partition has been read, and the impressions that wait there."""

import heapq
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_bandit.events.batches import FOREVER, Batch, ImpressionBatch
from stream_bandit.events.records import Source

_BATCHES_IN_WATERMARK = 3
_LANES_FOR_ONE_READ_EARLY = 4


class Probe(NamedTuple):
    """The ends of the inputs at a moment of the wall clock, in microseconds.

    The impressions' ends are taken first, so a reward that was written before one of those
    impressions lies within the rewards' ends.
    """

    time: int
    ends: dict[Source, int]
    #: Where each partition of impressions had its first open transaction, if that is known.
    committed: dict[Source, int] | None = None

    def closable(self, source: Source) -> int:
        """An open transaction may yet write the rewards of its impressions."""
        return (self.committed or self.ends)[source]


class _Aim(NamedTuple):
    probe: Probe
    end: int


class Cursor(msgspec.Struct):
    """Where a successor takes up a lane."""

    position: int = 0  # of the next batch in the feed
    next: int = 0  # the input offset at which that batch starts
    counted: int = 0  # rejections before this input offset are in the counts
    unfinished: dict[int, bytes] = {}  # earlier positions, with a bit for each row still open


class Lane:
    """One partition's events of one kind."""

    def __init__(self, cursor: Cursor) -> None:
        self.position, self.next, self.counted = cursor.position, cursor.next, cursor.counted
        self.reached: Probe | None = None  # the latest probe whose end has been read
        self._aim: _Aim | None = None
        self._latest: _Aim | None = None
        self._medians: deque[int] = deque(maxlen=_BATCHES_IN_WATERMARK)

    @property
    def unread(self) -> int:
        return max(0, self._latest.end - self.next) if self._latest else FOREVER

    @property
    def watermark(self) -> int:
        """A stamp that the lane has passed. Medians keep a few wild stamps from moving it."""
        return min(self._medians) if len(self._medians) == _BATCHES_IN_WATERMARK else -FOREVER

    def observe(self, probe: Probe, end: int) -> None:
        self._latest = _Aim(probe, end)
        self._note_progress()

    def advance(self, batch: Batch, position: int) -> None:
        self.position, self.next = position + 1, max(self.next, batch.span.next)
        if len(stamps := batch.rows["stamp"]):
            middle = (len(stamps) - 1) // 2
            self._medians.append(int(np.partition(stamps, middle)[middle]))
        self._note_progress()

    def _note_progress(self) -> None:
        for aim in (self._aim, self._latest):
            if aim and self.next >= aim.end:
                self.reached, self._aim = aim.probe, None
        # Under steady traffic the latest end is never reached, so an earlier one stays the aim.
        self._aim = self._aim or self._latest

    def cursor(self) -> Cursor:
        return Cursor(self.position, self.next, self.counted)


@dataclass
class Waiting:
    """A batch with impressions that have not closed."""

    batch: ImpressionBatch
    position: int
    open: NDArray[np.bool_]
    first: int = 0  # the lane's `next` before this batch
    earliest: int = 0  # the earliest stamp still open
    latest: int = field(init=False)  # of all its stamps
    size: int = field(init=False)  # in bytes

    def __post_init__(self) -> None:
        batch = self.batch
        self.latest = int(batch.rows["stamp"].max(initial=-FOREVER))
        # The constant stands for the Python objects, which outweigh a batch of a few rows.
        self.size = batch.contexts.nbytes + batch.details.nbytes + batch.rows.nbytes + 4_000

    def take(self, limit: int) -> NDArray[np.int64]:
        """Close the rows with stamps up to `limit`."""
        stamps = self.batch.rows["stamp"]
        rows = np.flatnonzero(self.open & (stamps <= limit))
        self.open[rows] = False
        self.earliest = int(stamps.min(where=self.open, initial=FOREVER))
        return rows


class ImpressionLane(Lane):
    def __init__(self, cursor: Cursor) -> None:
        super().__init__(cursor)
        self.waiting: list[Waiting] = []
        self.size = 0
        self._untouched = cursor.position  # no row has closed from this position on

    @property
    def earliest(self) -> int:
        return min((waiting.earliest for waiting in self.waiting), default=FOREVER)

    @property
    def first_end(self) -> int:
        """The stamp through which closing finishes one of the batches."""
        return min(waiting.latest for waiting in self.waiting)

    def room_at(self, size: int) -> int:
        """The stamp through which closing leaves less than `size` bytes in a full lane."""
        left = self.size
        for waiting in sorted(self.waiting, key=lambda each: each.latest):
            if (left := left - waiting.size) < size:
                break
        return waiting.latest

    def open_through(self, limit: int) -> int:
        """How many of the rows in hand are still open, with stamps up to `limit`."""
        due = (each for each in self.waiting if each.earliest <= limit)
        return sum(int((each.open & (each.batch.rows["stamp"] <= limit)).sum()) for each in due)

    def keep(self, waiting: Waiting) -> None:
        waiting.take(-FOREVER)
        if waiting.earliest < FOREVER:
            self.waiting.append(waiting)
            self.size += waiting.size

    def take(self, limit: int, end: int) -> list[tuple[Waiting, NDArray[np.int64]]]:
        """Close the rows with stamps up to `limit`, in batches that lie before offset `end`."""
        taken = []
        for waiting in self.waiting:
            if waiting.earliest <= limit and waiting.batch.span.next <= end:
                taken.append((waiting, waiting.take(limit)))
                self._untouched = max(self._untouched, waiting.position + 1)
                self.size -= waiting.size if waiting.earliest == FOREVER else 0
        self.waiting = [waiting for waiting in self.waiting if waiting.earliest < FOREVER]
        return taken

    def cursor(self) -> Cursor:
        """The untouched batches at the end are simply read again; the others need their bits."""
        cursor = super().cursor()
        for waiting in reversed(self.waiting):
            if waiting.position >= self._untouched:
                cursor.position, cursor.next = waiting.position, waiting.first
            else:
                cursor.unfinished[waiting.position] = np.packbits(waiting.open).tobytes()
        return cursor


def running_out(lanes: Mapping[Source, ImpressionLane], room: int) -> list[Source]:
    """The lanes that hold less than `room` bytes and, in a backlog, the next few that will.

    Where lanes are many, one batch fills each. If each were read only once that had closed, every
    batch would cost a close of its own, with a few rows from every lane.
    """
    sources = [source for source, lane in lanes.items() if lane.size < room]
    early = len(lanes) // _LANES_FOR_ONE_READ_EARLY - sum(lanes[s].unread > 0 for s in sources)
    full = (source for source, lane in lanes.items() if lane.size >= room and lane.unread)
    soonest = heapq.nsmallest(early, full, key=lambda source: lanes[source].first_end)
    return sources + [s for s in soonest if lanes[s].room_at(room) == lanes[s].first_end]
