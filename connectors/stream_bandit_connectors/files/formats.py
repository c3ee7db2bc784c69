"""A file of any format as blocks of rows."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from stream_bandit.errors import InputError
from stream_bandit.ids import integer_or_text
from stream_bandit_connectors.files import vowpal
from stream_bandit_connectors.files.block import Block
from stream_bandit_connectors.files.delimited import HeaderScore, read_delimited
from stream_bandit_connectors.files.json_table import read_json
from stream_bandit_connectors.files.source import File
from stream_bandit_connectors.files.threads import ahead

PARQUET_BLOCK_CELLS = 1 << 20
_BLOCKS_AHEAD = 4


def read_blocks(file: File, score: HeaderScore) -> Generator[Block]:
    blocks: Iterator[Block]
    with file.reading():
        match file.format:
            case "jsonl":
                blocks = read_json(file)
            case "dsjson":
                blocks = vowpal.read_dsjson(file)
            case "vw":
                blocks = vowpal.read_text(file)
            case "parquet":
                blocks = ahead(_read_parquet(file), _BLOCKS_AHEAD)
            case _:
                blocks = ahead(read_delimited(file, score), _BLOCKS_AHEAD)
        for block in blocks:
            yield _with_partition(block, file.partition) if file.partition else block


def _with_partition(block: Block, partition: dict[str, str | None]) -> Block:
    """A column in the file itself goes before one from a folder's name."""
    values = {
        name: text if block.untyped or text is None else integer_or_text(text)
        for name, text in partition.items()
    }
    if block.is_json:
        return replace(block, rows=[values | row for row in block.rows])
    rows = block.rows
    for name, value in values.items():
        if name not in rows.schema.names:
            fits = isinstance(value, int) and abs(value) < 2**63
            cell = pa.scalar(value) if fits else pa.scalar(partition[name], pa.string())
            rows = rows.append_column(name, pa.repeat(cell, len(rows)))
    return replace(block, rows=rows)


def _read_parquet(file: File) -> Iterator[Block]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(
        file.open_raw(), buffer_size=1 << 20, pre_buffer=False
    ) as table:
        first = 1
        for rows in table.iter_batches(max(PARQUET_BLOCK_CELLS // max(len(table.schema), 64), 1)):
            if len(set(rows.schema.names)) < rows.num_columns:
                raise InputError(f"{file} has two columns of the same name")
            plain = pa.record_batch(list(map(_plain, rows.columns)), names=rows.schema.names)
            yield Block(plain, np.arange(first, first + len(rows)))
            first += len(rows)


def _plain(column: Any) -> Any:
    """Bring the many encodings of text and of numbers down to a few."""
    if column.type == pa.uuid():
        return pa.array([each and str(each) for each in column.to_pylist()], pa.string())
    if isinstance(column.type, pa.BaseExtensionType):  # Arrow computes nothing on these
        column = column.storage
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.large_string(), pa.string_view(), pa.null()):
        return column.cast(pa.string())
    is_fraction = pa.types.is_decimal(column.type) and column.type.scale
    if is_fraction or column.type in (pa.float16(), pa.float32()):
        return column.cast(pa.float64())
    return column
