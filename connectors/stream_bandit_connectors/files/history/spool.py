"""Events to be sent in time order. They wait in a temporary file, so only an index is in memory."""

import tempfile
from array import array
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError
from stream_bandit.events.dropping import Dropper
from stream_bandit.events.parse import EventParser
from stream_bandit.events.records import NO_TIMESTAMP, EventKind, PlainRecord
from stream_bandit.settings.fields import FieldSettings
from stream_bandit_connectors.files import Inputs


class Spool:
    """`add` events and `sort`, or `keep` and `arrange` them. Their offsets are in time order."""

    def __init__(self, inputs: Inputs, kind: EventKind, fields: FieldSettings, now: float) -> None:
        self.inputs, self.kind = inputs, kind
        self.parser = EventParser(kind, fields)
        self._dropper = Dropper(fields, keep_read=True)
        self.stamps = np.empty(0, np.int64)  # in microseconds
        self._now = now
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._stamps, self._ends = array("q"), array("q", [0])
        self._order = np.empty(0, np.int64)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def add(self, value: bytes, default_stamp: int) -> None:
        try:
            stamp = self.parser.times(self.parser.read(value), NO_TIMESTAMP, self._now)[0]
        except InputError:
            stamp = default_stamp
        self._stamps.append(stamp)
        self.keep(value)

    def keep(self, value: bytes) -> None:
        # Broken JSON stays whole, since the id in it must still be found.
        kept = self._dropper.clean(value) or value
        self._ends.append(self._ends[-1] + self._file.write(kept))

    def sort(self) -> None:
        self.arrange(np.asarray(self._stamps, np.int64), np.argsort(self._stamps, kind="stable"))

    def arrange(self, stamps: NDArray[np.int64], order: NDArray[np.int64]) -> None:
        self.stamps, self._order = stamps[order], order

    def read(self, first: int, end: int) -> Iterator[PlainRecord]:
        for offset, index in enumerate(self._order[first:end].tolist(), first):
            start = self._file.seek(self._ends[index])
            yield PlainRecord(
                offset, NO_TIMESTAMP, None, self._file.read(self._ends[index + 1] - start)
            )

    def close(self) -> None:
        self._file.close()
