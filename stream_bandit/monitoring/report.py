"""A bandit's figures with the verdict on them."""

from dataclasses import dataclass, field
from typing import Any

from stream_bandit.errors import InputError
from stream_bandit.monitoring.figures import Figures
from stream_bandit.monitoring.findings import (
    NEVER_STARTED,
    Finding,
    findings_of,
    findings_of_orders,
    findings_of_split,
)
from stream_bandit.pipeline.operators.control import Orders
from stream_bandit.settings.topics import TopicSettings
from stream_bandit.snapshot.reader import Snapshot
from stream_bandit.snapshot.records import Manifest
from stream_bandit.times import format_time

_LEVELS = ("problem", "warning", "note")


@dataclass(frozen=True)
class Report:
    name: str
    figures: Figures | None  # None without a snapshot
    findings: list[Finding] = field(default_factory=list)

    @property
    def status(self) -> str:
        """The worst level among the findings: "problem", "warning" or else "ok"."""
        levels = {finding.level for finding in self.findings}
        return "problem" if "problem" in levels else "warning" if "warning" in levels else "ok"

    def as_dict(self) -> dict[str, Any]:
        verdict = {
            "name": self.name,
            "status": self.status,
            "healthy": self.status != "problem",
            "findings": [finding._asdict() for finding in self.findings],
        }
        return verdict | (_plain(self.figures) if self.figures else {})


def report_of(
    name: str, snapshot: Snapshot | Manifest | None, now: float, orders: Orders | None = None
) -> Report:
    """Only the manifest is read, so this is quick whatever the size of the model."""
    if snapshot is None:
        return Report(name, None, [NEVER_STARTED])
    try:
        figures = Figures.of(snapshot.manifest if isinstance(snapshot, Snapshot) else snapshot, now)
    except InputError as error:
        advice = "Use the release that the learner runs."
        return Report(
            name, None, [Finding("warning", "unreadable", f"No figures: {error}.", advice)]
        )
    findings = [*findings_of(figures), *findings_of_orders(orders or Orders(), now)]
    findings += findings_of_split(figures.lift, orders.split if orders else None)
    findings.sort(key=lambda each: _LEVELS.index(each.level))
    return Report(name, figures, findings)


def label_of(topics: TopicSettings) -> str:
    """The bandit's name in reports and metrics. A shadow has one of its own."""
    return f"{topics.name}.shadow-{topics.shadow}" if topics.shadow else str(topics.name)


def _plain(figures: Figures) -> dict[str, Any]:
    telemetry = figures.telemetry
    pulse, drift = telemetry.pulse, telemetry.drift
    reward, forecast = figures.reward_and_forecast() or (None, None)
    return {
        "version": figures.version,
        "published_at": format_time(figures.published_at),
        "snapshot_age_seconds": figures.snapshot_age,
        "optimism": pulse.optimism,
        "lag": {"events": pulse.lag.events, "seconds": pulse.lag.seconds},
        **figures.counts,
        "per_second": figures.rates(),
        "reward": reward,
        "forecast": forecast,
        "lift": figures.lift and figures.lift.as_dict(),
        "window_seconds": pulse.window,
        "delay_seconds": pulse.delay,
        "reward_delay_seconds": {f"p{n}": figures.delay_within(n / 100) for n in (50, 90, 99)},
        "drift": {
            "detections": drift.detections,
            "at": None if drift.at is None else format_time(drift.at),
        },
        "by_action": [
            {"action": each.action, "share": each.share}
            | dict(zip(("low", "mean", "high"), each.bounds or (None,) * 3, strict=True))
            for each in telemetry.shares
        ],
    }
