"""What the join remembers: the ids of closed impressions, and rewards with what became of them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_bandit.events.batches import ANY_TIME, FOREVER, MICROSECONDS, Rows, microseconds
from stream_bandit.events.records import REWARD, Refusal, Source
from stream_bandit.join import matching
from stream_bandit.join.counts import Counts
from stream_bandit.join.matching import HELD_ROW, SEEN_ROW, Cutoffs, Outcome, State, Window
from stream_bandit.join.table import Table
from stream_bandit.settings.join import COMBINE_RULES, JoinSettings
from stream_bandit.times import format_duration

SETTLED_AT_ONCE = 20_000  # each may become a dead letter, and they share one transaction


class Marks(msgspec.Struct):
    """The ledger's place in event time."""

    # The stamp around which impressions closed last. Idleness never moves it.
    watermark: int | None = None
    # Nothing is known of events up to this time.
    forgotten: int = -FOREVER
    # The latest match: its impression's stamp, and the serial after its reward's. Before the
    # first one, the stamp is that of the first impression.
    matched_stamp: int = FOREVER
    matched_serial: int = 0
    # How many runs of unmatched rewards a match has ended, and their total length.
    runs: int = 0
    run_lengths: int = 0


class Matches(NamedTuple):
    """For each impression: its outcome, its reward and its serial among the seen."""

    outcomes: NDArray[np.uint8]
    values: NDArray[np.float64]
    serials: NDArray[np.int64]
    used: NDArray[np.int64]  # rows of (impression, reward's serial, its former state)


