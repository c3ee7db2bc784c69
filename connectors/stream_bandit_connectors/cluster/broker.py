"""The part of a `Broker` that is the same with any client library."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import NamedTuple, Self

from stream_bandit.errors import InputError
from stream_bandit.pipeline.acl import AccessError, Acl, needing
from stream_bandit.pipeline.broker import Broker
from stream_bandit.settings.topics import ConnectionSettings


class Description(NamedTuple):
    partitions: int
    allowed: Collection[str]  # operations, as in DESCRIBE_CONFIGS


class ClusterBroker(Broker, ABC):
    # In Kafka's protocol these timestamps stand for a partition's two ends.
    EARLIEST, LATEST = -2, -1

    def __init__(self, connection: ConnectionSettings) -> None:
        if not connection.brokers:
            raise InputError("the brokers are missing: give --brokers HOST:PORT")
        self._brokers = connection.brokers

    def partitions(self, topic: str) -> int:
        # Describe would do, but a reader needs Read next, and a writer has asked `denied` first.
        with needing(Acl("Read", "topic", topic)):
            return self._describe(topic).partitions

    def denied(self, topic: str, acls: Collection[Acl]) -> list[Acl]:
        try:
            allowed = {name.replace("_", "") for name in self._describe(topic).allowed}
        except AccessError:  # any other operation would have implied Describe
            return [acl for acl in acls if acl.operation not in ("DescribeConfigs", "Create")]
        if "DESCRIBE" not in allowed:  # it has just been described, so the broker does not tell
            return []
        return [acl for acl in acls if acl.operation.upper() not in allowed]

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
    def _describe(self, topic: str) -> Description:
        """With no partitions if the topic does not exist."""

    @abstractmethod
    def _offsets(self, topic: str, timestamp: int, *, stable: bool = False) -> list[int]:
        """Each partition's first offset at or after the timestamp, or a negative one."""
