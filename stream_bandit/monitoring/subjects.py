"""What the port of `run` tells about, and that of `status`."""

import threading
from typing import Any

from prometheus_client import PROCESS_COLLECTOR
from prometheus_client.core import GaugeMetricFamily

from stream_bandit.monitoring.findings import Finding, about
from stream_bandit.monitoring.metrics import PREFIX, gauge, metrics_text
from stream_bandit.monitoring.report import Report, label_of, report_of
from stream_bandit.pipeline.broker import Broker, Clock
from stream_bandit.pipeline.operators.control import Orders
from stream_bandit.pipeline.operators.following import Following
from stream_bandit.pipeline.topics.snapshots import SnapshotFollower
from stream_bandit.pipeline.workers.worker import WorkerView
from stream_bandit.settings.topics import TopicSettings
from stream_bandit.snapshot.reader import Snapshot

_STUCK_SECONDS = 120  # in one step, which may be a restore or a first compilation
# The other findings are about the events, and say nothing against the process.
_UNHEALTHY = ("stuck", "no_broker", "stalled", "holding_back")
_NOT_THE_LEARNER = Finding(
    "note",
    "not_the_learner",
    "This worker is not the learner at present: it starts, decodes or stands by.",
    "`stream-bandit status` shows how the bandit is.",
)


class WorkerMonitor:
    """One `run` process. Only the worker that is the learner has the learner's figures."""

    def __init__(self, name: str, view: WorkerView, clock: Clock) -> None:
        self._name, self._view, self._clock = name, view, clock

    def report(self) -> Report:
        faults = []
        for stage in self._view.stages():
            if stage.error:
                what = f"The {stage.name} waits: {stage.error}."
                advice = "Check what it names. It goes on by itself once that answers."
                faults.append(Finding("problem", "no_broker", what, advice))
            elif stage.in_step > _STUCK_SECONDS:
                what = f"The {stage.name} has been in one step for {about(stage.in_step)}."
                faults.append(Finding("problem", "stuck", what, "Restart this worker."))
        if (manifest := self._view.manifest()) is None:
            return Report(self._name, None, [*faults, _NOT_THE_LEARNER])
        learner = report_of(self._name, manifest, self._clock())
        return Report(self._name, learner.figures, faults + learner.findings)

    def health(self) -> dict[str, Any]:
        faults = _faults(self.report())
        stages = {each.name: "active" if each.active else "standby" for each in self._view.stages()}
        return {"healthy": not faults, "stages": stages, "problems": [each.what for each in faults]}

    def metrics(self) -> bytes:
        report, text = self.report(), "1 if this worker holds the stage, 0 if it stands by."
        active = GaugeMetricFamily(PREFIX + "stage_active", text, labels=["bandit", "stage"])
        for stage in self._view.stages():
            active.add_metric([self._name, stage.name], stage.active)
        healthy = gauge(self._name, "worker_healthy", "As in /healthz.", not _faults(report))
        return metrics_text(report, [*PROCESS_COLLECTOR.collect(), active, healthy])


def _faults(report: Report) -> list[Finding]:
    return [finding for finding in report.findings if finding.code in _UNHEALTHY]


class TopicMonitor:
    """A bandit as its topics show it. It writes nothing, and creates no topic."""

    def __init__(self, broker: Broker, topics: TopicSettings, clock: Clock) -> None:
        self._broker, self._topics, self._clock = broker, topics, clock
        self._follower: Following | SnapshotFollower | None = None
        self._lock = threading.Lock()

    def report(self) -> Report:
        with self._lock:
            try:
                snapshot, orders = self._newest()
            except BaseException:
                self._disconnect()
                raise
        return report_of(label_of(self._topics), snapshot, self._clock(), orders)

    def health(self) -> dict[str, Any]:
        problems = [each.what for each in self.report().findings if each.level == "problem"]
        return {"healthy": not problems, "problems": problems}

    def metrics(self) -> bytes:
        return metrics_text(self.report())

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _newest(self) -> tuple[Snapshot | None, Orders]:
        broker, topics = self._broker, self._topics
        if self._follower is None and broker.partitions(topics.snapshots):
            ordered = not topics.shadow and broker.partitions(topics.control)
            self._follower = (
                Following(broker, topics) if ordered else SnapshotFollower(broker, topics.snapshots)
            )
        if isinstance(self._follower, Following):
            view = self._follower.catch_up()
            return view.newest, view.orders
        return self._follower.catch_up() if self._follower else None, Orders()

    def _disconnect(self) -> None:
        follower, self._follower = self._follower, None
        if follower:
            follower.close()
