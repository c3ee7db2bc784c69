"""The learner's newest policy, with events logged to the topics."""

import logging
import threading
import time
from contextlib import suppress

from stream_bandit.errors import OperationError
from stream_bandit.monitoring import Report, report_of
from stream_bandit.pipeline.broker import Broker, Clock
from stream_bandit.pipeline.clients.client import BrokerClient
from stream_bandit.serving.messages import Health
from stream_bandit.serving.newcomers import Newcomers
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.topics import TopicSettings

PROBE_SECONDS = 1.0
SILENT_SECONDS = 5.0
_LOSS_SHOWN_SECONDS = 60.0
log = logging.getLogger(__name__)


class TopicSource:
    """A Kafka client retries in silence, so a thread asks whether the broker still answers."""

    stores = True

    def __init__(
        self, broker: Broker, topics: TopicSettings, fields: FieldSettings, clock: Clock
    ) -> None:
        self.chooser = BrokerClient(broker, topics, fields, clock)
        self.newcomers = Newcomers(self.chooser, self.chooser.live.renew)
        self._name, self._clock = str(topics.name), clock
        self._broker, self._topic, self._closing = broker, topics.snapshots, threading.Event()
        self._answered_at = self._moved_at = time.monotonic()
        self._lost_at = -_LOSS_SHOWN_SECONDS
        self._logged = self._unlogged = 0
        threading.Thread(target=self._probe, name="broker-probe", daemon=True).start()

    def health(self) -> Health:
        now, chooser, problems = self._look(), self.chooser, []
        if down := (silence := now - self._answered_at) > SILENT_SECONDS:
            problems.append(
                f"the broker has not answered for {silence:.0f}s: choosing goes on from the last "
                "policy, decisions wait in memory, and rewards are refused"
            )
        elif now - self._moved_at > SILENT_SECONDS:
            problems.append("the broker answers, but is taking no decisions")
        if now - self._lost_at < _LOSS_SHOWN_SECONDS:
            problems.append("some decisions of the last minute could not be logged")
        state = chooser.live.state
        return Health(
            status="degraded" if problems else "ok",
            problems=problems,
            broker="down" if down else "up",
            policy=state.version,
            optimism=state.optimism,
            age=state.age,
            pinned=state.pinned,
            logged=chooser.logged,
            waiting=chooser.waiting,
            unlogged=chooser.unlogged,
        )

    def report(self) -> Report:
        return report_of(self._name, self.chooser.live.newest, self._clock())

    def close(self) -> None:
        self._closing.set()
        chooser = self.chooser
        try:
            chooser.close()
        finally:
            lost = chooser.unlogged + chooser.waiting
            log.info("stopped: %d decisions logged, %d not logged", chooser.logged, lost)

    def _look(self) -> float:
        """Note whether the log has moved or lost something since the last look, which is now."""
        now, chooser = time.monotonic(), self.chooser
        if chooser.logged != self._logged or not chooser.waiting:
            self._moved_at = now
        if chooser.unlogged != self._unlogged:
            self._lost_at = now
        self._logged, self._unlogged = chooser.logged, chooser.unlogged
        return now

    def _probe(self) -> None:
        while not self._closing.wait(PROBE_SECONDS):
            self._look()
            with suppress(OperationError):
                self._broker.ends(self._topic)
                self._answered_at = time.monotonic()