class Ledger:
    def __init__(self, settings: JoinSettings, remembered: int) -> None:
        length, grace = microseconds(settings.window), microseconds(settings.grace)
        self.window = Window(length, grace, length + grace)
        self.seen, self.held = Table(SEEN_ROW), Table(HELD_ROW)
        self.marks, self.counts = Marks(), Counts()
        # Serials of rewards whose state changed, until a journal takes them.
        self.changed: list[NDArray[np.int64]] | None = None
        # Is told how many seconds rewards took, the ones that missed the window included.
        self.note_delays: Callable[[NDArray[np.float64]], None] | None = None
        self.attributes = settings.attributes
        self._settings = settings
        self._remembered = remembered
        self._first_open = 0

    @property
    def open_rewards(self) -> int:
        counts = self.counts
        settled = counts.duplicate_rewards + counts.late_rewards + counts.orphan_rewards
        return counts.rewards - counts.matched_rewards - counts.organic_rewards - settled

    def hold(self, rewards: Rows, partition: int, now: float) -> None:
        rows = np.zeros(len(rewards), HELD_ROW)
        for name in rewards.dtype.names or ():
            rows[name] = rewards[name]
        rejected = np.isnan(rewards["value"])
        rows["partition"], rows["arrived"] = partition, min(now, 2**32 - 1)
        rows["state"] = np.where(rejected, State.REJECTED, State.OPEN)
        self.held.append(rows)
        self.counts.rewards += len(rows) - int(rejected.sum())

    def lose_rewards_until(self, stamp: int) -> None:
        """Rewards up to this stamp were deleted unread: refuse the impressions that they met."""
        self.marks.forgotten = max(self.marks.forgotten, stamp - self.window.length)

    def pass_on(self, serials: NDArray[np.int64], owners: Rows, retries: NDArray[np.int64]) -> None:
        """Give these rewards their owners' ids, by which they then join as any reward does."""
        copies, view = self._rewards(serials), self.held.view
        copies["key"], copies["check"] = owners["key"], owners["check"]
        placed = serials[copies["time"] != ANY_TIME]
        view.rows["state"][placed - view.base] = State.PASSED_ON
        self._note_changes(placed)
        self._count_states(retries, -1)
        view.rows["state"][retries - view.base] = State.DUPLICATE
        self._count_states(retries, +1)
        self.held.append(copies)

    def close(self, impressions: Rows) -> Matches:
        """Give each impression its reward. They come in order of stamp."""
        count, marks = len(impressions), self.marks
        outcomes, serials = np.empty(count, np.uint8), np.full(count, -1, np.int64)
        values = np.full(count, self._settings.default_reward)
        self.seen.reserve(count)
        used = matching.close(
            impressions,
            self.seen.view,
            self.seen.end,
            self.held.view,
            self.window,
            COMBINE_RULES.index(self._settings.combine),
            marks.forgotten,
            outcomes,
            values,
            serials,
        )
        self.seen.end += int((serials >= 0).sum())
        self._count(used[:, 2], -1)
        self._count_states(used[:, 1], +1)
        if self.note_delays and len(used):
            self.note_delays(self._delays(impressions, used))
        marks.watermark = int(impressions["stamp"][count // 2])
        return Matches(outcomes, values, serials, used)

    def withdraw(self, matches: Matches, indices: NDArray[np.int64]) -> list[Refusal]:
        """Undo the closing of these impressions, so that they can be sent again.

        Their rewards are rejected with them.
        """
        # Rows cannot leave the middle of a table, so give these ones a hash that no id has.
        self.seen.view.rows["check"][matches.serials[indices] - self.seen.view.base] ^= 1
        serials = matches.used[np.isin(matches.used[:, 0], indices), 1]
        self._count_states(serials, -1)
        self.held.view.rows["state"][serials - self.held.view.base] = State.REJECTED
        self.counts.rewards -= len(serials)
        self.counts.rejected += len(serials)
        reason = "its impression was rejected"
        return [Refusal(*_origin(row), "rejected", reason) for row in self._rewards(serials)]

    def settle(self, closed: int, orphan_arrival: int) -> tuple[list[Refusal], bool]:
        """Find the late and orphan rewards, then forget what is old. Say if more are left."""
        if self.marks.watermark is None and closed < FOREVER:
            return [], False
        # An organic reward makes no dead letter, so it need not wait for later impressions.
        watermark = FOREVER if closed >= FOREVER or self.attributes else self.marks.watermark or 0
        # A late reward must find its impression, and an impression its earlier copy.
        horizon = min(self.marks.watermark or 0, closed) - 2 * self.window.wait
        forget_until = self.held.first + self._count_forgettable(self.held, horizon)[0]
        settled = np.empty((SETTLED_AT_ONCE, 2), np.int64)
        count, self._first_open = matching.settle(
            self.held.view,
            max(self._first_open, self.held.first),
            self.held.end,
            self.seen.view,
            self.window,
            Cutoffs(closed, watermark - self.window.wait, orphan_arrival, forget_until),
            settled,
        )
        self._count_states(settled[:count, 0].copy(), +1)
        rewards = self._rewards(settled[:count, 0])
        refused = rewards["state"] == State.LATE.value
        if not self.attributes:
            refused |= rewards["state"] == State.ORPHAN.value
        needed = settled[:count, 1][refused]
        refusals = list(map(self._refuse, rewards[refused], needed.tolist(), strict=True))
        if self.note_delays and refusals:
            self.note_delays(needed[needed < FOREVER] / MICROSECONDS)
        unfinished = count == SETTLED_AT_ONCE
        for table in () if unfinished else (self.seen, self.held):
            forgettable, latest = self._count_forgettable(table, horizon)
            table.first += forgettable
            self.marks.forgotten = max(self.marks.forgotten, latest)
        return refusals, unfinished

    def _delays(self, impressions: Rows, used: NDArray[np.int64]) -> NDArray[np.float64]:
        """Of the rewards that were just credited, timed as the window times them."""
        held, places = self.held.view.rows, used[:, 1] - self.held.view.base
        rewarded, shown = held["time"][places], impressions["time"][used[:, 0]]
        by_stamp = held["stamp"][places] - impressions["stamp"][used[:, 0]]
        gaps = np.where((rewarded >= 0) & (shown >= 0), rewarded - shown, by_stamp)
        fresh = (held["state"][places] == State.CREDITED.value) & (used[:, 2] == State.OPEN.value)
        seconds: NDArray[np.float64] = np.clip(gaps[fresh], 0, self.window.length) / MICROSECONDS
        return seconds

    def _count_forgettable(self, table: Table, horizon: int) -> tuple[int, int]:
        spare = table.between(table.first, max(table.first, table.end - self._remembered))
        count, latest = matching.count_older(spare, horizon)
        return int(count), int(latest)

    def _rewards(self, serials: NDArray[np.int64]) -> Rows:
        return self.held.view.rows.take(serials - self.held.view.base)

    def _count_states(self, serials: NDArray[np.int64], sign: int) -> None:
        self._count(self._rewards(serials)["state"], sign)
        self._note_changes(serials)

    def _note_changes(self, serials: NDArray[np.int64]) -> None:
        if self.changed is not None and len(serials):
            self.changed.append(serials)

    def _count(self, states: NDArray[np.integer], sign: int) -> None:
        totals = sign * np.bincount(states, minlength=len(State))
        self.counts.matched_rewards += int(totals[State.CREDITED])
        self.counts.duplicate_rewards += int(totals[State.DUPLICATE])
        self.counts.late_rewards += int(totals[State.LATE])
        if self.attributes:
            self.counts.organic_rewards += int(totals[State.ORPHAN])
        else:
            self.counts.orphan_rewards += int(totals[State.ORPHAN])

    def _refuse(self, reward: np.void, needed: int) -> Refusal:
        if needed >= FOREVER:
            return Refusal(*_origin(reward), "orphan", "no impression near its time has its id")
        seconds = math.ceil(needed / 1000) * 1000 / MICROSECONDS
        reason = f"it missed the window; one of {format_duration(seconds)} would have caught it"
        if reward["state"] == State.ORPHAN:
            return Refusal(*_origin(reward), "orphan", reason)
        self.counts.window_needed = max(self.counts.window_needed, seconds)
        return Refusal(*_origin(reward), "late", reason)


def _origin(reward: np.void) -> tuple[Source, int]:
    return Source(REWARD, int(reward["partition"])), int(reward["offset"])


REASONS = {
    Outcome.SPOILED: "its only rewards were rejected",
    Outcome.FORGOTTEN: "it arrived after its rewards may have been let go",
    Outcome.UNMATCHED: "rewards had stopped matching impressions, so its own is unknown",
}
