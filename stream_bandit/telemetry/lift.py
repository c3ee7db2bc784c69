"""The bandit's lift over its baseline, with bounds that hold however often they are read.

docs/lift.md gives the method.
"""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from stream_bandit.charts.scales import number, percent
from stream_bandit.model.layout import Floats
from stream_bandit.telemetry.arms import BUCKETS, ArmSums, by_age

LEAST_BUCKETS = 30  # with a unit, in each arm: fewer say too little of the variance
_ALPHA = 0.05
_ALPHA_OF_BALANCE = 0.001
_TUNED_WEIGHT = 500  # the bounds are tightest at about eight times this weight in an arm


@dataclass(frozen=True)
class Bounds:
    """An end is None while the data set no limit to it."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class ArmResult:
    impressions: int
    reward: float  # the mean for an impression


@dataclass(frozen=True)
class Lift:
    test: int
    verdict: Literal["better", "worse", "cannot tell"]
    share: float  # the bandit's, at the newest impression
    bandit: ArmResult
    baseline: ArmResult
    difference: Bounds
    relative: Bounds | None  # 0.1 is 10% more; None unless the baseline's reward is above 0
    balanced: bool  # whether the arms' impressions agree with the shares

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def summary(self) -> str:
        """The verdict in a sentence."""
        if self.difference.low is None:
            return "Too few units or rewards so far to compare the bandit with the baseline."
        lead = {
            "better": "The bandit earns more than the baseline",
            "worse": "The bandit earns less than the baseline",
            "cannot tell": "No difference from the baseline is proved so far",
        }[self.verdict]
        if self.relative and self.relative.low is not None:
            return f"{lead}: {_spell(self.relative, 100, '%')}."
        return f"{lead}: {_spell(self.difference)} for an impression."

    @property
    def caveat(self) -> str | None:
        if self.balanced:
            return None
        return (
            "The arms' impressions are out of proportion to their shares, so the lift may mislead."
        )

    def rows(self) -> list[tuple[str, str]]:
        """The figures behind the summary, by name."""
        arms = {"bandit": self.bandit, "baseline": self.baseline}
        return [
            ("test", f"{self.test}, with {percent(self.share)} of the units on the bandit"),
            *(
                (f"{name}'s reward", f"{number(arm.reward)} over {arm.impressions:,} impressions")
                for name, arm in arms.items()
            ),
            ("difference", _spell(self.difference)),
        ]


class _Noise(NamedTuple):
    """Of a figure that each arm has."""

    bandit: float
    baseline: float
    covariance: float  # a ramp moves units from one arm to the other

    @classmethod
    def of(cls, parts: Floats, odds: float) -> _Noise:
        """From each bucket's part in the error. `odds` is the bandit's size over the baseline's.

        A small arm may not yet have met a heavy user or a rare reward, so each arm is taken to be
        at least as noisy as the other would be at its size.
        """
        (first, covariance), (_, second) = (BUCKETS * np.cov(parts)).tolist()
        return cls(max(first, second / odds), max(second, first * odds), covariance)

    @property
    def of_difference(self) -> float:
        return max(self.bandit + self.baseline - 2 * self.covariance, 0.0)


def lift_of(tests: dict[int, ArmSums]) -> Lift | None:
    """Of the test with the newest impression, once both of its arms have one."""
    if not tests or not all((sums := tests[test := by_age(tests)[-1]]).impressions):
        return None
    weights, rewards = sums.table[:, 0], sums.table[:, 1]
    totals = weights.sum(axis=1)
    means = rewards.sum(axis=1) / totals
    (bandit, baseline), counts = means.tolist(), sums.impressions
    difference = Bounds(bandit - baseline)
    relative = Bounds(bandit / baseline - 1) if baseline > 0 else None
    verdict: Any = "cannot tell"
    balanced = True
    if np.count_nonzero(weights, axis=1).min() >= LEAST_BUCKETS:
        weight = float(totals.min())
        odds = float(totals[1] / counts[1] / (totals[0] / counts[0]))
        gap = _radius(weight, _ALPHA_OF_BALANCE) ** 2 * _Noise.of(weights, odds).of_difference
        balanced = bool((totals[0] - totals[1]) ** 2 <= gap)
        if rewards.any():
            noise = _Noise.of((rewards - means[:, None] * weights) / totals[:, None], odds)
            # Rewards that never varied still leave room for one that does.
            least = (float(np.abs(means).max()) / min(counts)) ** 2
            noise = noise._replace(bandit=noise.bandit + least, baseline=noise.baseline + least)
            radius = _radius(weight, _ALPHA)
            value, margin = difference.value, radius * math.sqrt(noise.of_difference)
            difference = Bounds(value, value - margin, value + margin)
            relative = relative and _relative(bandit, baseline, noise, radius)
            verdict = "better" if value > margin else "worse" if value < -margin else verdict
    arms = ArmResult(round(counts[0]), bandit), ArmResult(round(counts[1]), baseline)
    return Lift(test, verdict, sums.share, *arms, difference, relative, balanced)


def _radius(weight: float, alpha: float) -> float:
    """In standard errors: Robbins's normal mixture boundary.

    >>> [round(_radius(weight, 0.05), 1) for weight in (50, 4_000, 10**6, 10**8)]
    [8.2, 3.0, 3.7, 4.3]
    """
    time = weight / _TUNED_WEIGHT
    return math.sqrt((1 + 1 / time) * math.log((1 + time) / alpha**2))


def _relative(bandit: float, baseline: float, noise: _Noise, radius: float) -> Bounds:
    """Fieller's bounds: the ratios r for which bandit − r · baseline may be 0."""
    value, square = bandit / baseline - 1, radius * radius
    if (a := baseline * baseline - square * noise.baseline) <= 0:
        return Bounds(value)
    b, c = bandit * baseline - square * noise.covariance, bandit * bandit - square * noise.bandit
    root = math.sqrt(max(b * b - a * c, 0.0))
    return Bounds(value, (b - root) / a - 1, (b + root) / a - 1)


def _spell(bounds: Bounds, scale: float = 1, unit: str = "") -> str:
    value, *ends = (
        number(each * scale, "+") + unit for each in asdict(bounds).values() if each is not None
    )
    return f"{value} ({' to '.join(ends)})" if ends else value
