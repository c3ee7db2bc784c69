"""A batch of contexts as bytes, with its codes and values in the smallest types that hold them."""

import json
import struct
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError
from stream_bandit.features.context import MAX_CONTEXT_FEATURES, Name
from stream_bandit.features.rows import Rows, all_in_range

# Magic, rows, entries, bytes of names, bytes to a code, bytes to a value.
_HEADER = struct.Struct("<4sIIIBB")
_MAGIC = b"SBC1"
_CODE_TYPES = {1: "u1", 2: "<u2", 4: "<u4"}
_VALUE_TYPES = {1: "u1", 4: "<f4", 8: "<f8"}


def pack(rows: Rows) -> bytes:
    names = json.dumps(rows.names, separators=(",", ":")).encode()
    code_size = next(size for size in _CODE_TYPES if len(rows.names) <= 256**size)
    values = _narrowest(rows.values)
    header = _HEADER.pack(
        _MAGIC, len(rows.lengths), len(values), len(names), code_size, values.itemsize
    )
    arrays = rows.lengths.astype("<u2"), rows.codes.astype(_CODE_TYPES[code_size])
    return b"".join([header, names, *(array.tobytes() for array in (*arrays, values))])


def unpack(data: bytes | memoryview) -> Rows:
    """These rows have been checked."""
    try:
        magic, rows, entries, name_bytes, code_size, value_size = _HEADER.unpack_from(data)
        at = _HEADER.size + name_bytes
        if magic != _MAGIC or len(data) != at + 2 * rows + entries * (code_size + value_size):
            raise ValueError("its header does not match")
        names = msgspec.convert(json.loads(bytes(data[_HEADER.size : at])), list[Name])
        lengths = np.frombuffer(data, "<u2", rows, at)
        codes = np.frombuffer(data, _CODE_TYPES[code_size], entries, at + lengths.nbytes)
        at += lengths.nbytes + codes.nbytes
        with np.errstate(invalid="ignore"):
            values = np.frombuffer(data, _VALUE_TYPES[value_size], entries, at).astype(float)
        if lengths.sum() != entries or lengths.max(initial=0) > MAX_CONTEXT_FEATURES:
            raise ValueError("its row lengths are wrong")
        if (entries and codes.max() >= len(names)) or not all_in_range(values):
            raise ValueError("a feature is out of range")
    except (struct.error, ValueError, KeyError, RecursionError, msgspec.MsgspecError) as error:
        raise InputError(f"a batch of contexts is corrupt: {error}") from None
    return Rows(names, lengths.astype(np.int64), codes.astype(np.int32), values, {})


def _narrowest(values: NDArray[np.float64]) -> NDArray[Any]:
    """The values in the smallest type that holds them all exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        for kind in (_VALUE_TYPES[1], _VALUE_TYPES[4]):
            # The first values usually show that a type is too small.
            if all(
                np.array_equal(cast := part.astype(kind), part) for part in (values[:64], values)
            ):
                return cast
    return values.astype(_VALUE_TYPES[8], copy=False)
