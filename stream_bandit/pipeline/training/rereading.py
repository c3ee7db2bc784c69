"""A history as a feed that can be read ahead. It is decoded once, and waits on disk."""

import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import IO, NamedTuple

from stream_bandit.events.batches import batch_from_bytes
from stream_bandit.events.records import Source
from stream_bandit.pipeline.training.learning import Delivery

_FILE_BYTES = 64 * 2**20


class _Stored(NamedTuple):
    position: int
    file: IO[bytes]
    start: int
    size: int


class Rereading:
    def __init__(self, poll: Callable[[Collection[Source], float], Iterable[Delivery]]) -> None:
        self._poll = poll
        self._position = 0
        self._queues: defaultdict[Source, deque[_Stored]] = defaultdict(deque)
        self._files: dict[IO[bytes], int] = {}  # with how many batches wait in each

    def poll(self, sources: Collection[Source], timeout: float) -> Iterator[Delivery]:
        stored = [source for source in sources if self._queues[source]]
        for source in stored:
            yield self._load(source)
        if rest := [source for source in sources if source not in stored]:
            yield from self._read(rest, 0 if stored else timeout)

    def poll_ahead(self, sources: Collection[Source], timeout: float) -> Iterator[Delivery]:
        for delivery in self._read(sources, timeout):
            self._store(delivery)
            if delivery.source in sources:  # a history may deliver more than was asked for
                yield delivery

    def close(self) -> None:
        for file in self._files:
            file.close()

    def _read(self, sources: Collection[Source], timeout: float) -> Iterator[Delivery]:
        for source, batch, _ in self._poll(sources, timeout):
            self._position += 1
            yield Delivery(source, batch, self._position)

    def _store(self, delivery: Delivery) -> None:
        file = next(reversed(self._files), None)
        if file is None or file.seek(0, 2) >= _FILE_BYTES:
            file = tempfile.TemporaryFile()  # noqa: SIM115
        stored = _Stored(
            delivery.position, file, file.tell(), file.write(delivery.batch.to_bytes())
        )
        self._files[file] = self._files.get(file, 0) + 1
        self._queues[delivery.source].append(stored)

    def _load(self, source: Source) -> Delivery:
        position, file, start, size = self._queues[source].popleft()
        file.seek(start)
        batch = batch_from_bytes(file.read(size))
        self._files[file] -= 1
        if not self._files[file]:
            del self._files[file]
            file.close()
        return Delivery(source, batch, position)
