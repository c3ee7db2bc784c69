"""What the server needs: something that chooses, stores events, and knows how it is doing."""

from typing import Protocol

from stream_bandit.pipeline.chooser import Chooser
from stream_bandit.serving.messages import Health


class Source(Protocol):
    @property
    def chooser(self) -> Chooser: ...

    @property
    def stores(self) -> bool:
        """Whether events go anywhere."""

    def health(self) -> Health: ...

    def close(self) -> None:
        """Wait until every event is stored. Raises `OperationError` if one was lost."""
