"""What a policy has learned from, in a size that does not grow and whatever the batches were."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_bandit.features.joined import Joined
from stream_bandit.model.fingerprints import Hashes, field_bits, fingerprints_of, hashes, with_times
from stream_bandit.model.witnesses import Witnesses
from stream_bandit.stretches import Stretch, milliseconds, within

SKETCH_SIZE = 512
MOST_STRETCHES = 64
_DEVIATIONS = 4  # by which matches must exceed chance to count
_UNSEEN_REPEATS = 3  # that a sample may lack by chance
_FEWEST_EQUAL_ROWS = 20  # two smaller logs may be equal by chance


@dataclass(frozen=True, eq=False)
class Sketch:
    """The smallest distinct fingerprints, each with its count: a sample that any log can redraw."""

    prints: Hashes = field(default_factory=lambda: hashes(()))
    counts: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def ceiling(self) -> np.uint64:
        return np.uint64(self.prints[-1] if len(self.prints) >= SKETCH_SIZE else 2**64 - 1)

    def extended(self, prints: Hashes) -> Self:
        if not len(prints := prints[prints <= self.ceiling]):
            return self
        new, counts = np.unique(prints, return_counts=True)
        both = np.concatenate([self.prints, new[:SKETCH_SIZE]])
        merged, places = np.unique(both, return_inverse=True)
        totals = np.bincount(places, np.concatenate([self.counts, counts[:SKETCH_SIZE]]))
        return type(self)(merged[:SKETCH_SIZE], totals[:SKETCH_SIZE].astype(np.int64))


class TopicRead(NamedTuple):
    """A replay took the impressions before these offsets with stamps up to `through` µs."""

    topic: str
    ends: list[int]
    through: int


@dataclass(frozen=True, eq=False)
class Provenance:
    """Of the rows that came through `learn_valid`, as in `fit`, `replay` and `run`."""

    rows: int = 0
    untimed_rows: int = 0
    #: Every row's time lies in one of these.
    stretches: tuple[Stretch, ...] = ()
    #: Left out on purpose.
    skipped: tuple[Stretch, ...] = ()
    #: The settings of the join that made the rewards, if one did.
    join: dict[str, Any] = field(default_factory=dict)
    read: TopicRead | None = None
    fields: int = 0  # a bit for each field of the contexts, by its hash
    plain: Sketch = field(default_factory=Sketch)
    timed: Sketch = field(default_factory=Sketch)
    #: Of the rows of `learn_many`, which the other fields leave out.
    witnesses: Witnesses = field(default_factory=Witnesses)

    @property
    def period(self) -> Stretch | None:
        """From the first row's time to just after the last one's."""
        return Stretch(self.stretches[0].start, self.stretches[-1].end) if self.stretches else None

    def extended(self, learned: Joined) -> Self:
        learned = replace(learned, contexts=learned.contexts.compact())
        prints = fingerprints_of(learned, None)
        dated, times = _dated(learned)
        return replace(
            self,
            rows=self.rows + len(learned),
            untimed_rows=self.untimed_rows + len(learned) - len(times),
            stretches=_covering(self.stretches, times),
            read=None,
            fields=self.fields | field_bits(learned.contexts),
            plain=self.plain.extended(prints),
            timed=self.timed.extended(with_times(prints[dated], times)),
        )

    def overlap(self, log: Iterable[Joined] = ()) -> Overlap:
        """Compare with a log. More of it can be added to the result."""
        overlap = Overlap(self)
        for joined in log:
            overlap.add(joined)
        return overlap


class Overlap:
    """How much of a log a policy has already learned from."""

    def __init__(self, provenance: Provenance) -> None:
        self.rows = 0
        self._own, self._untimed = provenance, 0
        self._step = 0  # of the grid that the log's times lie on, in milliseconds
        self._plain, self._timed = _Tally(provenance.plain), _Tally(provenance.timed)

    def add(self, joined: Joined) -> None:
        self.rows += len(joined)
        if self._own.rows:
            # Columns that the policy was not given must not hide its rows.
            prints = fingerprints_of(joined, self._own.fields)
            dated, times = _dated(joined)
            inside = within(self._own.stretches, times)
            self._untimed += len(joined) - len(times)
            if self._step != 1 and (period := self._own.period):
                self._step = int(np.gcd.reduce(times - period.start, initial=self._step))
            self._plain.add(prints)
            self._timed.add(with_times(prints[dated][inside], times[inside]))

    @property
    def share(self) -> float | None:
        """From 0 to 1, or None if the rows are too few or too much alike to tell."""
        own = self._own
        if not (own.rows and self.rows):
            return 0.0
        if own.untimed_rows or self._untimed:
            return self._plain.share(own.rows, 0.0)
        counts = own.plain.counts.astype(float)
        # Rows that are all unlike give themselves away, even if their times were rewritten.
        if (counts == 1).sum() >= 0.99 * counts.sum() and (share := self._plain.share(own.rows, 0)):
            return share
        if not self._timed.rows:
            return 0.0
        # Two logs on one grid of times match wherever the rest of a row does by chance.
        pairs = (counts @ (counts - 1)) * 2.0**64 / float(own.plain.ceiling)
        step = self._step or 1
        moments = sum((end - start) // step + 1 for start, end in own.stretches)
        collision = min(pairs / own.rows**2, 1.0) * min(own.rows / moments, 1.0)
        share = self._timed.share(own.rows, collision)
        return None if share is None else share * self._timed.rows / self.rows


class _Tally:
    """A log's rows that fall in a sketch's sample."""

    def __init__(self, sketch: Sketch) -> None:
        self.rows = self._sampled = 0
        self._sketch, self._matches = sketch, np.zeros_like(sketch.counts)

    def add(self, prints: Hashes) -> None:
        known, sample = self._sketch.prints, prints[prints <= self._sketch.ceiling]
        self.rows, self._sampled = self.rows + len(prints), self._sampled + len(sample)
        places = np.searchsorted(known, sample[np.isin(sample, known)])
        self._matches += np.bincount(places, minlength=len(known))

    def share(self, learned: int, collision: float) -> float | None:
        counts, sampled = self._sketch.counts, self._sampled
        if self.rows == learned >= _FEWEST_EQUAL_ROWS and np.array_equal(self._matches, counts):
            return 1.0
        # Good and Turing: a fresh row is new to the policy as often as one of its own is unique.
        total = int(counts.sum())
        novelty = float((counts == 1).sum()) / total * (1 - collision)
        expected, new = sampled * novelty, sampled - int(self._matches.sum())
        variance = 2 * expected * (1 - novelty + _UNSEEN_REPEATS / total) * (1 + sampled / total)
        margin = _DEVIATIONS * math.sqrt(variance)
        if expected - new > margin:
            return float(min(1 - new / expected, learned / self.rows))
        could_tell = expected > margin or new == sampled > 0
        return 0.0 if could_tell else None


def _dated(joined: Joined) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Which rows have a time, and those times in milliseconds."""
    times = np.full(len(joined), np.nan) if joined.times is None else joined.times
    dated = ~np.isnan(times)
    return dated, milliseconds(times[dated])


def _covering(stretches: tuple[Stretch, ...], times: NDArray[np.int64]) -> tuple[Stretch, ...]:
    """The first and last time in each cell of the finest binary grid that has few enough in use."""
    if not len(times):
        return stretches
    edges = np.array(stretches, np.int64).reshape(-1, 2) - [0, 1]
    points: NDArray[np.int64] = np.concatenate([edges.ravel(), times])
    if (points[1:] < points[:-1]).any():
        points.sort()
    apart = np.bitwise_xor(points[1:], points[:-1])
    if len(apart) >= MOST_STRETCHES:
        apart >>= int(np.partition(apart, -MOST_STRETCHES)[-MOST_STRETCHES]).bit_length()
    cuts = np.flatnonzero(apart != 0)
    starts, ends = points[np.append(0, cuts + 1)], points[np.append(cuts, -1)] + 1
    return tuple(map(Stretch, starts.tolist(), ends.tolist(), strict=True))
