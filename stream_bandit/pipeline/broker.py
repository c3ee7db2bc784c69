"""What the pipeline needs of a broker. tests/connectors/test_broker.py holds each one to it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from stream_bandit.errors import OperationError
from stream_bandit.events.records import Headers, Record
from stream_bandit.pipeline.acl import Acl

# Unix seconds.
Clock = Callable[[], float]
# With its key and framing, a value of this size fits a broker with default limits.
MAX_VALUE_BYTES = 900_000


class BrokerError(OperationError):
    """A failure that may pass. A stage drops what it holds and restores from the topics."""


# Takes None once a record is written, or else why it was not.
OnDone = Callable[[OperationError | None], None]


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


class Outgoing(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None = None
    partition: int | None = None  # chosen by key unless given
    timestamp: int | None = None  # Unix milliseconds; now unless given
    headers: Headers = ()


class Assignment(NamedTuple):
    """A member's share of a group's partitions, for one generation of the group."""

    group: str
    partitions: frozenset[Partition]
    generation: object  # the broker refuses offsets that are committed under an old one


class Consumer(Protocol):
    """Reads committed records only."""

    def poll(
        self, partitions: Collection[Partition], timeout: float
    ) -> Mapping[Partition, Sequence[Record]]:
        """Some records of these partitions. Raises `BrokerError` if the next ones were deleted."""

    def position(self, partition: Partition) -> int:
        """The next offset. It also passes transaction markers and aborted records."""

    def seek(self, partition: Partition, offset: int) -> None: ...
    def close(self) -> None: ...


class Membership(Protocol):
    def assignment(self) -> Assignment | None:
        """None while the group rebalances. A member that stops asking is put out of the group."""

    def close(self) -> None: ...


class Producer(Protocol):
    def send(self, record: Outgoing, on_done: OnDone | None = None) -> None:
        """Queue a record. Raises `BrokerError` if too many are waiting.

        Unless it raises, `on_done` is called once the broker has answered, on any thread, and
        must neither wait nor raise. A failure is also raised by the next `flush`.
        """

    def flush(self) -> None:
        """Wait for every acknowledgement. Raises if a record failed since the last flush."""

    def close(self) -> None: ...


class Transactor(Protocol):
    def commit(
        self,
        records: Iterable[Outgoing],
        offsets: Mapping[Partition, int] | None = None,
        assignment: Assignment | None = None,
    ) -> None:
        """Write all or nothing. After an error it is not known which, and this one is spent.

        `offsets` are read once `records` are exhausted, since making those may move them on.
        """

    def close(self) -> None: ...


class Broker(Protocol):
    def partitions(self, topic: str) -> int:
        """How many the topic has: 0 if it does not exist."""

    def denied(self, topic: str, acls: Collection[Acl]) -> list[Acl]:
        """Those of these ACLs on the topic that this login is known to lack."""

    def config(self, topic: str) -> Mapping[str, str]: ...
    def create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        """Create the topic, unless somebody just did."""

    def grow(self, topic: str, partitions: int) -> None: ...
    def starts(self, topic: str) -> list[int]:
        """The first offset that each partition still holds."""

    def ends(self, topic: str, *, stable: bool = False) -> list[int]:
        """Each partition's next offset or, if `stable`, that of its first open transaction."""

    def offsets_at(self, topic: str, timestamp: int) -> list[int]:
        """Each partition's first offset with this timestamp or a later one, or else its end."""

    def trim(self, offsets: Mapping[Partition, int]) -> None:
        """Delete the records before these offsets."""

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        """The group's offsets, once no open transaction can change them."""

    def consumer(self, offsets: Mapping[Partition, int]) -> Consumer: ...
    def join(self, group: str, topics: Collection[str]) -> Membership: ...
    def producer(self, topics: Collection[str]) -> Producer:
        """A producer that can queue records for these topics without waiting."""

    def transactor(self, transactional_id: str, timeout: float) -> Transactor:
        """Fence every earlier transactor with this id, and end its open transaction."""
