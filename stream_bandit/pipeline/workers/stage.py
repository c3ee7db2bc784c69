"""A worker's part in one stage: it joins the group, and works while it is given partitions."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Protocol

from stream_bandit.features.catalogue import Catalogue
from stream_bandit.join.joiner import Capacity
from stream_bandit.pipeline.broker import Assignment, Broker, BrokerError, Clock
from stream_bandit.pipeline.decoding.decoder import DecoderSession
from stream_bandit.pipeline.topics.layout import Layout
from stream_bandit.pipeline.training.warm_start import WarmStart
from stream_bandit.pipeline.workers.learner import LearnerSession
from stream_bandit.settings.pipeline import PipelineSettings


class Session(Protocol):
    def outlives(self, assignment: Assignment | None) -> bool: ...
    def step(self, timeout: float) -> bool:
        """Do a little work, waiting at most `timeout` for some. Return whether there was any."""

    def finish(self) -> None:
        """Commit what is done, before a clean stop."""


class Stage[S: Session]:
    def __init__(
        self,
        broker: Broker,
        group: str,
        topics: Collection[str],
        open_session: Callable[[Assignment, ExitStack], S],
    ) -> None:
        self.session: S | None = None
        self._open_session = open_session
        self._resources = ExitStack()
        self._membership = broker.join(group, topics)

    def current(self) -> S | None:
        """The session for the present assignment, which is restored if need be."""
        assignment = self._membership.assignment()
        if self.session and not self.session.outlives(assignment):
            self._drop()
        if not self.session and assignment and assignment.partitions:
            self.session = self._open_session(assignment, self._resources)
        return self.session

    def step(self, timeout: float) -> bool:
        try:
            session = self.current()
            return bool(session and session.step(timeout))
        except BrokerError:
            # What the failed step wrote is unknown, so memory cannot be trusted.
            self._drop()
            raise

    def close(self) -> None:
        self._drop()
        self._membership.close()

    def _drop(self) -> None:
        self.session = None
        self._resources.close()


def decoder_stage(
    broker: Broker, settings: PipelineSettings, clock: Clock
) -> Stage[DecoderSession]:
    def open_session(assignment: Assignment, resources: ExitStack) -> DecoderSession:
        return DecoderSession(broker, settings, clock, assignment, resources)

    layout = Layout(settings)
    return Stage(broker, layout.decoders, layout.inputs, open_session)


def learner_stage(
    broker: Broker,
    settings: PipelineSettings,
    clock: Clock,
    capacity: Capacity | None = None,
    warm_start: WarmStart | None = None,
    catalogue: Catalogue | None = None,
) -> Stage[LearnerSession]:
    def open_session(_: Assignment, resources: ExitStack) -> LearnerSession:
        return LearnerSession(
            broker, settings, clock, resources, capacity or Capacity(), warm_start, catalogue
        )

    # The journal has one partition, so the member that gets it is the learner.
    layout = Layout(settings)
    return Stage(broker, layout.learner, [layout.journal.topic], open_session)
