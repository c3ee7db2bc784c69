"""Arrow, pandas and Polars tables as rows, with the features that their JSON twins would have."""

from typing import Any

import numpy as np
import pyarrow as pa

from stream_bandit.errors import InputError
from stream_bandit.features.arrow import is_present, stored, to_doubles
from stream_bandit.features.context import Name, shorten
from stream_bandit.features.matrices import Columns
from stream_bandit.features.rows import Rows, Table, read_list

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
# pandas may copy a whole frame, which up to so many rows costs less than a Series for each column.
_SHORT = 10_000


def read_table(table: Any) -> Rows | Table:
    rows = len(table)
    if hasattr(table, "iloc") and rows <= _SHORT and all(map(_is_number, table.dtypes)):
        fields = [shorten(str(name)) for name in table.columns.tolist()]
        if len(set(fields)) == len(fields) > 0:
            return Table([*fields], Columns(list(table.to_numpy(np.float64).T)))
    try:
        columns = [(name, _plain(column)) for name, column in _columns(table)]
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"contexts are a table that cannot be read: {error}") from None
    if not all(_is_simple(column.type) for _, column in columns):
        fields = [name for name, _ in columns]
        cells = [column.to_pylist(maps_as_pydicts="lossy") for _, column in columns]
        return read_list([dict(zip(fields, row, strict=True)) for row in zip(*cells, strict=True)])

    fields = [shorten(name) for name, _ in columns]
    numeric = not any(column.null_count or column.type in _TEXT_TYPES for _, column in columns)
    if numeric and len(set(fields)) == len(fields) > 0:
        return Table([*fields], Columns([to_doubles(column) for _, column in columns]))

    code_of: dict[Name, int] = {}
    codes = np.empty((len(columns), rows), np.int32)
    values = np.ones((len(columns), rows))
    for position, (field, (_, column)) in enumerate(zip(fields, columns, strict=True)):
        if column.type in _TEXT_TYPES:
            encoded = column.cast(pa.large_string()).dictionary_encode()
            categories = [(field, shorten(text)) for text in encoded.dictionary.to_pylist()]
            known = [code_of.setdefault(category, len(code_of)) for category in categories]
            codes[position] = np.array([*known, -1]).take(
                stored(encoded.indices, np.int32), mode="clip"
            )
        else:
            values[position] = to_doubles(column)
            codes[position] = code_of.setdefault(field, len(code_of))
        if column.null_count:
            codes[position, ~is_present(column)] = -1
    if codes.min(initial=0) >= 0:
        lengths = np.full(rows, len(columns))
        return Rows(list(code_of), lengths, codes.T.ravel(), values.T.ravel(), {})
    present = codes.T >= 0
    return Rows(list(code_of), present.sum(axis=1), codes.T[present], values.T[present], {})


def _columns(table: Any) -> list[tuple[str, Any]]:
    if hasattr(table, "iloc"):
        return [(str(name), _from_pandas(column)) for name, column in table.items()]
    arrow = table if isinstance(table, pa.Table | pa.RecordBatch) else pa.table(table)
    return list(zip(arrow.column_names, arrow.columns, strict=True))


def _is_number(dtype: Any) -> bool:
    """Of a type that Arrow has too, so that a frame's length does not decide if it is refused."""
    return isinstance(dtype, np.dtype) and dtype.isnative and dtype.char in "?bBhHiIlLqQefd"


def _from_pandas(column: Any) -> Any:
    """In a column of plain floats NaN stays NaN, to be refused like any other NaN."""
    if _is_number(column.dtype):
        return pa.array(column.to_numpy())  # Arrow takes long to find its way into a Series
    return pa.array(column, from_pandas=column.dtype.kind != "f")


def _plain(column: Any) -> Any:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if not pa.types.is_dictionary(column.type):
        return column
    if column.type.value_type in _TEXT_TYPES:
        return column.dictionary.cast(pa.large_string()).take(column.indices)
    return column.dictionary_decode()


def _is_simple(kind: Any) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null)
    return kind in _TEXT_TYPES or any(check(kind) for check in checks)
