"""A joined log, in which each row has its final reward, as chunks of valid rows."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.events.details import CARRIED
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.joined import Details, Joined
from stream_bandit.ids import Coded, IdColumn
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit_connectors.files.block import Rejected
from stream_bandit_connectors.files.inputs import Inputs, Where
from stream_bandit_connectors.files.records import RecordReader, Records, take
from stream_bandit_connectors.files.rejects import Rejects
from stream_bandit_connectors.files.roles import JOINED_LOG

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LogChunk:
    """Valid rows, and the invalid ones found among them."""

    joined: Joined
    contexts: Any  # as the file has them: an Arrow record batch or a list
    ids: Any  # an Arrow array of strings, null where a row has none; None if the log has none
    lines: NDArray[np.int64]  # after the first file, places as `Inputs.describe` reads them
    rejected: list[Rejected]

    def __len__(self) -> int:
        return len(self.lines)


class Log:
    """Yields its valid rows as `Joined` chunks, none empty, as often as it is iterated.

    Columns and invalid rows are reported once. A pass ends in an error if most rows are invalid.
    `all_details` adds the candidates' features, which learning does without.
    """

    def __init__(self, where: Where, columns: ColumnSettings, *, all_details: bool = True) -> None:
        self.inputs = Inputs.of(where, columns.format)
        self.name, self.paths = self.inputs.name, self.inputs.paths
        self._reader = RecordReader(self.inputs, JOINED_LOG, columns, all_details=all_details)
        self._rejects = Rejects(self.inputs)
        self._chunks_seen = self._valid = self._skipped = 0
        self._refused: set[int] = set()
        self._lines = np.zeros(0, np.int64)

    @property
    def rejected(self) -> int:
        return self._rejects.count

    def __iter__(self) -> Iterator[Joined]:
        return (chunk.joined for chunk in self.chunks() if len(chunk))

    def chunks(self) -> Iterator[LogChunk]:
        for number, records in enumerate(self._reader):
            chunk = _chunk_of(records)
            if number == self._chunks_seen:
                self._chunks_seen += 1
                self._valid += len(chunk)
                self._skipped += records.block.skipped
                self._rejects.add(chunk.rejected)
            self._lines = chunk.lines
            yield chunk
        if self._skipped:
            logger.info("%s: left out %s rows marked _skipLearn", self.name, f"{self._skipped:,}")
            self._skipped = 0
        self._rejects.finish(self._valid - len(self._refused))

    def refuse(self, reasons: Mapping[int, str]) -> None:
        """Reject rows of the last chunk, given by their place in it. A row counts once."""
        for row, reason in sorted(reasons.items()):
            if (line := int(self._lines[row])) not in self._refused:
                self._refused.add(line)
                self._rejects.add([(line, reason)])


def open_log(where: Where, **columns: Any) -> Log:
    """Open one or several files, folders or globs, or `-` for standard input."""
    refuse_unknown(columns, ColumnSettings)
    return Log(where, ColumnSettings.pick(columns))


def _chunk_of(records: Records) -> LogChunk:
    block = records.block
    fields = records.fields or {"context": [], "action": IdColumn.of([]), "reward": np.zeros(0)}
    features, refused = ContextBatch.build(fields["context"])
    reasons = refused | records.reasons
    fields = {**fields, "features": features, "lines": block.lines}
    if reasons:
        valid = np.delete(np.arange(len(block)), list(reasons))
        fields = {name: take(column, valid) for name, column in fields.items()}
    invalid = [Rejected(int(block.lines[row]), reason) for row, reason in reasons.items()]
    weights = fields.get("weight")
    details = Details(
        weights=None if weights is None or (weights == 1).all() else weights,
        **{each.column: fields[role] for role, each in CARRIED.items() if _any(fields.get(role))},
    )
    joined = Joined(
        fields["features"], fields["action"], fields["reward"], fields.get("time"), details
    )
    rejected = sorted(block.unreadable + invalid)
    return LogChunk(joined, fields["context"], fields.get("id"), fields["lines"], rejected)


def _any(column: Any) -> bool:
    """Whether any row has a value."""
    if isinstance(column, np.ndarray):
        return not np.isnan(column).all()
    if isinstance(column, Coded):
        return any(value is not None for value in column.values)
    return column is not None
