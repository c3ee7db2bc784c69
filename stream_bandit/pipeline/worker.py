"""The long-running worker: a thread for each stage, which rides out the broker's failures."""

import logging
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing
from threading import Event
from typing import Any

from stream_bandit.pipeline.broker import Broker, BrokerError, Clock
from stream_bandit.pipeline.checkpoint import resumable
from stream_bandit.pipeline.layout import Layout
from stream_bandit.pipeline.learner import LearnerSession
from stream_bandit.pipeline.reading import POLL_SECONDS
from stream_bandit.pipeline.snapshots import newest_snapshot
from stream_bandit.pipeline.stage import Stage, decoder_stage, learner_stage
from stream_bandit.settings.pipeline import PipelineSettings

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 8.0
log = logging.getLogger(__name__)


def run_worker(broker: Broker, settings: PipelineSettings, clock: Clock, stop: Event) -> None:
    """Work until `stop` is set or, with an infinite delay, until the history is learned."""
    layout = Layout(settings)
    layout.prepare(broker)
    resumable(newest_snapshot(broker, layout.snapshots.topic), settings)
    stages: dict[str, Stage[Any]] = {}
    if settings.run.stage != "learner":
        stages["decoder"] = decoder_stage(broker, settings, clock)
    if settings.run.stage != "decoder":
        stages["learner"] = learner_stage(broker, settings, clock)
    log.info("joined %s as %s", settings.topics.name, " and ".join(stages))
    with ThreadPoolExecutor(len(stages), "stage") as threads:
        futures = [threads.submit(_drive, name, stage, stop) for name, stage in stages.items()]
        try:
            wait(futures, return_when=FIRST_COMPLETED)
        finally:
            stop.set()
    for future in futures:
        future.result()


def _drive(name: str, stage: Stage[Any], stop: Event) -> None:
    backoff = _FIRST_BACKOFF
    with closing(stage):
        while not stop.is_set():
            try:
                busy = stage.step(POLL_SECONDS)
            except BrokerError as error:
                log.warning("the %s starts again from its last commit: %s", name, error)
                stop.wait(backoff)
                backoff = min(2 * backoff, _LONGEST_BACKOFF)
                continue
            backoff = _FIRST_BACKOFF if busy else backoff
            if stage.session is None:
                stop.wait(POLL_SECONDS)
            elif isinstance(stage.session, LearnerSession) and stage.session.done:
                stage.session.finish()
                return
        try:
            if stage.session:
                stage.session.finish()
        except BrokerError as error:
            log.warning("the next %s will redo the work since the last commit: %s", name, error)
