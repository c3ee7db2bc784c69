"""The numbers in a snapshot's checkpoint, as of now."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from stream_bandit.pipeline.training.checkpoint import checkpoint_of, counts_of
from stream_bandit.snapshot.records import GateNote, Manifest
from stream_bandit.telemetry.lift import Lift, lift_of
from stream_bandit.telemetry.record import Sampled, Telemetry
from stream_bandit.telemetry.timeline import plus

_STALLED_AFTER, _MISSED_PULSES = 30.0, 3
_RECENT_FORECASTS = 2_000


@dataclass(frozen=True)
class Figures:
    now: float
    version: int
    published_at: float
    counts: dict[str, float]
    telemetry: Telemetry
    gate: GateNote | None

    @classmethod
    def of(cls, manifest: Manifest, now: float) -> Self:
        telemetry = checkpoint_of(manifest).telemetry
        counts = counts_of(manifest)
        return cls(now, manifest.version, manifest.published_at, counts, telemetry, manifest.gate)

    @property
    def held(self) -> int | None:
        """The version that the gate is holding back."""
        return self.gate.held if self.gate else None

    @cached_property
    def lift(self) -> Lift | None:
        return lift_of(self.telemetry.tests)

    @property
    def snapshot_age(self) -> float:
        return max(self.now - self.published_at, 0.0)

    @property
    def silence(self) -> float:
        """Seconds since the learner spoke, which it also does while it holds back."""
        return max(self.now - self.telemetry.pulse.at, 0.0)

    @property
    def stalled(self) -> bool:
        pulse = self.telemetry.pulse
        patience = max(_STALLED_AFTER, _MISSED_PULSES * pulse.interval)
        return not pulse.frozen and self.silence > patience

    @property
    def examples(self) -> float:
        """Those of the stream, without a warm start's."""
        return self.counts["examples"] - self.counts["warm_start_examples"]

    def recent(self) -> dict[str, float]:
        """What the totals gained in about the last ten minutes."""
        marks, totals = self.telemetry.marks, self.counts | {"examples": self.examples}
        return (
            {name: totals[name] - then for name, then in marks[0].counts.items()} if marks else {}
        )

    def rates(self) -> dict[str, float]:
        """The same, for each second."""
        marks = self.telemetry.marks
        seconds = max(self.now - marks[0].at, 1.0) if marks else 1.0
        return {name: gained / seconds for name, gained in self.recent().items()}

    def reward_and_forecast(self) -> tuple[float, float] | None:
        """The means of both over the latest examples that have a forecast."""
        sums = Sampled()
        for _, bucket in sorted(self.telemetry.timeline.forecasts.items(), reverse=True):
            if sums.examples < _RECENT_FORECASTS:
                sums = plus(sums, bucket)
        if not sums.examples:
            return None
        return sums.reward_sum / sums.examples, sums.forecast_sum / sums.examples

    def delay_curve(self) -> list[tuple[float, float]]:
        """Seconds, and the share of the measured rewards that took no longer."""
        delays, arrived, curve = self.telemetry.delays, 0, []
        if total := sum(delays.counts):
            for edge, count in zip(delays.edges, delays.counts, strict=False):
                arrived += count
                curve.append((edge, arrived / total))
        return curve

    def delay_within(self, share: float) -> float | None:
        """The first of the histogram's edges by which this share of the rewards had come."""
        return next((edge for edge, arrived in self.delay_curve() if arrived >= share), None)
