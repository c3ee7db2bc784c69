"""The live page: one document that asks its own address for a newer self."""

import base64
import hashlib
import math
from collections.abc import Iterator
from typing import Any

from markupsafe import Markup

from stream_bandit.charts.marks import Point, Range, Series
from stream_bandit.charts.pages import templates
from stream_bandit.charts.scales import Scale, percent
from stream_bandit.model.report import STANDARD_ERRORS
from stream_bandit.monitoring.figures import Figures
from stream_bandit.monitoring.report import Report
from stream_bandit.monitoring.summary import HEADLINES, summary_of
from stream_bandit.telemetry.record import Telemetry
from stream_bandit.times import format_duration, format_time

_DELAY_TICKS = 5


def live_page(report: Report) -> str:
    environment = templates("stream_bandit.monitoring")
    script = environment.get_template("refresh.js").render()
    figures = report.figures
    return environment.get_template("live.html").render(
        title=f"{report.name} · stream-bandit",
        report=report,
        headline=HEADLINES[report.status],
        script=Markup(script),
        script_digest=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        **(_charts(figures) if figures else {}),
    )


def _charts(figures: Figures) -> dict[str, Any]:
    telemetry = figures.telemetry
    return {
        "as_of": format_time(math.floor(figures.now)),
        "summary": summary_of(figures),
        "lift": figures.lift,
        "rewards": [series for series in _rewards(telemetry) if series.points],
        "actions": [
            Range(each.action, each.bounds[1], each.bounds[0], each.bounds[2], share=each.share)
            if each.bounds
            else Range(each.action, None, None, None, share=each.share)
            for each in telemetry.shares
        ],
        "delays": _delays(figures),
    }


def _rewards(telemetry: Telemetry) -> Iterator[Series]:
    timeline, points = telemetry.timeline, []
    for key, bucket in sorted(timeline.rewards.items()):
        mean, time = bucket.reward_sum / bucket.examples, (key + 0.5) * timeline.width
        variance = max(bucket.reward_squares / bucket.examples - mean * mean, 0)
        margin = STANDARD_ERRORS * math.sqrt(variance / bucket.examples)
        points.append(Point(time, mean, mean - margin, mean + margin))
    yield Series("reward", points)
    sampled = [((k + 0.5) * timeline.width, s) for k, s in sorted(timeline.forecasts.items())]
    slot = " in the top slot" if telemetry.paged else ""
    if slot:
        yield Series(
            "reward" + slot, [Point(t, s.reward_sum / s.examples) for t, s in sampled], "good"
        )
    yield Series(
        "forecast" + slot, [Point(t, s.forecast_sum / s.examples) for t, s in sampled], "unsure"
    )


def _delays(figures: Figures) -> dict[str, Any] | None:
    """On a logarithmic axis, from before the first rewards to past the window and the last."""
    window = figures.telemetry.pulse.window
    if not (curve := [each for each in figures.delay_curve() if each[0] > 0]):
        return None
    first = max((edge for edge, share in curve if not share and edge < window), default=0)
    last = max(figures.delay_within(1) or math.inf, 2 * window, curve[1][0])
    shown = [(edge, share) for edge, share in curve if first <= edge <= last]
    points = [Point(math.log(edge), share) for edge, share in shown]
    ticks: list[tuple[float, str]] = []
    for point, (edge, _) in zip(points, shown, strict=True):
        if not ticks or point.x - ticks[-1][0] >= (points[-1].x - points[0].x) / (2 * _DELAY_TICKS):
            ticks.append((point.x, format_duration(edge)))
    return {
        "series": [Series("rewards that have come", points)],
        "x": Scale(points[0].x, max(points[-1].x, points[0].x + 1e-9), ticks),
        "y": Scale(0, 1, [(step / 4, percent(step / 4)) for step in range(5)]),
        "guide": (math.log(max(window, shown[0][0])), f"window {format_duration(window)}"),
    }
