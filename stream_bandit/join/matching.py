"""The rules of the join, compiled: which rewards an impression gets, and what the rest are."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import exact_kernel
from stream_bandit.events.batches import ANY_TIME, FOREVER, Rows
from stream_bandit.join.table import LINK, View, expect, link, newest, older, table_kernel
from stream_bandit.settings.join import COMBINE_RULES

SEEN_ROW = np.dtype([*LINK, ("stamp", "<i8"), ("time", "<i8")])
HELD_ROW = np.dtype(
    [
        *LINK,
        ("offset", "<i8"),  # before the stamp, or numba warns that this is a subtype of SEEN_ROW
        ("stamp", "<i8"),
        ("time", "<i8"),
        ("value", "<f8"),
        ("identity", "<u4"),
        ("arrived", "<u4"),  # Unix seconds
        ("partition", "<u2"),
        ("state", "u1"),
    ]
)
_MAX, _SUM, _FIRST = (COMBINE_RULES.index(rule) for rule in ("max", "sum", "first"))
# An id such as "undefined" can have any number of rewards; this keeps them linear in time.
_LONGEST_SEARCH = 64


class Window(NamedTuple):
    """In microseconds. A reward counts from `grace` before its impression to `length` after."""

    length: int
    grace: int
    wait: int  # length + grace


class Outcome(IntEnum):
    """What became of an impression."""

    REWARDED = 0
    UNREWARDED = 1
    DUPLICATE = 2
    SPOILED = 3  # its only rewards were rejected
    FORGOTTEN = 4  # it is older than the join's memory
    UNMATCHED = 5  # it fell in a stretch in which no reward matched anything
    PENDING = 6
    LEFT_OUT = 7


class State(IntEnum):
    """What became of a reward."""

    OPEN = 0
    CREDITED = 1
    DUPLICATE = 2
    REJECTED = 3
    LATE = 4
    ORPHAN = 5  # under attribution, organic
    PASSED_ON = 6  # attributed: a copy with its impression's id has taken its place


@exact_kernel
def gap(later: np.void, earlier: np.void) -> int:
    """The time between two events: by their own times if both have one, else by their stamps."""
    if later["time"] >= 0 and earlier["time"] >= 0:
        return int(later["time"] - earlier["time"])
    return int(later["stamp"] - earlier["stamp"])


@exact_kernel
def _earliest(event: np.void) -> int:
    return int(min(event["stamp"], event["time"]) if event["time"] >= 0 else event["stamp"])


@exact_kernel
def counts_for(reward: np.void, impression: np.void, window: Window) -> bool:
    waited_for = reward["stamp"] <= impression["stamp"] + window.wait
    in_window = -window.grace <= gap(reward, impression) <= window.length
    return bool(reward["time"] == ANY_TIME or (waited_for and in_window))


@exact_kernel
def identity(reward: np.void) -> tuple[int, int, float]:
    """Equal for two copies of a reward: the same reward_id, or else the same value and time."""
    if reward["identity"]:
        return np.int64(reward["identity"]), np.int64(0), 0.0  # type: ignore[return-value]
    return np.int64(0), reward["time"], reward["value"]  # type: ignore[return-value]


@exact_kernel
def moment(event: np.void) -> int:
    return int(event["time"] if event["time"] >= 0 else event["stamp"])


@table_kernel
def is_repeat(named: np.void, impression: np.void, seen: View, window: Window) -> bool:
    """Whether one with the id of `named` has closed too near the time of `impression`."""
    serial = newest(seen, named)
    while serial >= 0:
        if abs(gap(impression, seen.rows[serial - seen.base])) <= window.wait:
            return True
        serial = older(seen, serial)
    return False


@exact_kernel
def _combine(held: View, found: list[tuple[int, float, int]], rule: int) -> float:
    """Credit the rewards, given as (time, value, serial), and return what they come to."""
    if len(found) == 1:
        held.rows[found[0][2] - held.base]["state"] = State.CREDITED.value
        return found[0][1]
    found.sort()
    total = found[0][1] if rule != _SUM else 0.0
    counted = {identity(held.rows[found[0][2] - held.base]): False}
    for _, value, serial in found:
        reward = held.rows[serial - held.base]
        if counted.get(identity(reward), False):
            reward["state"] = State.DUPLICATE.value
            continue
        counted[identity(reward)] = True
        reward["state"] = State.CREDITED.value
        if rule == _SUM:
            total += value
        elif rule == _MAX:
            total = max(total, value)
        elif rule != _FIRST:
            total = value
    return total


@exact_kernel
def close(
    impressions: Rows,
    seen: View,
    seen_end: int,
    held: View,
    window: Window,
    rule: int,
    forgotten: int,
    outcomes: NDArray[np.uint8],
    values: NDArray[np.float64],
    serials: NDArray[np.int64],
) -> NDArray[np.int64]:
    """Decide each impression in turn, and add those that stand to `seen` under `serials`.

    Returns a row (impression, serial, former state) for each reward that was used up. One that
    was given up as late or an orphan still counts, or else only clicked impressions would be lost.
    """
    used = [(0, 0, 0) for _ in range(0)]
    found = [(0, 0.0, 0) for _ in range(0)]
    for index in range(len(impressions)):
        impression = impressions[index]
        expect(seen, impressions, index)
        expect(held, impressions, index)
        if is_repeat(impression, impression, seen, window):
            outcomes[index] = Outcome.DUPLICATE.value
            continue
        if _earliest(impression) - window.wait <= forgotten:
            outcomes[index] = Outcome.FORGOTTEN.value
            continue
        outcome = Outcome.UNREWARDED.value
        found.clear()
        serial = newest(held, impression)
        while serial >= 0:
            reward = held.rows[serial - held.base]
            if counts_for(reward, impression, window):
                state = reward["state"]
                if state == State.REJECTED.value:
                    outcome = Outcome.SPOILED.value
                elif state in (State.OPEN.value, State.LATE.value, State.ORPHAN.value):
                    found.append((moment(reward), reward["value"], serial))
                    used.append((index, serial, state + 0))
            serial = older(held, serial)
        if found:
            outcome, values[index] = Outcome.REWARDED.value, _combine(held, found, rule)
        outcomes[index] = outcome
        if outcome <= Outcome.UNREWARDED.value:
            row = seen.rows[seen_end - seen.base]
            row["key"], row["check"] = impression["key"], impression["check"]
            row["stamp"], row["time"] = impression["stamp"], impression["time"]
            link(seen, seen_end)
            serials[index] = seen_end
            seen_end += 1
    table = np.empty((len(used), 3), np.int64)
    for index in range(len(used)):
        table[index, 0], table[index, 1], table[index, 2] = used[index]
    return table


@exact_kernel
def _window_missed(reward: np.void, seen: View, window: Window) -> tuple[int, int]:
    """How long after its impression the reward happened, and the least window that holds it.

    Both are `FOREVER` if no closed impression could be its own.
    """
    nearest = needed = FOREVER
    serial = newest(seen, reward)
    while serial >= 0:
        impression = seen.rows[serial - seen.base]
        after = gap(reward, impression)
        if -window.grace <= after < nearest:
            nearest = after
            needed = max(after, reward["stamp"] - impression["stamp"] - window.grace)
            if needed <= window.length:  # on time by its stamp, so its producer lagged
                arrival = (np.int64(reward["arrived"]) + 1) * 1_000_000
                needed = max(arrival - impression["stamp"] - window.grace, window.length + 1)
        serial = older(seen, serial)
    return nearest, needed


@exact_kernel
def _was_credited(reward: np.void, held: View) -> bool:
    serial, steps = newest(held, reward), 0
    while serial >= 0 and steps < _LONGEST_SEARCH:
        other = held.rows[serial - held.base]
        if other["state"] == State.CREDITED.value and identity(other) == identity(reward):
            return True
        serial, steps = older(held, serial), steps + 1
    return False


class Cutoffs(NamedTuple):
    """What lets an open reward be settled."""

    closed: int  # every impression with an earlier stamp is closed
    orphan_stamp: int  # an orphan has an earlier stamp than this,
    orphan_arrival: int  # and arrived by this second,
    orphan_serial: int  # or has an earlier serial than this


@exact_kernel
def settle(
    held: View,
    first: int,
    end: int,
    seen: View,
    window: Window,
    cutoffs: Cutoffs,
    settled: NDArray[np.int64],
) -> tuple[int, int]:
    """Settle open rewards until `settled` is full of rows (serial, window needed).

    Returns how many there are, and the first serial that may still be open.
    """
    count, still_open = 0, end
    for serial in range(first, end):
        reward = held.rows[serial - held.base]
        if reward["state"] != State.OPEN.value:
            continue
        if count == len(settled):
            return count, min(still_open, serial)
        forced = serial < cutoffs.orphan_serial
        if forced or reward["stamp"] + window.grace < cutoffs.closed:
            after, needed = _window_missed(reward, seen, window)
            waited = reward["arrived"] <= cutoffs.orphan_arrival
            if after <= 2 * window.length:
                repeated = _was_credited(reward, held)
                reward["state"] = State.DUPLICATE.value if repeated else State.LATE.value
            elif forced or (waited and reward["stamp"] < cutoffs.orphan_stamp):
                reward["state"] = State.ORPHAN.value
            settled[count, 0], settled[count, 1] = serial, needed
        if reward["state"] == State.OPEN.value:
            still_open = min(still_open, serial)
        else:
            count += 1
    return count, still_open


@exact_kernel
def unmatched_stamps(
    rewards: Rows, seen: View, window: Window, first: int, end: int
) -> NDArray[np.int64]:
    """The stamps in [first, end) of those rewards that belong to no closed impression."""
    stamps, count = np.empty(len(rewards), np.int64), 0
    for index in range(len(rewards)):
        reward, before = rewards[index], rewards[index - 1]
        repeats = reward["offset"] == before["offset"] and reward["stamp"] == before["stamp"]
        if index and repeats and np.isnan(reward["value"]):
            continue  # a rejected record has a row for each id that it may have
        matched = reward["state"] in (State.CREDITED.value, State.PASSED_ON.value)
        doubtful = first <= reward["stamp"] < end and not matched
        if doubtful and _window_missed(reward, seen, window)[0] > 2 * window.length:
            stamps[count] = reward["stamp"]
            count += 1
    return stamps[:count]


@exact_kernel
def count_older(rows: Rows, stamp: int) -> tuple[int, int]:
    """How many rows at the front are older than `stamp`, and the latest time among them."""
    latest = -FOREVER
    for index in range(len(rows)):
        if rows[index]["stamp"] >= stamp:
            return index, latest
        latest = max(latest, _earliest(rows[index]))
    return len(rows), latest
