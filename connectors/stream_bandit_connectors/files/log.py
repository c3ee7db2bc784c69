"""A joined log, in which each row has its final reward, as chunks of valid rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.joined import Details, Joined
from stream_bandit.ids import IdColumn
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit_connectors.files.block import Rejected
from stream_bandit_connectors.files.records import RecordReader, Records
from stream_bandit_connectors.files.rejects import Rejects
from stream_bandit_connectors.files.roles import JOINED_LOG


@dataclass(frozen=True)
class LogChunk:
    """Valid rows, and the invalid ones found among them."""

    joined: Joined
    contexts: Any  # as the file has them: an Arrow record batch or a list
    ids: Any  # an Arrow array of strings, null where a row has none; None if the log has none
    lines: NDArray[np.int64]
    rejected: list[Rejected]

    def __len__(self) -> int:
        return len(self.lines)


class Log:
    """Yields its valid rows as `Joined` chunks, none empty, as often as it is iterated.

    Columns and invalid rows are reported once. A pass ends in an error if most rows are invalid.
    """

    def __init__(self, where: Any, columns: ColumnSettings) -> None:
        path = Path(where if isinstance(where, str | Path) else where[0])
        self.name, self.paths = str(path), [path]
        self._reader, self._rejects = RecordReader(path, JOINED_LOG, columns), Rejects(path)
        self._chunks_seen = self._valid = 0
        self._refused: set[int] = set()
        self._lines = np.zeros(0, np.int64)

    @property
    def rejected(self) -> int:
        return self._rejects.count

    def __iter__(self) -> Iterator[Joined]:
        for number, chunk in enumerate(chunks_of(self._reader)):
            if number == self._chunks_seen:
                self._chunks_seen += 1
                self._valid += len(chunk)
                self._rejects.add(chunk.rejected)
            if len(chunk):
                self._lines = chunk.lines
                yield chunk.joined
        self._rejects.finish(self._valid - len(self._refused))

    def refuse(self, reasons: Mapping[int, str]) -> None:
        """Reject rows of the last chunk, given by their place in it. A row counts once."""
        for row, reason in sorted(reasons.items()):
            if (line := int(self._lines[row])) not in self._refused:
                self._refused.add(line)
                self._rejects.add([(line, reason)])


def open_log(where: Any, **columns: Any) -> Log:
    """Open one or several files, folders or globs, or `-` for standard input."""
    refuse_unknown(columns, ColumnSettings)
    return Log(where, ColumnSettings.pick(columns))


def read_log(path: str | Path, columns: ColumnSettings | None = None) -> Iterator[LogChunk]:
    return chunks_of(RecordReader(Path(path), JOINED_LOG, columns or ColumnSettings()))


def chunks_of(reader: Iterable[Records]) -> Iterator[LogChunk]:
    for records in reader:
        block = records.block
        fields = records.fields or {"context": [], "action": IdColumn.of([]), "reward": np.zeros(0)}
        features, refused = ContextBatch.build(fields["context"])
        reasons = refused | records.reasons
        fields = {**fields, "features": features, "lines": block.lines}
        if reasons:
            valid = np.delete(np.arange(len(block)), list(reasons))
            fields = {name: _take(column, valid) for name, column in fields.items()}
        invalid = [Rejected(int(block.lines[row]), reason) for row, reason in reasons.items()]
        yield LogChunk(
            joined=Joined(
                fields["features"],
                fields["action"],
                fields["reward"],
                fields.get("time"),
                Details(fields.get("propensity")),
            ),
            contexts=fields["context"],
            ids=fields.get("id"),
            lines=fields["lines"],
            rejected=sorted(block.unreadable + invalid),
        )


def _take(column: Any, rows: NDArray[np.int64]) -> Any:
    return [column[row] for row in rows.tolist()] if isinstance(column, list) else column.take(rows)
