"""While rewards match nothing, the lack of one says nothing about an impression."""

import numpy as np
from numpy.typing import NDArray

from stream_bandit.events.batches import FOREVER
from stream_bandit.join.ledger import Ledger, Matches
from stream_bandit.join.matching import Outcome, unmatched_stamps

SHORTEST_RUN = 200
# Where few rewards ever match, a run without a match must be this many times the usual one.
_USUAL_RUNS = 30
# Partitions are read out of step, so a later reward may have been held this much sooner.
_SERIALS_OUT_OF_STEP = 200_000


def unmatched_since_last_match(ledger: Ledger, closed: int) -> NDArray[np.int64]:
    """The stamps of such rewards, if every impression before `closed` is closed."""
    held, marks, window = ledger.held, ledger.marks, ledger.window
    rewards = held.between(max(marks.matched_serial - _SERIALS_OUT_OF_STEP, held.first), held.end)
    end = closed - window.grace if closed < FOREVER else FOREVER
    return unmatched_stamps(rewards, ledger.seen.view, window, marks.matched_stamp, end)


def doubt_zeros(ledger: Ledger, matches: Matches, stamps: NDArray[np.int64], closed: int) -> bool:
    """Mark the unrewarded impressions within a long run of unmatched rewards as UNMATCHED.

    Returns whether such a run is still going on.
    """
    marks, outcomes = ledger.marks, matches.outcomes
    if not marks.matched_serial:
        marks.matched_stamp = min(marks.matched_stamp, int(stamps[0]))
    else:
        # In a backfill, rewards for later stamps come before their impressions.
        closed = min(closed, int(stamps[-1]))
    rewarded = matches.used[:, 0]  # in order
    matched = stamps[rewarded[np.diff(rewarded, prepend=-1) > 0]]
    if ledger.attributes:  # organic rewards come in runs of any length
        _note_match(ledger, matches, matched)
        return False
    unmatched = unmatched_since_last_match(ledger, closed)
    runs = np.bincount(np.searchsorted(matched, unmatched), minlength=len(matched) + 1)
    if len(matched):
        marks.runs += len(matched)
        marks.run_lengths += int(runs[:-1].sum())
        _note_match(ledger, matches, matched)
        # The rest of a backfill's rewards may be waiting for impressions that are on their way.
        runs[-1] = (
            (unmatched > matched[-1]) & (unmatched < stamps[-1] - ledger.window.grace)
        ).sum()
    usual = marks.run_lengths / (marks.runs + _USUAL_RUNS)
    is_long = runs >= max(SHORTEST_RUN, _USUAL_RUNS * usual)
    if is_long.any():
        doubted = is_long[np.searchsorted(matched, stamps)]
        outcomes[doubted & (outcomes == Outcome.UNREWARDED)] = Outcome.UNMATCHED
    return bool(is_long[-1])


def _note_match(ledger: Ledger, matches: Matches, matched: NDArray[np.int64]) -> None:
    if len(matched):
        marks = ledger.marks
        marks.matched_stamp = int(matched[-1])
        marks.matched_serial = max(marks.matched_serial, int(matches.used[:, 1].max()) + 1)
