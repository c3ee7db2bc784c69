"""What each arm of a split test earned, as sums whose size does not grow with the units."""

import re
from typing import Any, Literal

import msgspec
import numpy as np

from stream_bandit.features.joined import Joined
from stream_bandit.model.layout import Floats

Arm = Literal["bandit", "baseline"]
ARMS: tuple[Arm, Arm] = ("bandit", "baseline")
#: A unit always falls in the same one, so the buckets are independent though impressions are not.
BUCKETS = 256
_TESTS_KEPT = 3
_LABEL = re.compile(r"(bandit|baseline)(?::([0-9]{1,9}))?")


class ArmSums(msgspec.Struct):
    """Of one test. Lists and the first axis of `table` are in the order of `ARMS`."""

    sums: bytes = bytes(2 * 2 * BUCKETS * 8)
    impressions: list[float] = msgspec.field(default_factory=lambda: [0.0, 0.0])
    latest: float = 0.0  # the time of the newest impression
    share: float = 0.0  # at that time

    @property
    def table(self) -> Floats:
        """[arm, weight or weighted reward, bucket]"""
        return np.frombuffer(self.sums, "<f8").reshape(2, 2, BUCKETS)


def arm_label(arm: Arm, test: int) -> str:
    """An impression's `arm`."""
    return f"{arm}:{test}"


def parse_arm(label: Any) -> tuple[int, int]:
    """The place in `ARMS` and the test's number, or (−1, −1) for a label of another meaning.

    >>> parse_arm("baseline:3"), parse_arm("bandit"), parse_arm("left")
    ((1, 3), (0, 0), (-1, -1))
    """
    found = _LABEL.fullmatch(label) if isinstance(label, str) else None
    return (ARMS.index(found[1]), int(found[2] or 0)) if found else (-1, -1)


def arms_of(joined: Joined) -> tuple[Any, Any]:
    """`parse_arm` for each row, as two arrays."""
    if (labels := joined.details.arms) is None:
        return np.full(len(joined), -1), np.full(len(joined), -1)
    arms, tests = np.array([parse_arm(each) for each in labels.values]).reshape(-1, 2).T
    return arms[labels.codes], tests[labels.codes]


def add_arms(tests: dict[int, ArmSums], joined: Joined) -> None:
    """Add the rows that are in a test to its sums. Only the latest tests are kept."""
    units, shares = joined.details.units, joined.details.shares
    if units is None or shares is None:
        return
    arms, numbers = arms_of(joined)
    usable = (arms >= 0) & (shares > 0) & (shares < 1) & (units != 0)
    for number in np.unique(numbers[usable]).tolist():
        rows = np.flatnonzero(usable & (numbers == number))
        buckets = (units[rows] % BUCKETS).astype(np.int64)
        _add(tests.setdefault(number, ArmSums()), joined, rows, arms[rows], buckets, shares[rows])
    for number in by_age(tests)[:-_TESTS_KEPT]:
        del tests[number]


def by_age(tests: dict[int, ArmSums]) -> list[int]:
    """The tests' numbers, ending with that of the newest impression."""
    return sorted(tests, key=lambda number: (tests[number].latest, number))


def _add(own: ArmSums, joined: Joined, rows: Any, arms: Any, buckets: Any, shares: Floats) -> None:
    given = joined.details.weights
    counts = np.ones(len(rows)) if given is None else np.nan_to_num(given[rows], nan=1.0)
    # Weighted by the other arm's chance, both arms take the same mix of a ramp's stages.
    weights = counts * np.where(arms == 0, 1 - shares, shares)
    cells = arms * BUCKETS + buckets
    columns = [
        np.bincount(cells, each, 2 * BUCKETS).reshape(2, BUCKETS)
        for each in (weights, weights * joined.rewards[rows])
    ]
    own.sums = (own.table + np.stack(columns, axis=1)).astype("<f8").tobytes()
    own.impressions = (np.bincount(arms, counts, 2) + own.impressions).tolist()
    times = np.zeros(len(rows)) if joined.times is None else np.nan_to_num(joined.times[rows])
    if (latest := float(times.max())) >= own.latest:
        own.latest, own.share = latest, float(shares[times == latest][-1])
