"""The part of a `Broker` that is the same with any client library."""

from abc import ABC, abstractmethod
from typing import Self

from stream_bandit.errors import InputError
from stream_bandit.pipeline.broker import Broker
from stream_bandit.settings.topics import ConnectionSettings


class ClusterBroker(Broker, ABC):
    # In Kafka's protocol these timestamps stand for a partition's two ends.
    EARLIEST, LATEST = -2, -1

    def __init__(self, connection: ConnectionSettings) -> None:
        if not connection.brokers:
            raise InputError("the brokers are missing: give --brokers HOST:PORT")
        self._brokers = connection.brokers

    def starts(self, topic: str) -> list[int]:
        return self._offsets(topic, self.EARLIEST)

    def ends(self, topic: str, *, stable: bool = False) -> list[int]:
        return self._offsets(topic, self.LATEST, stable=stable)

    def offsets_at(self, topic: str, timestamp: int) -> list[int]:
        ends = self.ends(topic)  # first, so that no record written meanwhile is passed over
        found = self._offsets(topic, max(timestamp, 0))
        return [end if offset < 0 else offset for offset, end in zip(found, ends, strict=False)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _offsets(self, topic: str, timestamp: int, *, stable: bool = False) -> list[int]:
        """Each partition's first offset at or after the timestamp, or a negative one."""
