"""Tables of events to a file, in the format that its name says."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stream_bandit_connectors.files.source import codec_of, format_of


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[Any], None]]:
    """Yield a function that appends an Arrow table, with the columns of the first one.

    A column named `context` holds JSON text. Other text must need no escapes in JSON.
    """
    with ExitStack() as stack:
        file = stack.enter_context(path.open("wb"))
        stream = stack.enter_context(pa.output_stream(file, compression=codec_of(path)))
        writer = None

        def write(table: Any) -> None:
            nonlocal writer
            if format_of(path) == "jsonl":
                stream.write(_json_lines(table))
            else:
                writer = writer or stack.enter_context(_open_writer(path, stream, table.schema))
                writer.write_table(table)

        yield write


def _open_writer(path: Path, stream: Any, schema: Any) -> Any:
    import pyarrow.csv
    import pyarrow.parquet

    if format_of(path) == "parquet":
        return pyarrow.parquet.ParquetWriter(stream, schema)
    options = pyarrow.csv.WriteOptions(delimiter="\t" if ".tsv" in path.suffixes else ",")
    return pyarrow.csv.CSVWriter(stream, schema, write_options=options)


def _json_lines(table: Any) -> Any:
    parts, before = [], "{"
    for name, column in zip(table.column_names, table.columns, strict=True):
        quote = '"' if column.type == pa.string() and name != "context" else ""
        parts += [f'{before}"{name}":{quote}', column.cast(pa.string())]
        before = f"{quote},"
    lines = pc.binary_join_element_wise(*parts, before[:-1] + "}\n", "").combine_chunks()
    whole = pa.ListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(whole, "")[0].as_buffer()
