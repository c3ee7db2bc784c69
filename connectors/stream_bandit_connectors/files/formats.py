"""A file of any format as blocks of rows."""

import codecs
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from stream_bandit.errors import InputError, quote
from stream_bandit_connectors.files.block import Block, Rejected
from stream_bandit_connectors.files.delimited import HeaderScore, read_delimited
from stream_bandit_connectors.files.source import format_of, open_buffered, reading

JSON_BLOCK_ROWS = 8_192
PARQUET_BLOCK_CELLS = 1 << 20


def read_blocks(path: Path, score: HeaderScore) -> Iterator[Block]:
    with reading(path):
        match format_of(path):
            case "jsonl":
                yield from _read_json(path)
            case "parquet":
                yield from _read_parquet(path)
            case "delimited":
                yield from read_delimited(path, score)


def read_json_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yield each line that is not blank, with its number."""
    with reading(path), open_buffered(path) as file:
        start = file.peek(8)
        codecs.getincrementaldecoder("utf-8")().decode(start[:8])  # refuses UTF-16 as a whole
        if start.startswith(codecs.BOM_UTF8):
            file.read(len(codecs.BOM_UTF8))
        if file.peek(8).lstrip().startswith((b"[\n", b"[\r", b"[{", b"{\n", b"{\r")):
            raise InputError(
                f"{path} is an array or indented JSON, expected one object on each line; "
                "jq -c writes that"
            )
        for number, line in enumerate(file, 1):
            if not line.isspace():
                yield number, line.rstrip(b"\r\n")


def _read_json(path: Path) -> Iterator[Block]:
    decode = msgspec.json.Decoder().decode
    numbered = read_json_lines(path)
    while some := list(islice(numbered, JSON_BLOCK_ROWS)):
        rows, lines, unreadable = [], [], []
        for number, line in some:
            try:
                row = decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                unreadable.append(Rejected(number, f"is not valid JSON ({error})"))
                continue
            if isinstance(row, dict):
                rows.append(row)
                lines.append(number)
            else:
                unreadable.append(Rejected(number, f"is {quote(row)}, expected an object"))
        yield Block(rows, np.array(lines, np.int64), unreadable)


def _read_parquet(path: Path) -> Iterator[Block]:
    """Parquet has no lines, so its rows are numbered from 1."""
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        first = 1
        for rows in file.iter_batches(max(PARQUET_BLOCK_CELLS // max(len(file.schema), 16), 1)):
            if len(set(rows.schema.names)) < rows.num_columns:
                raise InputError(f"{path} has two columns of the same name")
            plain = pa.record_batch(list(map(_plain, rows.columns)), names=rows.schema.names)
            yield Block(plain, np.arange(first, first + len(rows)))
            first += len(rows)


def _plain(column: Any) -> Any:
    """Bring the many encodings of text and of numbers down to a few."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.large_string(), pa.string_view(), pa.null()):
        return column.cast(pa.string())
    if (pa.types.is_decimal(column.type) and column.type.scale) or pa.types.is_floating(
        column.type
    ):
        return column.cast(pa.float64())
    return column
