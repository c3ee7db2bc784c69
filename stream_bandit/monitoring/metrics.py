"""A report in Prometheus's text format."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.utils import floatToGoString

from stream_bandit.monitoring.figures import Figures
from stream_bandit.monitoring.findings import rewards_are_missing
from stream_bandit.monitoring.report import Report

METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
PREFIX = "stream_bandit_"
_COUNTERS = {
    "examples": "Impressions that were learned, without a warm start's.",
    "duplicates": "Impressions that repeated an id.",
    "rewards": "Valid rewards that were read.",
    "matched_rewards": "Rewards that were credited to an impression.",
    "late_rewards": "Rewards that missed the window by up to another window.",
    "orphan_rewards": "Other rewards that matched no impression.",
    "organic_rewards": "Rewards that no impression led to, under join_on.",
    "skipped": "Events of a type that event_types does not map.",
    "rejected": "Invalid records.",
}


def metrics_text(report: Report, own: Iterable[Metric] = ()) -> bytes:
    """The learner's figures, after the process's `own`, such as a registry's `collect()`."""
    learner = _families(report.name, report.figures) if report.figures else ()
    return generate_latest(_Collected([*own, *learner]))


def gauge(bandit: str, name: str, text: str, value: float) -> Metric:
    family = GaugeMetricFamily(PREFIX + name, text, labels=["bandit"])
    family.add_metric([bandit], float(value))
    return family


def counter(bandit: str, name: str, text: str, value: float) -> Metric:
    family = CounterMetricFamily(PREFIX + name, text, labels=["bandit"])
    family.add_metric([bandit], float(value))
    return family


class _Collected:
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def _families(bandit: str, figures: Figures) -> Iterator[Metric]:
    telemetry = figures.telemetry
    for name, text in _COUNTERS.items():
        yield counter(bandit, name, text, telemetry.highest[name])
    yield counter(bandit, "drifts", "Changes that ADWIN found.", telemetry.drift.detections)
    for name, text, value in _gauges(figures):
        yield gauge(bandit, name, text, value)
    delays = telemetry.delays
    text = "From an impression to its reward, those that missed the window included."
    histogram = HistogramMetricFamily(PREFIX + "reward_delay_seconds", text, labels=["bandit"])
    edges = [*(floatToGoString(edge) for edge in delays.edges), "+Inf"]  # type: ignore[no-untyped-call]
    buckets = list(zip(edges, accumulate(delays.counts), strict=True))
    histogram.add_metric([bandit], buckets, delays.seconds)
    yield histogram
    text = "Share of the recent examples, for the most shown actions."
    shares = GaugeMetricFamily(PREFIX + "action_share", text, labels=["bandit", "action"])
    for each in telemetry.shares:
        shares.add_metric([bandit, each.action], each.share)
    yield shares


def _gauges(figures: Figures) -> Iterator[tuple[str, str, float]]:
    telemetry, counts = figures.telemetry, figures.counts
    pulse = telemetry.pulse
    yield "snapshot_version", "The learner's newest version.", figures.version
    yield "snapshot_age_seconds", "Since the learner last committed.", figures.snapshot_age
    yield "learner_stalled", "1 if the learner has fallen silent.", figures.stalled
    yield "holding_back", "1 while rewards match no impression.", pulse.holding_back
    yield (
        "rewards_missing",
        "1 if rewards are overdue at their usual rate.",
        rewards_are_missing(figures),
    )
    yield "gate_holding", "1 while the gate holds a version back.", figures.held is not None
    yield "lag_events", "Impressions that are due and not learned.", pulse.lag.events
    yield "lag_seconds", "How long the oldest of them has been due.", pulse.lag.seconds
    yield "pending_impressions", "Impressions not yet learned, due or not.", counts["pending"]
    yield "learner_optimism", "As published, before the policy's age counts.", pulse.optimism
    yield "window_seconds", "The window, as configured.", pulse.window
    yield "delay_seconds", "The age at which an impression is learned.", pulse.delay
    yield "window_needed_seconds", "It would have caught all late rewards.", counts["window_needed"]
    yield "last_drift_timestamp_seconds", "When ADWIN last found a change.", telemetry.drift.at or 0
    # A gauge, since rewards can be negative.
    yield "reward_earned", "The sum of the examples' rewards.", telemetry.rewards.reward_sum
    if (
        (lift := figures.lift)
        and lift.difference.low is not None
        and lift.difference.high is not None
    ):
        gain = lift.difference
        yield "lift", "The bandit's mean reward less the baseline's.", gain.value
        yield (
            "lift_low",
            "Its lower bound, which holds however often it is read.",
            lift.difference.low,
        )
        yield "lift_high", "Its upper bound.", lift.difference.high
    if means := figures.reward_and_forecast():
        yield "reward_mean", "Over the latest examples with a forecast.", means[0]
        yield "forecast_mean", "What the model expected of them, before it learned them.", means[1]
