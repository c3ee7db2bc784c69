"""A log kept for several passes: in memory while it is small, and then in a temporary file."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from stream_bandit.evaluation.blocks import blocks, cut
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.described import Described
from stream_bandit.features.joined import Details, Joined
from stream_bandit.ids import Coded
from stream_bandit.model.layout import Floats

MEMORY_BYTES = 96 * 2**20
# What is put in order at a time.
SORT_BYTES = 32 * 2**20
# About what a row's columns take beside its context, and what Python takes for a name or an id.
_ROW_BYTES, _NAME_BYTES = 32, 100


def size_of(chunk: Joined) -> int:
    menus = chunk.details.candidates.values if chunk.details.candidates else []
    names = len(chunk.contexts.names) + sum(len(menu or ()) for menu in menus)
    described = chunk.details.candidate_features
    batches = chunk.contexts, chunk.details.action_features, described and described.features
    return (
        sum(batch.nbytes for batch in batches if batch)
        + _ROW_BYTES * len(chunk)
        + _NAME_BYTES * names
    )


class Spool:
    """Chunks, to be read as often as wanted and by several readers at once."""

    def __init__(self, memory: float | None = None) -> None:
        self._room = MEMORY_BYTES if memory is None else memory
        self._file: IO[bytes] | None = None
        self._loaders: list[Callable[[], Joined]] = []
        self.nbytes = 0

    def __iter__(self) -> Iterator[Joined]:
        return (load() for load in self._loaders)

    def add(self, chunk: Joined) -> None:
        self.nbytes += size_of(chunk)
        self._loaders.append(self._keep(chunk))

    def sort(self, sample: Floats) -> None:
        """Put the rows in time order; equal times keep their order. `sample` is sorted times."""
        stretches = self.nbytes // SORT_BYTES + 1
        edges = np.unique(sample[np.arange(1, stretches) * len(sample) // stretches])
        # An edge has a bucket of its own, which needs no sorting however many rows share its time.
        buckets: list[list[Callable[[], Joined]]] = [[] for _ in range(2 * len(edges) + 1)]
        for chunk in map(_in_order, self._drain()):
            assert chunk.times is not None
            sides = (
                np.searchsorted(chunk.times, edges),
                np.searchsorted(chunk.times, edges, "right"),
            )
            ends = [0, *np.column_stack(sides).ravel().tolist(), len(chunk)]
            for bucket, start, stop in zip(buckets, ends, ends[1:], strict=False):
                if start < stop:
                    bucket.append(self._keep(cut(chunk, start, stop)))
        for place, bucket in enumerate(buckets):
            if place % 2:
                self._loaders += bucket
            elif bucket:
                ordered = _in_order(Joined.concat([load() for load in bucket]))
                self._loaders += map(self._keep, blocks([ordered]))

    def close(self) -> None:
        self._loaders.clear()
        if self._file:
            self._file.close()

    def _drain(self) -> Iterator[Joined]:
        """Give up the chunks, joined into ones large enough to be worth splitting."""
        waiting, self._loaders = self._loaders[::-1], []
        while waiting:
            group = [waiting.pop()()]
            while waiting and sum(map(size_of, group)) < SORT_BYTES and len(group) < 256:
                group.append(waiting.pop()())
            yield Joined.concat(group)

    def _keep(self, chunk: Joined) -> Callable[[], Joined]:
        self._room -= size_of(chunk)
        return (lambda: chunk) if self._room >= 0 else self._write(chunk)

    def _write(self, value: Any) -> Callable[[], Any]:
        """Move a chunk, or a column of one, to the file. Return what reads it back."""
        kind = type(value)
        if isinstance(value, Joined | Details | Described):
            parts = {name: self._write(each) for name, each in vars(value).items()}
            return lambda: kind(**{name: load() for name, load in parts.items()})
        if isinstance(value, ContextBatch):
            batch = self._write_bytes(value.to_bytes())
            return lambda: ContextBatch.from_bytes(batch())
        if isinstance(value, Coded):
            ids, codes = (
                self._write_bytes(json.dumps(value.values).encode()),
                self._write(value.codes),
            )
            return lambda: kind([_hashable(each) for each in json.loads(ids())], codes())
        if value is None:
            return lambda: None
        array, dtype = self._write_bytes(value.tobytes()), value.dtype
        return lambda: np.frombuffer(array(), dtype).copy()

    def _write_bytes(self, data: bytes) -> Callable[[], bytes]:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        start = self._file.seek(0, os.SEEK_END)
        return partial(_read, self._file, start, self._file.write(data))


def _read(file: IO[bytes], start: int, length: int) -> bytes:
    file.seek(start)
    return file.read(length)


def _hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _in_order(chunk: Joined) -> Joined:
    assert chunk.times is not None
    return chunk.take(np.argsort(chunk.times, kind="stable"))
