"""The one path from batches to a model, shared by live, replayed and in-memory runs."""

from collections.abc import Collection, Iterable
from typing import NamedTuple, Protocol

from stream_bandit.events.batches import Batch
from stream_bandit.events.records import Source
from stream_bandit.join.joiner import Joiner, Learn


class Delivery(NamedTuple):
    source: Source
    batch: Batch
    position: int


class Feed(Protocol):
    def poll(self, sources: Collection[Source], timeout: float) -> Iterable[Delivery]:
        """The next batches of these sources, each source's in order."""

    def poll_ahead(self, sources: Collection[Source], timeout: float) -> Iterable[Delivery]:
        """The same for a second reader, of impressions. `poll` still delivers all that it has."""


class Step(NamedTuple):
    read: bool
    earliest_closed: int | None


def learn_step(feed: Feed, joiner: Joiner, learn: Learn, now: float, timeout: float) -> Step:
    """Read what the join asks for, and learn what it closes."""
    read = False
    if ahead := joiner.wanted_ahead(now):
        for delivery in feed.poll_ahead(ahead, timeout):
            joiner.add_ahead(*delivery)
            read = True
        timeout = 0
    for source, batch, position in feed.poll(joiner.wanted(now), timeout):
        joiner.add(source, batch, position, now)
        read = True
    return Step(read, joiner.close(now, learn))
