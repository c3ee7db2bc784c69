"""95% intervals for weighted means of rewards that may be rare, under weights that may be heavy.

Each bound is that of Clopper and Pearson, carried over to weighted sums by matching moments: add
one more row with the most extreme reward, and take the quantile of a beta distribution on the
rewards' range. With equal weights and clicks, that is the exact binomial interval.
"""

from math import sqrt
from typing import NamedTuple

from scipy.special import betaincinv, ndtri

from stream_bandit.evaluation.result import Estimate

TAIL = 0.025
Z = float(ndtri(1 - TAIL))


class Span(NamedTuple):
    """The range of the rewards, never a single point."""

    low: float
    high: float

    @classmethod
    def of(cls, lowest: float, highest: float) -> Span:
        if lowest < highest:
            return cls(lowest, highest)
        return cls(min(lowest, 0.0), max(highest, 0.0)) if lowest else cls(0.0, 1.0)


class Spread(NamedTuple):
    """What is known of an estimate's error."""

    variance: float  # as observed
    #: The variance if the heavy rows were as noisy as the rest. They are often too few to show it.
    pooled: float
    #: The mean share, and the mean squared share, of a row drawn in proportion to its weight.
    share: float
    square_share: float

    @classmethod
    def of(
        cls, variance: float, noise: float, total: float, squares: float, cubes: float
    ) -> Spread:
        """From a row's `noise` (a variance), and the sums of the weights' first three powers."""
        if squares <= 0:
            return cls(variance, 0.0, 1.0, 1.0)
        share = squares / total / total
        return cls(max(variance, 0.0), noise * share, share, cubes / total / total / total)


def interval(value: float, spread: Spread, span: Span) -> Estimate:
    """
    >>> clicks = Spread.of(0.0, 0.0, 1000, 1000, 1000)  # none in 1,000 rows
    >>> round(interval(0.0, clicks, Span(0, 1)).high, 4)
    0.0037
    """
    width = span.high - span.low
    place = (value - span.low) / width
    spread = spread._replace(
        variance=spread.variance / width / width, pooled=spread.pooled / width / width
    )
    low = span.high - width * _upper(1 - place, spread)
    return Estimate(value, min(low, value), max(span.low + width * _upper(place, spread), value))


def _upper(value: float, spread: Spread) -> float:
    """The upper bound for rewards in [0, 1]."""
    value = max(value, 0.0)
    room = 1 - value
    # Near the top, the surprises that heavy rows may hide all lie below.
    variance = max(spread.variance, spread.pooled if room > 0.25 else 0.0)
    mean = value + room * spread.share / (1 + spread.share)
    variance += spread.square_share * (room / (1 + spread.share)) ** 2
    if variance >= mean * (1 - mean):
        return 1.0
    size = mean * (1 - mean) / max(variance, 1e-300) - 1
    normal = mean + Z * sqrt(variance)
    if min(mean, 1 - mean) * size > 1e7:  # the two are one by now, and the beta's inverse is slow
        return normal
    beta = float(betaincinv(mean * size, (1 - mean) * size, 1 - TAIL))
    # A beta that is piled up at 0 has its whole variance beyond the quantile.
    return min(max(beta, normal), 1.0) if mean < 0.5 else beta


def difference(first: Estimate, second: Estimate, correlation: float) -> Estimate:
    """`first` less `second`, from the same rows, keeping each interval's skew (MOVER)."""

    def margin(one: float, other: float) -> float:
        return sqrt(max(one * one + other * other - 2 * correlation * one * other, 0.0))

    value = first.value - second.value
    return Estimate(
        value,
        value - margin(first.value - first.low, second.high - second.value),
        value + margin(first.high - first.value, second.value - second.low),
    )


def allowing_for(unknown: float, estimate: Estimate, counted_as: float, span: Span) -> Estimate:
    """Let an `unknown` share of the choices earn anything in the span, not just `counted_as`."""
    low = estimate.low - unknown * max(counted_as - span.low, 0.0)
    high = estimate.high + unknown * max(span.high - counted_as, 0.0)
    return Estimate(estimate.value, max(low, span.low), min(high, span.high)).at(estimate.value)
