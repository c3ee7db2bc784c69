"""What the server needs: something that chooses, stores events, and knows how it is doing."""

from typing import Protocol

from stream_bandit.monitoring import Report
from stream_bandit.pipeline.clients.chooser import Chooser
from stream_bandit.serving.messages import Health
from stream_bandit.serving.newcomers import Newcomers


class Source(Protocol):
    @property
    def chooser(self) -> Chooser: ...

    @property
    def stores(self) -> bool:
        """Whether events go anywhere."""

    @property
    def newcomers(self) -> Newcomers: ...

    def health(self) -> Health: ...

    def report(self) -> Report | None:
        """How the learner is, if there is one."""

    def close(self) -> None:
        """Wait until every event is stored. Raises `OperationError` if one was lost."""
