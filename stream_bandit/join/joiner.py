"""The join: batches of events and a time in, examples and refusals out.

It says which partitions it wants to read. What it does not ask for stays in Kafka, so neither
the delay nor a backlog costs memory.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream_bandit.events.batches import (
    FOREVER,
    MICROSECONDS,
    Batch,
    ImpressionBatch,
    Rows,
    microseconds,
)
from stream_bandit.events.records import IMPRESSION, Refusal, Source
from stream_bandit.features.joined import Joined
from stream_bandit.join import mismatch
from stream_bandit.join.examples import Piece, example_times, gather, in_order, portions
from stream_bandit.join.lanes import Cursor, ImpressionLane, Lane, Probe, Waiting, running_out
from stream_bandit.join.ledger import REASONS, Ledger, Matches
from stream_bandit.join.matching import Outcome
from stream_bandit.join.scout import Scout
from stream_bandit.settings.join import JoinSettings

# How far the join may trail the clock and be caught up, and how long a reward may wait in vain.
_PATIENCE_SECONDS = 10
# Attribution looks at all of a busy link's window each time. In a backlog it waits until this
# share of as many impressions can close together, so that the work for each stays bounded.
_SHARE_OF_THE_WORK = 0.5
_BUSY_WORK = 10_000


@dataclass(frozen=True)
class Capacity:
    """Slack beyond what the window needs. It lets badly ordered input join rightly."""

    remembered: int = 1_000_000  # ids and rewards kept, however old
    lookahead: int = 200_000  # open rewards that are read before a watermark is believed
    waiting_bytes: int = 24 * 2**20  # impressions read before they can close
    portion_bytes: int = 6 * 2**20  # examples learned at once, which are copied several times


# Learns the examples, and returns the reason for each row that it refused.
Learn = Callable[[Joined], Mapping[int, str]]
# From impressions' rows, partitions and times in milliseconds, says which are not to be learned.
LeaveOut = Callable[[Rows, NDArray[np.int64], NDArray[np.int64]], NDArray[np.bool_]]


class Joiner:
    def __init__(
        self,
        settings: JoinSettings,
        delay: float,
        cursors: Mapping[Source, Cursor],
        capacity: Capacity,
    ) -> None:
        self.ledger = Ledger(settings, capacity.remembered)
        self.refusals: list[Refusal] = []  # for the caller to take
        self.mismatched = False  # whether rewards have stopped matching
        self.pending_after = FOREVER  # later impressions are counted, not learned
        # These still claim their rewards, which would otherwise be orphans.
        self.leave_out: LeaveOut | None = None
        self._delay = microseconds(delay)
        self._impressions = {
            source: ImpressionLane(cursor)
            for source, cursor in cursors.items()
            if source.kind == IMPRESSION
        }
        self._rewards = {
            source: Lane(cursor) for source, cursor in cursors.items() if source.kind != IMPRESSION
        }
        self.lanes: Mapping[Source, Lane] = {**self._impressions, **self._rewards}
        self._lookahead = capacity.lookahead
        self._lane_bytes = capacity.waiting_bytes // len(self._impressions)
        self._portion_bytes = capacity.portion_bytes
        self._probed = -FOREVER
        self._scout: Scout | None = None
        if settings.attributes:
            own = {source: cursors[source] for source in self._impressions}
            self._scout = Scout(own, self.ledger, last=settings.credit == "last")
        self._read_backlog = False  # since the last call of `close`

    def observe(self, probe: Probe) -> None:
        self._probed = probe.time
        for source, lane in self.lanes.items():
            lane.observe(probe, probe.ends[source])
        if self._scout:
            self._scout.observe(probe)

    def wanted(self, now: float) -> list[Source]:
        """The partitions worth reading at this time."""
        due, grace = self._due(now), self.ledger.window.grace
        lanes = {s: lane for s, lane in self._impressions.items() if lane.watermark - grace <= due}
        sources = running_out(lanes, self._lane_bytes)
        has_due = self.has_due(now)
        # Until something is due no reward is taken, so wrong settings can still be put right.
        started = self.ledger.marks.watermark is not None or has_due or due >= FOREVER
        roomy = started and self.ledger.open_rewards < self._lookahead
        roomy = roomy or self._closed_through() >= FOREVER
        return sources + self._to_read(self._rewards, now, roomy=roomy)

    def wanted_ahead(self, now: float) -> list[Source]:
        """The partitions of impressions that the scout should read on in."""
        if not (self._scout and self.has_due(now)):
            return []
        lanes = {source: lane for source, lane in self._scout.lanes.items() if lane.unread}
        return self._to_read(lanes, now, roomy=self._scout.open < self._lookahead)

    def add_ahead(self, source: Source, batch: Batch, position: int) -> None:
        if self._scout and isinstance(batch, ImpressionBatch):
            self._scout.add(source, batch, position)
            self._note_backlog(self._scout.lanes[source])

    def add(self, source: Source, batch: Batch, position: int, now: float) -> None:
        lane, span, counts = self.lanes[source], batch.span, self.ledger.counts
        # A decoder that lost its offsets starts again, and repeats what was already added.
        repeats = span.first < lane.next
        fresh = batch.rows["offset"] >= lane.next if repeats else np.ones(len(batch.rows), bool)
        counts.rejected += sum(offset >= lane.counted for offset in span.rejected)
        counts.tombstones += sum(offset >= lane.counted for offset in span.tombstones)
        counts.skipped += sum(offset >= lane.counted for offset in span.skipped)
        lane.counted = max(lane.counted, span.next)
        if isinstance(batch, ImpressionBatch):
            self._impressions[source].keep(Waiting(batch, position, fresh, lane.next))
        else:
            self.ledger.hold(batch.rows[fresh], source.partition, now)
            if span.lost_until is not None and span.first > lane.next:
                self.ledger.lose_rewards_until(span.lost_until)
        lane.advance(batch, position)
        self.add_ahead(source, batch, position)  # the scout is never behind
        self._note_backlog(lane)

    def reopen(self, source: Source, batch: ImpressionBatch, position: int, bits: bytes) -> None:
        """Take back a batch that a cursor names as unfinished."""
        still_open = np.unpackbits(np.frombuffer(bits, np.uint8), count=len(batch.rows))
        waiting = Waiting(batch, position, still_open.astype(bool))
        self._impressions[source].keep(waiting)
        if self._scout:
            self._scout.keep(source, waiting)

    def close(self, now: float, learn: Learn) -> int | None:
        """Learn the impressions that are due and final. Return their earliest stamp, if any."""
        limit, probe = self._final_through()
        limit = min(limit, self._due(now))
        more_to_come, self._read_backlog = self._read_backlog, False
        if more_to_come and self._too_few(min(limit, self._in_hand_through(probe))):
            return None
        pieces = self._take(limit, probe)
        if not pieces and (earlier := self._probe_in_hand(limit, probe)):
            pieces = self._take(min(limit, earlier.time - self.ledger.window.wait), earlier)
        if not pieces:
            return None
        if self._scout:
            self._scout.attribute(pieces)
        rows, order = in_order(pieces)
        self._hand_over(pieces, rows, order, self.ledger.close(rows), learn)
        return int(rows["stamp"][0])

    def settle(self) -> bool:
        """Refuse the rewards that can no longer match. Return whether more of them are left."""
        # An old impression may lie unread behind ones that are not yet due.
        reached = [lane.reached for lane in self._impressions.values()]
        read_until = min(probe.time if probe else 0 for probe in reached) // MICROSECONDS
        patient_until = read_until - _PATIENCE_SECONDS if self.caught_up else -1
        refusals, unfinished = self.ledger.settle(self._closed_through(), patient_until)
        self.refusals += refusals
        return unfinished

    def has_due(self, now: float) -> bool:
        return self.earliest <= min(self._due(now), FOREVER - 1)

    def has_closed(self, probe: Probe) -> bool:
        """Whether every impression that was there and due at this probe is closed."""
        due, grace = probe.time - self._delay, self.ledger.window.grace
        return all(
            lane.earliest > due
            and (lane.next >= probe.ends[source] or lane.watermark - grace > due)
            for source, lane in self._impressions.items()
        )

    @property
    def caught_up(self) -> bool:
        if self._probed >= FOREVER:
            return self._closed_through() >= FOREVER
        due = self._probed - self._delay
        return self._closed_through() >= due - _PATIENCE_SECONDS * MICROSECONDS

    @property
    def earliest(self) -> int:
        """The stamp of the oldest impression that is in hand and open."""
        return min(lane.earliest for lane in self._impressions.values())

    @property
    def impression_lanes(self) -> dict[int, ImpressionLane]:
        return {source.partition: lane for source, lane in self._impressions.items()}

    @property
    def waiting(self) -> int:
        """Impressions not yet closed. Those still unread are counted by their offsets."""
        return sum(
            lane.unread + sum(int(each.open.sum()) for each in lane.waiting)
            for lane in self._impressions.values()
        )

    def never_matched(self, *, surely: bool = True) -> bool:
        """Whether hundreds of rewards have come and not one had an impression's id.

        Unless `surely`, those count too whose impressions may be still to close.
        """
        if self.ledger.marks.matched_serial or self.ledger.counts.late_rewards:
            return False
        closed = self._closed_through() if surely else FOREVER
        unmatched = mismatch.unmatched_since_last_match(self.ledger, closed)
        return len(unmatched) >= mismatch.SHORTEST_RUN

    def _due(self, now: float) -> int:
        moment = microseconds(now)
        return moment - self._delay if moment < FOREVER else FOREVER

    def _to_read(self, lanes: Mapping[Source, Lane], now: float, *, roomy: bool) -> list[Source]:
        """Of lanes that are read a window ahead of the impressions, those to read on in."""
        wait, needed = self.ledger.window.wait, -FOREVER - 1
        if self.has_due(now):
            needed = self.earliest + wait
            if self._too_few(needed - wait):
                needed = max(needed, min(self._due(now), self._in_hand_through(None)) + wait)
        behind = min((lane.watermark for lane in lanes.values() if lane.unread), default=0)
        return [
            source
            for source, lane in lanes.items()
            # The lookahead goes to the partitions that are furthest behind.
            if lane.watermark <= needed
            or (roomy and (not lane.unread or lane.watermark <= behind + wait))
        ]

    def _note_backlog(self, lane: Lane) -> None:
        overdue = self._probed - self._delay - _PATIENCE_SECONDS * MICROSECONDS
        self._read_backlog |= lane.unread > 0 and lane.watermark < overdue

    def _too_few(self, limit: int) -> bool:
        """Whether closing only the impressions up to this stamp would waste a busy link's work."""
        if not self._scout or self._scout.work < _BUSY_WORK:
            return False
        ready = sum(lane.open_through(limit) for lane in self._impressions.values())
        return ready < _SHARE_OF_THE_WORK * self._scout.work

    def _final_through(self) -> tuple[int, Probe | None]:
        """The stamp up to which every reward has been read, and the probe that this rests on.

        A partition read to its end has no more rewards up to that moment. One that has not been
        is judged by its watermark, but only once the lookahead is full. The scout's are alike.
        """
        full = self.ledger.open_rewards >= self._lookahead
        lanes = [(lane, full) for lane in self._rewards.values()]
        through, oldest = FOREVER, None
        if scout := self._scout:
            lanes += [(lane, scout.open >= self._lookahead) for lane in scout.lanes.values()]
            through = scout.written_through()
        for lane, is_full in lanes:
            if is_full and lane.unread:
                through = min(through, lane.watermark - 1)
            elif lane.reached is None:
                return -FOREVER, None
            elif oldest is None or lane.reached.time < oldest.time:
                oldest = lane.reached
        return min(through, oldest.time if oldest else FOREVER) - self.ledger.window.wait, oldest

    def _take(self, limit: int, probe: Probe | None) -> list[Piece]:
        limit = min(limit, self._in_hand_through(probe))
        return [
            Piece(source, *taken)
            for source, lane in self._impressions.items()
            for taken in lane.take(limit, probe.closable(source) if probe else FOREVER)
        ]

    def _in_hand_through(self, probe: Probe | None) -> int:
        return min(self._read_through(source, probe) for source in self._impressions)

    def _probe_in_hand(self, limit: int, probe: Probe | None) -> Probe | None:
        """An earlier probe that the lagging impression lanes have reached.

        With many sparse lanes one of them always has a record on its way and an old watermark.
        """
        reached = [
            lane.reached
            for source, lane in self._impressions.items()
            if self._read_through(source, probe) < limit
        ]
        if not reached or None in reached:
            return None
        return min(filter(None, [*reached, probe]), key=lambda each: each.time)

    def _read_through(self, source: Source, probe: Probe | None) -> int:
        """The stamp up to which a lane's impressions are in hand, so that they close in order."""
        lane = self._impressions[source]
        if not lane.unread or (probe and lane.next >= probe.ends[source]):
            return FOREVER
        through = lane.watermark - self.ledger.window.grace - 1
        if lane.size < self._lane_bytes:
            return through
        return max(through, lane.room_at(self._lane_bytes))

    def _closed_through(self) -> int:
        grace = self.ledger.window.grace
        return min(
            min(lane.earliest, lane.watermark - grace if lane.unread else self._probed)
            for lane in self._impressions.values()
        )

    def _hand_over(
        self,
        pieces: list[Piece],
        rows: Rows,
        order: NDArray[np.int64],
        matches: Matches,
        learn: Learn,
    ) -> None:
        """Learn the examples among the matches, and account for the rest. `rows` are in `order`."""
        outcomes, counts, stamps = matches.outcomes, self.ledger.counts, rows["stamp"]
        self.mismatched = mismatch.doubt_zeros(self.ledger, matches, stamps, self._closed_through())
        is_first = outcomes != Outcome.DUPLICATE.value
        outcomes[(stamps > self.pending_after) & is_first] = Outcome.PENDING
        times = example_times(rows, self.ledger.window.grace)
        partitions = [source.partition for source, _, _ in pieces]
        partition_of = np.repeat(partitions, [len(taken) for *_, taken in pieces])[order]
        if self.leave_out:
            unwanted = self.leave_out(rows, partition_of, times // 1000)
            outcomes[unwanted & is_first] = Outcome.LEFT_OUT
        is_example = outcomes <= Outcome.UNREWARDED.value
        others = np.flatnonzero(~is_example)
        reasons = {
            int(index): REASONS[Outcome(outcomes[index])]
            for index in others[np.isin(outcomes[others], list(REASONS))]
        }
        for learned in portions(pieces, np.flatnonzero(is_example), self._portion_bytes):
            seconds = times[learned] / MICROSECONDS
            refused = learn(gather(pieces, order[learned], matches.values[learned], seconds))
            reasons |= {int(learned[row]): reason for row, reason in refused.items()}
            counts.examples += len(learned) - len(refused)
        totals = np.bincount(outcomes[others], minlength=len(Outcome)).tolist()
        counts.duplicates += totals[Outcome.DUPLICATE]
        counts.pending += totals[Outcome.PENDING]
        counts.left_out += totals[Outcome.LEFT_OUT]
        if reasons:
            counts.rejected += len(reasons)
            for index, reason in reasons.items():
                source, offset = Source(IMPRESSION, int(partition_of[index])), rows["offset"][index]
                self.refusals.append(Refusal(source, int(offset), "rejected", reason))
            indices = np.fromiter(reasons, np.int64)
            self.refusals += self.ledger.withdraw(matches, indices[matches.serials[indices] >= 0])
