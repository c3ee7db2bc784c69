"""The comparison with the logging policy, in plain words."""

from math import ceil, sqrt
from typing import NamedTuple

from stream_bandit.evaluation.estimators import MAX_EXCESS, MAX_UNSUPPORTED, Weighted
from stream_bandit.evaluation.intervals import Z
from stream_bandit.evaluation.result import Estimate, Verdict

_POWER = Z + 0.8416  # a difference of this many standard errors shows four times in five
_SMALLEST_GAIN = 0.01  # of the logged value: no one waits for the rows to show less
_FEW_ROWS = 100


class Doubts(NamedTuple):
    """What stands between the estimates and a verdict."""

    in_sample: bool
    flattery: float  # what having learned from these rows would add, where that is not known
    estimated_propensities: bool
    unsupported: float
    weight_excess: float
    effective_rows: float


class Finding(NamedTuple):
    verdict: Verdict
    summary: str
    more_rows: int | None = None


def judge(found: Weighted, logged: Estimate, rows: int, doubts: Doubts) -> Finding:
    if doubts.unsupported >= MAX_UNSUPPORTED:
        return _unknown(
            f"the log lacks support for {doubts.unsupported:.0%} of the policy's choices. "
            "Log with more exploration, so that those choices are tried"
        )
    if doubts.weight_excess >= MAX_EXCESS:
        return _unknown("the propensities do not fit the log")
    gain = found.difference
    figures = f"{gain.value:+.3g} an impression (95% interval {gain.low:+.3g} to {gain.high:+.3g})"
    against = f"the logging policy's {logged.value:.3g}"
    if gain.high < 0:
        return Finding("worse", f"Worse than {against}: the difference is {figures}.")
    if doubts.in_sample:
        return _unknown("the policy learned from these very rows. Evaluate it on later ones")
    if 0 < gain.low <= doubts.flattery:
        return _unknown(
            f"the difference from {against} is {figures}, but the policy may have learned from "
            f"these rows, which could add about {doubts.flattery:.2g}. "
            "If you know that it did not, give --held-out (held_out=True)"
        )
    if gain.low > 0:
        return Finding("better", f"Better than {against}: the difference is {figures}.")
    reason = f"the difference from {against} is {figures}"
    sampled = found.sampled_difference
    size = max(abs(gain.value), _SMALLEST_GAIN * abs(logged.value))
    if gain.value > 0:
        margin, unknown = sampled.value - sampled.low, sampled.low - gain.low
    else:
        margin, unknown = sampled.high - sampled.value, gain.high - sampled.high
    if not size:
        return _unknown(f"{reason}. The rewards show no difference to measure")
    if size <= unknown:
        return _unknown(
            f"{reason}. More rows will not tell unless they try the unsupported choices"
        )
    more = _roughly(rows * max(_growth(size - unknown, margin, found.error) - 1, 0.1))
    what = "a difference of that size" if size == abs(gain.value) else "a difference of 1%"
    return _unknown(f"{reason}. About {more:,} more rows would show {what}", more)


def caveats(doubts: Doubts) -> list[str]:
    found = []
    if doubts.in_sample:
        found.append("The policy learned from these very rows, so the estimates flatter it.")
    if doubts.estimated_propensities:
        found.append(
            "The propensities are estimated. The intervals hold only if the logging policy "
            "chose by the logged context alone, and the estimate of it is right."
        )
    if doubts.unsupported >= 0.001:
        found.append(
            f"The log lacks support for {doubts.unsupported:.1%} of the policy's choices. "
            "The intervals let those earn anything from the lowest reward to the highest."
        )
    if doubts.weight_excess >= MAX_EXCESS:
        found.append(
            f"The mean weight is {1 + doubts.weight_excess:.3g}, where true propensities give 1. "
            "Check that they are the chances of the logged actions."
        )
    if doubts.effective_rows < _FEW_ROWS:
        found.append(f"The effective sample size is only {doubts.effective_rows:.0f}.")
    return found


def _growth(size: float, margin: float, error: float) -> float:
    """How many times the rows would show a difference of `size`.

    The standard error falls with the root of the rows. The rest of the margin allows for one more
    reward, and falls with the rows themselves.
    """
    slow, fast = _POWER * error, max(margin - Z * error, 0.0)
    return ((slow + sqrt(slow * slow + 4 * fast * size)) / (2 * size)) ** 2


def _unknown(reason: str, more_rows: int | None = None) -> Finding:
    return Finding("cannot tell", f"Cannot tell: {reason}.", more_rows)


def _roughly(count: float) -> int:
    """
    >>> _roughly(123_456), _roughly(0.3)
    (120000, 1)
    """
    return ceil(float(f"{count:.2g}"))
