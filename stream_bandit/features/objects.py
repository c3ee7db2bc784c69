"""Python objects as kernels see them: by address, through the stable ABIs of CPython and NumPy.

Looping over a mapping in Python takes longer than learning it. These are only for kernels that hold
the GIL, on objects that their caller holds. Every address is borrowed, which is safe because they
are used on exact built-in types alone, for which no Python code runs.
"""

import struct
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, unbox
from numpy.typing import NDArray

from stream_bandit.compiled import inner

Words = NDArray[np.int64]

_CONTAINERS = dict, list, np.ndarray, np.dtype(np.float64)
_NUMBERS = float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_
#: The types' addresses differ between processes, so kernels take them as an argument.
KINDS = np.array(list(map(id, (*_CONTAINERS, str, type(None), *_NUMBERS))), np.int64)
DICT, LIST, ARRAY, DOUBLE, TEXT, NONE, FLOAT, INTEGER = range(8)
MISSING = -(2**31)

_WORD = struct.calcsize("P")
_TYPE_AT = object.__basicsize__ - _WORD
# Where `PyArrayObject_fields` has them. Asking for a buffer takes as long as a small kernel.
_DATA, _DIMENSIONS, _SHAPE, _STRIDES, _, _DTYPE = (
    object.__basicsize__ + word * _WORD for word in range(6)
)
_CURSOR_WORDS = 3


class _Given(types.Type):  # type: ignore[misc]
    pass


#: The type of a kernel's argument that is any object, handed over as it is. See `address_of`.
GIVEN = _Given("given")
register_model(_Given)(models.OpaqueModel)
unbox(_Given)(lambda kind, given, c: NativeValue(given))


@intrinsic  # type: ignore[untyped-decorator]
def address_of(typing: Any, given: Any) -> Any:
    return types.intp(GIVEN), lambda _, builder, __, own: builder.ptrtoint(own[0], cgutils.intp_t)


def _function(name: str, result: Any, arguments: int) -> Any:
    return types.ExternalFunction(name, result(*[types.intp] * arguments))


_next_item = _function("PyDict_Next", types.intc, 4)
dict_size = _function("PyDict_Size", types.intp, 1)
dict_item = _function("PyDict_GetItemWithError", types.intp, 2)
texts_equal = _function("PyUnicode_Equal", types.intc, 2)
list_size = _function("PyList_Size", types.intp, 1)
list_item = _function("PyList_GetItem", types.intp, 2)
_as_integer = _function("PyLong_AsSsize_t", types.intp, 1)
_as_float = _function("PyFloat_AsDouble", types.float64, 1)
_error = _function("PyErr_Occurred", types.intp, 0)
_clear_error = _function("PyErr_Clear", types.void, 0)


def _loader(kind: Any) -> Any:
    def load(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = context.get_value_type(kind).as_pointer()
            return builder.load(builder.inttoptr(arguments[0], pointer))

        return kind(types.intp), emit

    return intrinsic(load)


_word_at, _int_at, _float_at = map(_loader, (types.intp, types.intc, types.float64))


@intrinsic  # type: ignore[untyped-decorator]
def stack_words(typing: Any) -> Any:
    """The address of room for a cursor, all zero, until the calling function returns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        room = context.get_value_type(types.UniTuple(types.intp, _CURSOR_WORDS))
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
def integer_item(integers: int, at: int) -> int:
    """From a list of small integers."""
    item: int = _as_integer(list_item(integers, at))
    return item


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
def copy_doubles(kinds: Words, array: int, out: NDArray[np.float64], most: int) -> int:
    """Copy an array of one dimension and at most `most` doubles. Return its length, or MISSING."""
    if _word_at(array + _DTYPE) != kinds[DOUBLE] or _int_at(array + _DIMENSIONS) != 1:
        return MISSING
    length: int = _word_at(_word_at(array + _SHAPE))
    if length > most:
        return MISSING
    data, stride = _word_at(array + _DATA), _word_at(_word_at(array + _STRIDES))
    for at in range(length):
        out[at] = _float_at(data + at * stride)
    return length


@inner
def item_at(cursor: int) -> tuple[int, int]:
    """The key and the value that `advance` last found."""
    return _word_at(cursor + _WORD), _word_at(cursor + 2 * _WORD)


@inner
def advance(mapping: int, cursor: int) -> bool:
    """Move on to a dictionary's next item, if it has one. A cursor starts as `stack_words`."""
    return bool(_next_item(mapping, cursor, cursor + _WORD, cursor + 2 * _WORD))
