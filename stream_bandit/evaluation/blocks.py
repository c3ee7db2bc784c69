"""Stretches of a log, as views that copy nothing."""

from collections.abc import Iterable, Iterator
from typing import Any

from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.joined import Details, Joined
from stream_bandit.ids import Coded

BLOCK_ROWS = 2**15


def cut(chunk: Joined, start: int, stop: int) -> Joined:
    if start == 0 and stop >= len(chunk):
        return chunk
    rows = slice(start, min(stop, len(chunk)))
    columns = {name: _cut(each, rows) for name, each in vars(chunk).items() if name != "details"}
    details = {name: _cut(each, rows) for name, each in vars(chunk.details).items()}
    return Joined(**columns, details=Details(**details))


def blocks(log: Iterable[Joined], rows: int = BLOCK_ROWS) -> Iterator[Joined]:
    """The same rows in chunks of at most `rows`, none of them empty."""
    for chunk in log:
        for start in range(0, len(chunk), rows):
            yield cut(chunk, start, start + rows)


def _cut(column: Any, rows: slice) -> Any:
    if isinstance(column, ContextBatch):
        starts = column.starts[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        codes, values = column.codes[entries], column.values[entries]
        return ContextBatch(column.names, starts - starts[0], codes, values).compact()
    if isinstance(column, Coded):
        return type(column)(column.values, column.codes[rows])
    return None if column is None else column[rows]
