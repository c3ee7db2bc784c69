"""Arrow arrays to and from NumPy's. Arrow's own ways import pandas, which slows every command."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def stored(column: Any, dtype: type[np.number[Any]]) -> NDArray[Any]:
    """The numbers of an array of this type, in place. A null may read as any number."""
    data = np.frombuffer(column.buffers()[1] or b"", dtype, column.offset + len(column))
    data.flags.writeable = False
    return data[column.offset :]


def is_present(column: Any) -> NDArray[np.bool_]:
    if not column.null_count:
        return np.ones(len(column), bool)
    return stored(column.is_valid().cast(pa.uint8()), np.uint8) != 0  # type: ignore[no-any-return]


def to_doubles(column: Any) -> NDArray[np.float64]:
    """A null gives NaN."""
    if column.type != pa.float64():
        column = column.cast(pa.float64(), safe=False)
    numbers = stored(column, np.float64)
    return np.where(is_present(column), numbers, np.nan) if column.null_count else numbers


def from_doubles(numbers: NDArray[np.float64], absent: NDArray[np.bool_]) -> Any:
    return _array(pa.float64(), absent, numbers)


def from_texts(texts: Sequence[str | None], codes: NDArray[np.integer] | None = None) -> Any:
    """With `codes`, row i has `texts[codes[i]]`."""
    encoded = [text.encode() if text else b"" for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    absent = np.array([text is None for text in texts], bool)
    column = _array(pa.large_string(), absent, ends, b"".join(encoded)).cast(pa.string())
    if codes is None:
        return column
    return column.take(_array(pa.int64(), np.zeros(len(codes), bool), codes.astype(np.int64)))


def _array(kind: Any, absent: NDArray[np.bool_], *buffers: Any) -> Any:
    present = pa.py_buffer(np.packbits(~absent, bitorder="little")) if absent.any() else None
    return pa.Array.from_buffers(kind, len(absent), [present, *map(pa.py_buffer, buffers)])
