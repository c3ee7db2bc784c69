"""The long-running worker: a thread for each stage, which rides out the broker's failures."""

import logging
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

from stream_bandit.errors import OperationError
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.pipeline.broker import Broker, BrokerError, Clock
from stream_bandit.pipeline.decoding.decoder import DecoderSession
from stream_bandit.pipeline.decoding.translation import Translator
from stream_bandit.pipeline.topics.layout import Layout
from stream_bandit.pipeline.topics.reading import POLL_SECONDS
from stream_bandit.pipeline.topics.snapshots import newest_snapshot
from stream_bandit.pipeline.training.checkpoint import resumable
from stream_bandit.pipeline.training.warm_start import WarmStart, topics_at
from stream_bandit.pipeline.workers.learner import LearnerSession
from stream_bandit.pipeline.workers.stage import Stage, decoder_stage, learner_stage
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.snapshot.records import Manifest

# All in seconds.
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 8.0
_STANDBY_AFTER = 15.0
_TIME_FOR_PRODUCERS = 10.0
_TIME_TO_STOP = 25.0  # within the 30 that a container usually gets
_LONGEST_STEP = 900.0
log = logging.getLogger(__name__)


class StageView(NamedTuple):
    name: str
    active: bool  # or else it stands by
    in_step: float  # seconds
    error: str | None  # of the broker or the registry, until a step succeeds


class WorkerView:
    """Lets another thread see how a worker is."""

    def __init__(self) -> None:
        self.drivers: list[_Driver] = []

    def stages(self) -> list[StageView]:
        return [
            StageView(each.name, each.session is not None, each.in_step, each.broker_error)
            for each in self.drivers
        ]

    def manifest(self) -> Manifest | None:
        """The newest snapshot's, while this worker is the learner."""
        sessions = [each.session for each in self.drivers]
        return next((each.manifest for each in sessions if isinstance(each, LearnerSession)), None)


def run_worker(
    broker: Broker,
    settings: PipelineSettings,
    clock: Clock,
    stop: threading.Event,
    catalogue: Catalogue | None = None,
    view: WorkerView | None = None,
) -> None:
    """Work until `stop` is set or, with an infinite delay, until the history is learned."""
    layout, warm_start = Layout(settings), WarmStart.of(settings)
    Translator(settings.schemas)  # a wrong decoder is found before anything is created
    layout.prepare(broker)
    snapshot = newest_snapshot(broker, layout.snapshots.topic)
    checkpoint = resumable(snapshot, settings, warm_start.seed if warm_start else None)
    if warm_start and not checkpoint and settings.run.stage != "decoder":
        # Before it joins the group, which would not wait for a long history to be read.
        warm_start.compare(topics_at(broker, settings, clock()))
    stages: dict[str, Callable[[], Stage[Any]]] = {
        "decoder": lambda: decoder_stage(broker, settings, clock),
        "learner": lambda: learner_stage(
            broker, settings, clock, warm_start=warm_start, catalogue=catalogue
        ),
    }
    drivers = [
        _Driver(name, make(), broker, layout, clock, stop)
        for name, make in stages.items()
        if settings.run.stage in (name, "both")
    ]
    if view:
        view.drivers = drivers
    log.info("joined %s as %s", settings.topics.name, " and ".join(each.name for each in drivers))
    try:
        for driver in drivers:
            driver.start()
        _watch(drivers, stop)
    finally:
        stop.set()
    deadline = clock() + _TIME_TO_STOP
    for driver in drivers:
        driver.join(max(deadline - clock(), 0))
        if driver.failure:
            raise driver.failure
        if driver.is_alive():
            log.warning("%s; the next will redo its uncommitted work", driver.describe_hang())


def _watch(drivers: list[_Driver], stop: threading.Event) -> None:
    # The wait is short, since a signal that reaches another thread does not interrupt it.
    while not stop.wait(2 * POLL_SECONDS) and all(driver.is_alive() for driver in drivers):
        for driver in drivers:
            driver.idle_checks += 1
            if driver.in_step > _LONGEST_STEP:
                raise OperationError(driver.describe_hang())


class _Driver(threading.Thread):
    """A daemon, so that a call that hangs in the client library cannot keep the process alive."""

    def __init__(
        self,
        name: str,
        stage: Stage[Any],
        broker: Broker,
        layout: Layout,
        clock: Clock,
        stop: threading.Event,
    ) -> None:
        super().__init__(name=name, daemon=True)
        self.failure: Exception | None = None
        self.broker_error: str | None = None
        # Counted and not timed, since the clock also runs while the whole process is paused.
        self.idle_checks = 0
        self._stage, self._broker, self._layout = stage, broker, layout
        self._clock, self._stopping = clock, stop

    @property
    def session(self) -> object | None:
        return self._stage.session

    @property
    def in_step(self) -> float:
        return self.idle_checks * 2 * POLL_SECONDS

    def run(self) -> None:
        try:
            with closing(self._stage):
                self._work()
        except Exception as error:
            self.failure = error

    def describe_hang(self) -> str:
        frames = traceback.extract_stack(sys._current_frames().get(self.ident or 0))
        return f"the {self.name} is stuck in {' > '.join(frame.name for frame in frames[3:])}"

    def _work(self) -> None:
        stage, stop, backoff, stood_by = self._stage, self._stopping, _FIRST_BACKOFF, 0
        while not stop.is_set():
            self.idle_checks = 0
            try:
                backoff = _FIRST_BACKOFF if stage.step(POLL_SECONDS) else backoff
                session = stage.session
                self.broker_error = session.paused if isinstance(session, DecoderSession) else None
                if self.broker_error:
                    log.warning("the decoder is paused: %s", self.broker_error)
                    stop.wait(backoff)
                    backoff = min(2 * backoff, _LONGEST_BACKOFF)
            except BrokerError as error:
                self.broker_error = str(error)
                log.warning("the %s starts again from its last commit: %s", self.name, error)
                stop.wait(backoff)
                backoff = min(2 * backoff, _LONGEST_BACKOFF)
                self._await_broker()
            stood_by = 0 if stage.session else stood_by + 1
            if stood_by == round(_STANDBY_AFTER / POLL_SECONDS):
                log.info("the %s stands by: its group has given it no partition", self.name)
            if stage.session is None:
                stop.wait(POLL_SECONDS)
            elif isinstance(stage.session, LearnerSession) and stage.session.done:
                stage.session.finish()
                return
        try:
            if stage.session:
                stage.session.finish()
        except BrokerError as error:
            log.warning("the next %s will redo the uncommitted work: %s", self.name, error)

    def _await_broker(self) -> None:
        """After an outage, let producers deliver their queued rewards before a window closes."""
        started = self._clock()
        while not self._stopping.is_set():
            self.idle_checks = 0
            try:
                self._broker.ends(self._layout.journal.topic)
                break
            except BrokerError as error:
                log.warning("waiting for Kafka: %s", error)
                self._stopping.wait(_FIRST_BACKOFF)
        self._stopping.wait(min(self._clock() - started, _TIME_FOR_PRODUCERS))
