"""A raw record, where it came from, and why it was refused."""

from collections.abc import Sequence
from typing import Final, Literal, NamedTuple, Protocol

EventKind = Literal["impression", "reward"]
IMPRESSION: Final = "impression"
REWARD: Final = "reward"
KINDS: Final[tuple[EventKind, ...]] = (IMPRESSION, REWARD)

Headers = Sequence[tuple[str, bytes]]
NO_TIMESTAMP = -1


class Record(Protocol):
    """A client library's own record type fits this, so that none has to be copied."""

    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int:
        """Unix milliseconds, or `NO_TIMESTAMP`."""

    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Headers: ...


class PlainRecord(NamedTuple):
    """A record in memory. For a file, the offset is the line."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers = ()


class Source(NamedTuple):
    """The events of one kind in one partition."""

    kind: EventKind
    partition: int


class Refusal(NamedTuple):
    """A record that is not learned from, and so becomes a dead letter."""

    source: Source
    offset: int
    verdict: Literal["rejected", "late", "orphan"]
    reason: str
