"""The estimates of a policy's value, from the sums. docs/estimators.md has the formulas."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from stream_bandit.evaluation.intervals import allowing_for, difference, interval
from stream_bandit.evaluation.result import Estimate
from stream_bandit.evaluation.sums import SHRINKAGES, Sums, Term

#: From this share of unsupported choices, or this excess of weight, no verdict is given.
MAX_UNSUPPORTED = MAX_EXCESS = 0.1


class Weighted(NamedTuple):
    estimates: dict[str, Estimate]
    difference: Estimate
    #: The part of the difference's interval that more rows would shrink.
    sampled_difference: Estimate
    error: float  # the difference's standard error
    shrinkage: float | None


def logged_value(sums: Sums) -> Estimate:
    return interval(sums.mean(Term.R), sums.plain_spread(Term.R), sums.span)


def weight_excess(sums: Sums) -> float:
    """The mean weight less 1, or 0 if chance explains it. It is 0 under full support."""
    excess = sums.mean(Term.W) - 1
    errors = 3 if excess <= -MAX_UNSUPPORTED else 4  # a large gap is the worse one to miss
    return excess if abs(excess) > errors * sqrt(sums.variance(Term.W)) + 1e-6 else 0.0


def unsupported_share(sums: Sums) -> float:
    """Choices that the logger never makes leave their weight missing, whether known or not."""
    return min(max(sums.unsupported / sums.count, -weight_excess(sums)), 1.0)


def weighted(sums: Sums, logged: Estimate) -> Weighted:
    span, unknown, weight = sums.span, unsupported_share(sums), float(sums.totals[Term.W])
    # With no weight at all, the ratios are 0 / 0, and the interval is the whole span.
    snips = sums.mean(Term.WR, Term.W) if weight else logged.value
    ncis = sums.capped_reward / sums.capped if weight else logged.value
    snips_variance = sums.variance(Term.WR, Term.W) if weight else 0.0
    square = sums.reward_squares / weight if weight else 0.0
    noise = sums.residual_squares / weight if weight else 0.0

    ips_spread = sums.weighted_spread(sums.variance(Term.WR), square - snips * snips)
    snips_spread = sums.weighted_spread(snips_variance, square - snips * snips)
    dr_spread = sums.weighted_spread(sums.variance(Term.DR), noise)
    sampled = interval(sums.mean(Term.DR), dr_spread, span)
    normalised = allowing_for(unknown, interval(snips, snips_spread, span), snips, span)
    ips = allowing_for(unknown, interval(sums.mean(Term.WR), ips_spread, span), 0.0, span)
    if sums.mean(Term.W) < 1:  # IPS counts missing weight as no reward, and shows no doubt of it
        ips = ips.at(normalised.low if snips < 0 else normalised.high).at(ips.value)
    dr = allowing_for(unknown, sampled, max(sampled.value, sums.mean(Term.DM)), span)
    shrinkage, shrunk = _shrunk(sums)

    own, other = max(dr_spread.variance, dr_spread.pooled), sums.variance(Term.R)
    scale, shared = sqrt(own) * sqrt(other), sums.covariance(Term.DR, Term.R)
    gain = difference(sampled, logged, min(shared / scale, 1.0) if scale else 0.0)
    error = sqrt(max(own + other - 2 * shared, 0.0))
    wide = Estimate(gain.value, gain.low + dr.low - sampled.low, gain.high + dr.high - sampled.high)
    estimates = {
        "dr": dr.at(shrunk),
        "dr_unshrunk": dr,
        "snips": normalised,
        "ips": ips,
        "ncis": normalised.at(ncis),
        "capped_ips": ips.at(sums.capped_reward / sums.count),
        "dm": dr.at(sums.mean(Term.DM)),
    }
    return Weighted(estimates, wide, gain, error, shrinkage)


def _shrunk(sums: Sums) -> tuple[float | None, float]:
    """The λ with the least estimated bias² + variance (Su et al. 2020), and its estimate."""
    totals, squares, cross = sums.shrunk
    values, unshrunk = totals / sums.count, sums.mean(Term.DR)
    variances = squares - 2 * values * cross + values**2 * sums.products[Term.ONE, Term.ONE]
    errors = (values - unshrunk) ** 2 + variances / sums.count**2
    best = int(np.argmin(errors))
    if errors[best] < sums.variance(Term.DR):
        return float(SHRINKAGES[best]), float(values[best])
    return None, unshrunk
