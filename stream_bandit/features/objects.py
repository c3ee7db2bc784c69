"""Python objects as kernels see them: by address, through CPython's stable interface.

Looping over a mapping in Python takes longer than learning it. These are only for kernels that hold
the GIL, on objects that their caller holds. Every address is borrowed, which is safe because they
are used on exact built-in types alone, for which no Python code runs.
"""

import struct
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from stream_bandit.compiled import inner

Words = NDArray[np.int64]

_NUMBERS = float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_
#: The types' addresses differ between processes, so kernels take them as an argument.
KINDS = np.array(list(map(id, (dict, list, np.ndarray, str, type(None), *_NUMBERS))), np.int64)
DICT, LIST, ARRAY, TEXT, NONE, FLOAT, INTEGER = range(7)
MISSING = -(2**31)

_WORD = struct.calcsize("P")
_TYPE_AT = object.__basicsize__ - _WORD
# The words of a `Py_buffer`, and the request for one with strides and a format.
_DATA, _BYTES, _DIMENSIONS, _FORMAT, _STRIDES, _BUFFER_WORDS = 0, 2, 4, 5, 7, 10
_RECORDS_READ_ONLY = 0x1C


def _function(name: str, result: Any, arguments: int) -> Any:
    return types.ExternalFunction(name, result(*[types.intp] * arguments))


_next_item = _function("PyDict_Next", types.intc, 4)
dict_size = _function("PyDict_Size", types.intp, 1)
dict_item = _function("PyDict_GetItem", types.intp, 2)
list_size = _function("PyList_Size", types.intp, 1)
list_item = _function("PyList_GetItem", types.intp, 2)
_as_integer = _function("PyLong_AsSsize_t", types.intp, 1)
_as_float = _function("PyFloat_AsDouble", types.float64, 1)
_error = _function("PyErr_Occurred", types.intp, 0)
_clear_error = _function("PyErr_Clear", types.void, 0)
_get_buffer = _function("PyObject_GetBuffer", types.intc, 3)
_release_buffer = _function("PyBuffer_Release", types.void, 1)


def _loader(kind: Any) -> Any:
    def load(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = context.get_value_type(kind).as_pointer()
            return builder.load(builder.inttoptr(arguments[0], pointer))

        return kind(types.intp), emit

    return intrinsic(load)


_word_at, _byte_at, _int_at, _float_at = map(
    _loader, (types.intp, types.uint8, types.intc, types.float64)
)


@intrinsic  # type: ignore[untyped-decorator]
def stack_words(typing: Any) -> Any:
    """The address of room for a `Py_buffer`, all zero, until the calling function returns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        room = context.get_value_type(types.UniTuple(types.intp, _BUFFER_WORDS))
        return builder.ptrtoint(cgutils.alloca_once(builder, room, zfill=True), cgutils.intp_t)

    return types.intp(), emit


@inner
def kind_of(address: int) -> int:
    kind: int = _word_at(address + _TYPE_AT)
    return kind


@inner
def look_up(table: int, key: int) -> int:
    """The small integer that a dictionary has for a text or an integer, or MISSING."""
    found = dict_item(table, key) if table else 0
    return _as_integer(found) if found else MISSING


@inner
def number(kinds: Words, address: int) -> float:
    """NaN for anything that is not a number of the usual types, or is too large."""
    kind = kind_of(address)
    for known in range(FLOAT, len(kinds)):
        if kind == kinds[known]:
            value: float = _as_float(address)
            if value != -1 or not _error():
                return value
            _clear_error()
    return np.nan


@inner
def copy_doubles(array: int, out: NDArray[np.float64], most: int) -> int:
    """Copy an array of one dimension and at most `most` doubles. Return its length, or MISSING."""
    view, length = stack_words(), MISSING
    if _get_buffer(array, view, _RECORDS_READ_ONLY):
        _clear_error()
        return MISSING
    code, count = _word_at(view + _FORMAT * _WORD), _word_at(view + _BYTES * _WORD) // 8
    doubles = _byte_at(code) == ord("d") and _byte_at(code + 1) == 0
    if doubles and _int_at(view + _DIMENSIONS * _WORD + 4) == 1 and count <= most:
        data, stride = _word_at(view + _DATA * _WORD), _word_at(_word_at(view + _STRIDES * _WORD))
        for at in range(count):
            out[at] = _float_at(data + at * stride)
        length = count
    _release_buffer(view)
    return length


@inner
def item_at(cursor: int) -> tuple[int, int]:
    """The key and the value that `advance` last found."""
    return _word_at(cursor + _WORD), _word_at(cursor + 2 * _WORD)


@inner
def advance(mapping: int, cursor: int) -> bool:
    """Move on to a dictionary's next item, if it has one. A cursor starts as `stack_words`."""
    return bool(_next_item(mapping, cursor, cursor + _WORD, cursor + 2 * _WORD))
