"""CSV and TSV as blocks of trimmed text, each row with its true line."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from stream_bandit.errors import InputError, quote
from stream_bandit.features.arrow import is_present
from stream_bandit_connectors.files.block import Block, Rejected, holds
from stream_bandit_connectors.files.source import File

BLOCK_BYTES = 2 << 20
_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 1 << 18
_LAST_HEADER_ROW = 30
_LINE_BREAK = r"\r\n|\r|\n"
# Numbers in which the mark cannot part thousands.
_DECIMALS = {
    mark: re.compile(rf"[-+]?(0[{mark}]\d+|\d[\d{other}\s]*[{mark}](\d{{1,2}}|\d{{4,}}))")
    for mark, other in ((",", "."), (".", ","))
}
_USUAL_MARK = {",": ".", ";": ","}  # by delimiter

# How many of a row's cells are names that a header is expected to have.
HeaderScore = Callable[[list[str]], int]


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    names: list[str]
    header_line: int
    decimal_comma: bool
    has_rows: bool
    has_one_mark: Callable[[], bool]


def read_delimited(file: File, score: HeaderScore) -> Iterator[Block]:
    layout = _find_layout(file, score)
    if not layout.has_rows:
        empty = pa.record_batch({name: pa.array([], pa.string()) for name in layout.names})
        yield Block(empty, np.zeros(0, np.int64), untyped=True)
        return
    counter = _LineCounter(file, layout)
    reader = pyarrow.csv.open_csv(
        file.open(),
        # Arrow numbers the rows that it skips only when it parses on one thread.
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=BLOCK_BYTES,
            skip_rows=layout.header_line,
            column_names=layout.names,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=counter.skip,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(layout.names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    with reader:
        for rows in reader:
            yield _block(rows, counter, layout)
    if counter.ragged:
        yield _block(pa.RecordBatch.from_pylist([], reader.schema), counter, layout)


def _find_layout(file: File, score: HeaderScore) -> _Layout:
    """Take as the header the row, under any delimiter, that has the most expected names."""
    with io.TextIOWrapper(file.open_buffered(), "utf-8-sig", newline="") as text:
        sample = text.readlines(_SAMPLE_CHARACTERS)
    candidates = [
        (cells, delimiter, line)
        for delimiter in _DELIMITERS
        for line, cells in _split(sample, delimiter, _LAST_HEADER_ROW)
        if any(cells)
    ]
    if not candidates:
        raise InputError(f"{file} is empty")
    cells, delimiter, line = max(
        candidates, key=lambda each: (score(each[0]), len(each[0]) > 1, -each[2], len(each[0]))
    )
    names = [cell or f"Unnamed: {position}" for position, cell in enumerate(cells)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{file} line {line}: {count} columns are named {quote(name)}")
    below = sample[line:]
    decimal_comma = delimiter != "," and _shows(",", below, delimiter)
    has_one_mark = cache(partial(_has_one_mark, below, delimiter))  # few files need the search
    return _Layout(delimiter, names, line, decimal_comma, bool(below), has_one_mark)


def _shows(mark: str, lines: list[str], delimiter: str) -> bool:
    cells = (cell for _, row in _split(lines, delimiter) for cell in row)
    return any(map(_DECIMALS[mark].fullmatch, cells))


def _has_one_mark(lines: list[str], delimiter: str) -> bool:
    """Whether the decimals have the mark that goes with the delimiter, and never the other."""
    shown = [mark for mark in _DECIMALS if _shows(mark, lines, delimiter)]
    return shown == [_USUAL_MARK.get(delimiter)]


def _split(lines: list[str], delimiter: str, last: int = -1) -> Iterator[tuple[int, list[str]]]:
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for number, cells in enumerate(rows, 1):
            yield rows.line_num, [cell.strip() for cell in cells]
            if number == last:
                return
    except csv.Error:  # under a wrong delimiter, one cell can outgrow the module's limit
        return


class _LineCounter:
    """Follows Arrow's rows, which leave out the ragged ones and may span several lines."""

    def __init__(self, file: File, layout: _Layout) -> None:
        self._file, self._layout = file, layout
        self._next_row = self._next_line = layout.header_line + 1
        self.ragged: deque[Any] = deque()

    def skip(self, row: Any) -> str:
        self.ragged.append(row)
        return "skip"

    def advance(self, rows: Any) -> tuple[NDArray[np.int64], list[Rejected]]:
        """Return the line of each of `rows`, and the ragged rows among and right after them."""
        multiline = [column for column in rows.columns if holds(column, b"\n", b"\r")]
        if not (multiline or self.ragged):
            self._next_row += len(rows)
            self._next_line += len(rows)
            return np.arange(self._next_line - len(rows), self._next_line), []
        ragged: dict[int, Any] = {}
        while self.ragged and self.ragged[0].number <= self._next_row + len(rows) + len(ragged):
            row = self.ragged.popleft()
            ragged[row.number - self._next_row] = row
        whole = np.ones(len(rows) + len(ragged), bool)
        whole[list(ragged)] = False
        breaks, delimiters = np.zeros((2, len(whole)), np.int64)
        for where, texts in [
            *((whole, column) for column in multiline),
            (~whole, pa.array([r.text for r in ragged.values()], "str")),
        ]:
            texts = texts.fill_null("")
            breaks[where] += pc.count_substring_regex(texts, _LINE_BREAK).to_numpy()
            delimiters[where] += pc.count_substring(texts, self._layout.delimiter).to_numpy()
        lines = self._next_line + np.cumsum(breaks + 1) - (breaks + 1)
        self._next_row += len(whole)
        self._next_line += int(breaks.sum()) + len(whole)
        self._refuse_open_quote(lines, breaks, delimiters)
        return lines[whole], [
            Rejected(
                int(lines[at]), f"has {row.actual_columns} cells, expected {row.expected_columns}"
            )
            for at, row in ragged.items()
            if row.text.replace(self._layout.delimiter, "").strip()
        ]

    def _refuse_open_quote(
        self, lines: NDArray[np.int64], breaks: NDArray[np.int64], delimiters: NDArray[np.int64]
    ) -> None:
        """A cell that holds whole rows has swallowed them, and they would go uncounted."""
        per_row = max(len(self._layout.names) - 1, 1)
        swallowing = (breaks > 0) & (delimiters >= np.maximum(breaks - 1, 1) * per_row)
        if swallowing.any():
            raise InputError(
                f"{self._file} line {lines[swallowing][0]}: "
                "a quote is left open, and takes in the rows below"
            )


def _block(rows: Any, counter: _LineCounter, layout: _Layout) -> Block:
    lines, unreadable = counter.advance(rows)
    rows = pa.record_batch([_trimmed(column) for column in rows.columns], names=layout.names)
    if all(column.null_count for column in rows.columns):
        filled = np.any([is_present(column) for column in rows.columns], axis=0)
        rows, lines = rows.filter(filled), lines[filled]
    return Block(
        rows,
        lines,
        unreadable,
        untyped=True,
        decimal_comma=layout.decimal_comma,
        has_one_mark=layout.has_one_mark,
    )


def _trimmed(texts: Any) -> Any:
    if not holds(texts, b" ", b"\t", "\N{NO-BREAK SPACE}".encode()):
        return texts
    texts = pc.utf8_trim_whitespace(texts)
    is_filled = pc.binary_length(texts).cast(pa.bool_())
    return pc.if_else(is_filled, texts, pa.nulls(len(texts), pa.string()))
