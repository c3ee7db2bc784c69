"""A bandit's figures with the verdict on them."""

from dataclasses import dataclass, field
from typing import Any

from stream_bandit.monitoring.figures import Figures
from stream_bandit.monitoring.findings import NEVER_STARTED, Finding, findings_of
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


def report_of(name: str, snapshot: Snapshot | Manifest | None, now: float) -> Report:
    """Only the manifest is read, so this is quick whatever the size of the model."""
    if snapshot is None:
        return Report(name, None, [NEVER_STARTED])
    figures = Figures.of(snapshot.manifest if isinstance(snapshot, Snapshot) else snapshot, now)
    findings = sorted(findings_of(figures), key=lambda each: _LEVELS.index(each.level))
    return Report(name, figures, findings)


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
