"""Evaluations as one HTML page that needs nothing from outside."""

from collections.abc import Mapping
from dataclasses import astuple
from statistics import median
from typing import Any, NamedTuple

from stream_bandit.charts.marks import Pair, Point, Range, Series
from stream_bandit.charts.pages import templates
from stream_bandit.charts.scales import Scale, linear, timeline
from stream_bandit.errors import InputError
from stream_bandit.evaluation.result import NAMES, Details, Estimate, Evaluation
from stream_bandit.telemetry.lift import Lift

_TONES = {"better": "good", "worse": "bad", "cannot tell": "unsure"}
_SHOWN_ACTIONS, _SHOWN_SLOTS = 15, 20


class _Chart(NamedTuple):
    series: list[Series]
    x: Scale
    y: Scale


def render(evaluations: Mapping[str, Evaluation], title: str, lift: Lift | None = None) -> str:
    """The page for one policy, or for several by name that were scored on the same log."""
    if not evaluations:
        raise InputError("a report needs at least one evaluation")
    comparison = [_range(name, found.headline) for name, found in evaluations.items()]
    comparison.append(_logged(next(iter(evaluations.values()))))
    policies = [_policy(name, found) for name, found in evaluations.items()]
    page = templates("stream_bandit.evaluation").get_template("report.html")
    return page.render(title=title, policies=policies, comparison=comparison, lift=lift)


def _policy(name: str, found: Evaluation) -> dict[str, Any]:
    estimates = [_range(NAMES[key], value, key) for key, value in found.estimates.items()]
    return {
        "name": name,
        "evaluation": found,
        "tone": _TONES[found.verdict],
        "estimates": [*estimates, _logged(found)],
        "slots": _slots(found),
        "over_time": _over_time(found.details),
        "weights": _weights(found.details),
        "shares": _shares(found.details),
        "calibration": _calibration(found.details),
    }


def _range(label: str, estimate: Estimate, note: str = "") -> Range:
    return Range(label, estimate.value, estimate.low, estimate.high, note)


def _logged(found: Evaluation) -> Range:
    return _range("the logging policy", found.logged)._replace(tone="base")


def _slots(found: Evaluation) -> list[Range]:
    ranges: list[Range] = []
    for name, slot in list(found.slots_by_name().items())[:_SHOWN_SLOTS]:
        ranges += _range(name, slot.policy), _range("as logged", slot.logged)._replace(tone="base")
    return ranges


def _over_time(details: Details) -> _Chart:
    policy = [Point(period.start, *astuple(period.policy)) for period in details.periods]
    logged = [Point(period.start, period.logged) for period in details.periods]
    heights = [point.y for point in policy + logged]
    # The bands of periods with few effective rows would flatten the lines.
    room = (max(heights) - min(heights)) / 2
    lows, highs = zip(*(astuple(period.policy)[1:] for period in details.periods), strict=True)
    heights += max(median(lows), min(heights) - room), min(median(highs), max(heights) + room)
    x = (timeline if details.timed else linear)(point.x for point in policy)
    series = [Series("logged", logged, "base"), Series("policy", policy)]
    return _Chart(series, x, linear(heights))


def _weights(details: Details) -> list[Pair]:
    pairs, above = [], None
    for band in details.weights:
        if band.up_to is None:
            label = f"over {above:g}"
        else:
            label = f"{band.up_to:g}" if above is None else f"{above:g} to {band.up_to:g}"
        pairs.append(Pair(label, band.rows, band.weight))
        above = band.up_to
    return pairs


def _shares(details: Details) -> list[Pair]:
    shown = details.shares[:_SHOWN_ACTIONS]
    pairs = [Pair(str(share.action), share.logged, share.policy) for share in shown]
    if rest := details.shares[_SHOWN_ACTIONS:]:
        logged, policy = sum(share.logged for share in rest), sum(share.policy for share in rest)
        pairs.append(Pair(f"({len(rest):,} more)", logged, policy))
    return pairs


def _calibration(details: Details) -> _Chart:
    groups = details.calibration
    x = linear(group.predicted for group in groups)
    bounds = [bound for group in groups for bound in astuple(group.observed)]
    y = linear([*bounds, *(group.predicted for group in groups)])
    ends = max(x.low, y.low), min(x.high, y.high)
    observed = [Point(group.predicted, *astuple(group.observed)) for group in groups]
    ideal = Series("as predicted", [Point(end, end) for end in ends], "base")
    return _Chart([ideal, Series("observed, with 95% interval", observed)], x, y)
