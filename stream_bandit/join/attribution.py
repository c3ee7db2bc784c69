"""Attribution, compiled: which impression a reward belongs to, when it has only a link."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import exact_kernel
from stream_bandit.events.batches import ANY_TIME, FOREVER, Rows
from stream_bandit.join.matching import State, Window, counts_for, gap, identity, is_repeat, moment
from stream_bandit.join.table import LINK, View, newest, older

# A scouted impression has a row in each of two tables, under one serial: by link and by id.
BY_LINK_ROW = np.dtype([*LINK, ("phase", "u1"), ("stamp", "<i8"), ("time", "<i8")])
BY_ID_ROW = np.dtype([*LINK, ("judged", "<u4"), ("partition", "<u2"), ("repeats", "?")])
# Of the nearest impressions, this many may turn out not to have waited for the reward.
_LONGEST_SEARCH = 64
NOBODY = -1

# Impressions as (moment, hash of the id, serial), sorted. The hash settles ties in any run alike.
_Ranked = list[tuple[int, np.uint64, int]]
# A reward's candidate as (rank, hash of the id, serial). The least is the best.
_Choice = tuple[int, np.uint64, int]


class Phase(IntEnum):
    """Of a scouted impression."""

    CLOSING = 0
    OPEN = 1
    CLOSED = 2


class Scouted(NamedTuple):
    by_link: View
    by_id: View
    round: int  # `repeats` holds for the rows that were `judged` in this one


@exact_kernel
def _by_link(scouted: Scouted, serial: int) -> np.void:
    """For reading only: numba returns a copy."""
    return scouted.by_link.rows[serial - scouted.by_link.base]  # type: ignore[no-any-return]


@exact_kernel
def _judge_copies(scouted: Scouted, named: np.void, seen: View, window: Window) -> None:
    """Foresee which of the impressions with this id will close as duplicates."""
    copies = []
    serial = newest(scouted.by_id, named)
    while serial >= 0:
        shown, copy = _by_link(scouted, serial), scouted.by_id.rows[serial - scouted.by_id.base]
        if shown["phase"] != Phase.CLOSED.value:
            copies.append((shown["phase"], shown["stamp"], copy["partition"], serial))
        serial = older(scouted.by_id, serial)
    copies.sort()
    standing = [0 for _ in range(0)]
    for _, _, _, serial in copies:
        shown, copy = _by_link(scouted, serial), scouted.by_id.rows[serial - scouted.by_id.base]
        repeats = is_repeat(copy, shown, seen, window)
        for other in standing[-_LONGEST_SEARCH:]:
            repeats = repeats or abs(gap(shown, _by_link(scouted, other))) <= window.wait
        copy["judged"], copy["repeats"] = scouted.round, repeats
        if not repeats:
            standing.append(serial)


@exact_kernel
def _candidates(
    scouted: Scouted, linked: np.void, seen: View, window: Window
) -> tuple[_Ranked, _Ranked, _Ranked]:
    """A link's impressions: those with a time by it and by stamp, and those without by stamp."""
    by_time, by_stamp, untimed = [], [], []
    serial = newest(scouted.by_link, linked)
    while serial >= 0:
        shown, named = _by_link(scouted, serial), scouted.by_id.rows[serial - scouted.by_id.base]
        if shown["phase"] != Phase.CLOSED.value:
            if named["judged"] != scouted.round:
                _judge_copies(scouted, named, seen, window)
            if not named["repeats"] and shown["time"] >= 0:
                by_time.append((shown["time"], named["key"], serial))
                by_stamp.append((shown["stamp"], named["key"], serial))
            elif not named["repeats"]:
                untimed.append((shown["stamp"], named["key"], serial))
        serial = older(scouted.by_link, serial)
    by_time.sort()
    by_stamp.sort()
    untimed.sort()
    return by_time, by_stamp, untimed


@exact_kernel
def _count_through(ranked: _Ranked, at: int) -> int:
    low, high = 0, len(ranked)
    while low < high:
        middle = (low + high) // 2
        if ranked[middle][0] <= at:
            low = middle + 1
        else:
            high = middle
    return low


