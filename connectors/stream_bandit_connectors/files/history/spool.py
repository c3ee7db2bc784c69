"""Events put in time order. Their bytes wait in a temporary file, so only an index is in memory."""

import tempfile
from array import array
from collections.abc import Iterator
from typing import Self

import numpy as np

from stream_bandit.errors import InputError
from stream_bandit.events.dropping import Dropper
from stream_bandit.events.parse import EventParser
from stream_bandit.events.records import NO_TIMESTAMP, EventKind, PlainRecord
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.fields import FieldSettings
from stream_bandit_connectors.files import Inputs, InvalidRow, read_events


class Spool:
    """Add events, `sort`, then read them as records whose offset is their place in time order."""

    def __init__(self, inputs: Inputs, kind: EventKind, fields: FieldSettings, now: float) -> None:
        self.inputs, self.kind = inputs, kind
        self.parser = EventParser(kind, fields)
        self._dropper = Dropper(fields, keep_read=True)
        self.stamps = np.empty(0, np.int64)  # in microseconds
        self._now = now
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._stamps, self._lines, self._ends = array("q"), array("q"), array("q", [0])
        self._order = np.empty(0, np.int64)
        self._reasons: dict[int, str] = {}

    @classmethod
    def of_files(
        cls,
        inputs: Inputs,
        kind: EventKind,
        columns: ColumnSettings,
        fields: FieldSettings,
        now: float,
    ) -> Self:
        spool = cls(inputs, kind, fields, now)
        for line, value in read_events(inputs, kind, columns, fields):
            spool.add(line, value)
        spool.sort()
        return spool

    def __len__(self) -> int:
        return len(self._stamps)

    def add(self, line: int, value: bytes, default_stamp: int | None = None) -> None:
        try:
            stamp = self.parser.times(self.parser.read(value), NO_TIMESTAMP, self._now)[0]
        except InputError:
            # The decoder will say what is wrong. Until then it stays beside its neighbour.
            stamp = default_stamp or (self._stamps[-1] if self._stamps else 0)
        if isinstance(value, InvalidRow):
            self._reasons[line] = value.reason
        self._stamps.append(stamp)
        self._lines.append(line)
        # Broken JSON stays whole, since the id in it must still be found.
        kept = self._dropper.clean(value) or value
        self._ends.append(self._ends[-1] + self._file.write(kept))

    def sort(self) -> None:
        self._order = np.argsort(self._stamps, kind="stable")
        self.stamps = np.asarray(self._stamps, np.int64)[self._order]

    def records(self, first: int, end: int) -> list[PlainRecord]:
        return list(self.read(first, end))

    def read(self, first: int, end: int) -> Iterator[PlainRecord]:
        for offset, index in enumerate(self._order[first:end].tolist(), first):
            start = self._file.seek(self._ends[index])
            yield PlainRecord(
                offset, NO_TIMESTAMP, None, self._file.read(self._ends[index + 1] - start)
            )

    def explain(self, offset: int, reason: str) -> tuple[int, str]:
        """The place of a refused record, and the reason in the file's own terms."""
        line = self._lines[self._order[offset]]
        return line, self._reasons.get(line, reason)

    def close(self) -> None:
        self._file.close()
