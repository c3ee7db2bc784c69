"""Stretches of a log, as views that copy nothing."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from stream_bandit.evaluation.slots import page_starts
from stream_bandit.features.batch import ContextBatch, MatrixBatch
from stream_bandit.features.described import Described
from stream_bandit.features.joined import Details, Joined
from stream_bandit.ids import Coded
from stream_bandit.model.layout import Offsets

BLOCK_ROWS = 2**15


def cut(chunk: Joined, start: int, stop: int) -> Joined:
    if start == 0 and stop >= len(chunk):
        return chunk
    rows = slice(start, min(stop, len(chunk)))
    columns = {name: _cut(each, rows) for name, each in vars(chunk).items() if name != "details"}
    details = {name: _cut(each, rows) for name, each in vars(chunk.details).items()}
    return Joined(**columns, details=Details(**details))


def blocks(log: Iterable[Joined], rows: int = BLOCK_ROWS) -> Iterator[Joined]:
    """The same rows in chunks of at most `rows`, none of them empty, but for finishing a page."""
    for chunk in log:
        pages, start = page_starts(chunk), 0
        while start < len(chunk):
            stop = page_end(pages, min(start + rows, len(chunk)))
            yield cut(chunk, start, stop)
            start = stop


def page_end(pages: Offsets | None, row: int) -> int:
    """The first row from `row` on before which no page is cut in two."""
    return row if pages is None else int(pages[np.searchsorted(pages, row)])


def _cut(column: Any, rows: slice) -> Any:
    if isinstance(column, MatrixBatch):
        return MatrixBatch(column.names, column.matrix[rows])
    if isinstance(column, ContextBatch):
        starts = column.starts[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        codes, values = column.codes[entries], column.values[entries]
        return ContextBatch(column.names, starts - starts[0], codes, values).compact()
    if isinstance(column, Described):
        return column.take(np.arange(rows.start, rows.stop))
    if isinstance(column, Coded):
        return type(column)(column.values, column.codes[rows])
    return None if column is None else column[rows]
