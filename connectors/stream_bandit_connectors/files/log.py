"""A joined log, in which each row has its final reward, as chunks of valid rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.features.batch import ContextBatch
from stream_bandit.ids import IdColumn
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit_connectors.files.block import Rejected
from stream_bandit_connectors.files.records import RecordReader, Records
from stream_bandit_connectors.files.roles import JOINED_LOG


@dataclass(frozen=True)
class LogChunk:
    """Valid rows, and the invalid ones found among them. A column that the log lacks is None."""

    contexts: Any  # an Arrow record batch or a list
    features: ContextBatch
    actions: IdColumn
    rewards: NDArray[np.float64]
    times: NDArray[np.float64] | None
    propensities: NDArray[np.float64] | None  # NaN where a row has none
    ids: Any  # an Arrow array of strings, null where a row has none
    lines: NDArray[np.int64]
    rejected: list[Rejected]

    def __len__(self) -> int:
        return len(self.lines)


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
            contexts=fields["context"],
            features=fields["features"],
            actions=fields["action"],
            rewards=fields["reward"],
            times=fields.get("time"),
            propensities=fields.get("propensity"),
            ids=fields.get("id"),
            lines=fields["lines"],
            rejected=sorted(block.unreadable + invalid),
        )


def _take(column: Any, rows: NDArray[np.int64]) -> Any:
    return [column[row] for row in rows.tolist()] if isinstance(column, list) else column.take(rows)