@exact_kernel
def _choose(
    reward: np.void, at: int, ranked: _Ranked, scouted: Scouted, window: Window, last: bool
) -> _Choice:
    """An impression that follows the reward, within the grace, is chosen only for want of another.

    Or else a thank-you page would take the credit for every order.
    """
    start = _count_through(ranked, at if last else at - window.length - 1)
    for index in range(start - 1, max(start - 1 - _LONGEST_SEARCH, -1) if last else start, -1):
        shown, name, serial = ranked[index]
        if counts_for(reward, _by_link(scouted, serial), window):
            return at - shown, name, serial
    for shown, name, serial in ranked[start : start + _LONGEST_SEARCH]:
        if counts_for(reward, _by_link(scouted, serial), window):
            return window.length + shown - at, name, serial
    return FOREVER, np.uint64(0), NOBODY


@exact_kernel
def _rewards(held: View, linked: np.void, since: tuple[int, int], until: int) -> list[int]:
    """A link's rewards from this stamp or time on, with the copies of each together, in order."""
    found = []
    serial = newest(held, linked)
    while serial >= 0:
        reward = held.rows[serial - held.base]
        near = reward["stamp"] >= since[0] or reward["time"] >= since[1]
        if (near and reward["stamp"] <= until) or reward["time"] == ANY_TIME:
            name, time, value = identity(reward)
            if np.isnan(reward["value"]):
                name, time, value = -1, 0, 0.0
            place = moment(reward), reward["stamp"], np.nan_to_num(reward["value"])
            found.append((name, time, value, *place, serial))
        serial = older(held, serial)
    found.sort()
    return [each[-1] for each in found]


@exact_kernel
def _is_retry(reward: np.void, before: np.void, window: Window) -> bool:
    """Two copies of a reward may lie on either side of an impression, and must count once."""
    # With no reward_id and no time, only its impression tells one click from the next.
    known = reward["identity"] != 0 or reward["time"] >= 0
    valid = not (np.isnan(reward["value"]) or np.isnan(before["value"]))
    same = identity(reward) == identity(before) and abs(gap(reward, before)) <= window.wait
    return bool(known and valid and same)


@exact_kernel
def claim(
    closing: Rows, scouted: Scouted, seen: View, held: View, window: Window, last: bool
) -> tuple[NDArray[np.int64], int]:
    """Find the rewards of the impressions that are closing, given as their rows by link.

    Returns rows (reward's serial, impression's serial or NOBODY for a retry), and how many
    events it had to look at. Each link is worked out once, however many of its impressions close.
    """
    claims, done, work = [(0, 0) for _ in range(0)], {(np.uint64(0), np.uint32(0)): False}, 0
    first_stamp, first_time, last_stamp = FOREVER, FOREVER, 0
    for index in range(len(closing)):
        shown = closing[index]
        first_stamp, last_stamp = min(first_stamp, shown["stamp"]), max(last_stamp, shown["stamp"])
        first_time = min(first_time, shown["time"] if shown["time"] >= 0 else FOREVER)
    reach = window.grace + window.wait
    since = first_stamp - reach, max(first_time - reach, 0)
    for index in range(len(closing)):
        linked = closing[index]
        if newest(held, linked) < 0 or done.get((linked["key"], linked["check"]), False):
            continue
        done[linked["key"], linked["check"]] = True
        rewards = _rewards(held, linked, since, last_stamp + window.wait)
        if not rewards:
            continue
        by_time, by_stamp, untimed = _candidates(scouted, linked, seen, window)
        work += len(rewards) + len(by_time) + len(untimed)
        spoiled = False
        for place, serial in enumerate(rewards):
            reward = held.rows[serial - held.base]
            if reward["time"] == ANY_TIME:  # it could be any one's, so it spoils them all
                for _, _, owner in by_time[:0] if spoiled else by_time + untimed:
                    if _by_link(scouted, owner)["phase"] == Phase.CLOSING.value:
                        claims.append((serial, owner))
                spoiled = True
                continue
            if reward["state"] == State.PASSED_ON.value or reward["state"] == State.DUPLICATE.value:
                continue
            timed = by_time if reward["time"] >= 0 else by_stamp
            one = _choose(reward, moment(reward), timed, scouted, window, last)
            other = _choose(reward, reward["stamp"], untimed, scouted, window, last)
            owner = (one if one < other else other)[2]
            if owner != NOBODY and _by_link(scouted, owner)["phase"] == Phase.CLOSING.value:
                before = held.rows[rewards[place - 1] - held.base]
                retry = place > 0 and _is_retry(reward, before, window)
                claims.append((serial, NOBODY if retry else owner))
    table = np.empty((len(claims), 2), np.int64)
    for index in range(len(claims)):
        table[index, 0], table[index, 1] = claims[index]
    return table, work
