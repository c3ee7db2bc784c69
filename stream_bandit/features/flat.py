"""A list of flat dictionaries, read in one pass as `objects.py` reads them."""

import math
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from stream_bandit.compiled import inner, kernel
from stream_bandit.features.context import MAX_TEXT_LENGTH, Name
from stream_bandit.features.objects import (
    DICT,
    FLOAT,
    KINDS,
    MISSING,
    NONE,
    TEXT,
    Words,
    advance,
    dict_item,
    dict_size,
    item_at,
    kind_of,
    list_item,
    list_size,
    look_up,
    number,
    stack_words,
)

#: Each row's number of entries, and the entries' codes and values.
Entries = tuple[Words, NDArray[np.int32], NDArray[np.float64]]

_new_dict = types.ExternalFunction("PyDict_New", types.intp())
_new_integer = types.ExternalFunction("PyLong_FromSsize_t", types.intp(types.intp))
_set_item = types.ExternalFunction("PyDict_SetItem", types.intc(*[types.intp] * 3))
_release = types.ExternalFunction("Py_DecRef", types.void(types.intp))


def read_flat(contexts: list[Any]) -> tuple[list[Name], Entries] | None:
    """The names and entries, if all are dictionaries of numbers, short texts and None.

    The names are the keys as they first occur, and then the categories likewise.
    """
    keys: dict[str, int] = {}
    texts: dict[str, dict[str, int]] = {}
    categories, entries = _read(KINDS, id(contexts), id(keys), id(texts))
    if categories == MISSING:
        return None
    names: list[Any] = [*keys, *[None] * categories]
    longest = max(map(len, keys), default=0)
    for key, own in texts.items():
        longest = max(longest, max(map(len, own)))
        for text, code in own.items():
            names[len(keys) + code] = key, text
    return None if longest > MAX_TEXT_LENGTH else (names, entries)


@inner
def _put(table: int, key: int, new: int) -> None:
    """The dictionary takes over the only reference to a `new` object."""
    failed = not new or _set_item(table, key, new)
    _release(new)
    if failed:
        raise MemoryError


@inner
def _code(table: int, key: int, unused: int) -> int:
    code = look_up(table, key)
    if code == MISSING:
        _put(table, key, _new_integer(unused))
        return unused
    return code


@kernel
def _read(kinds: Words, contexts: int, keys: int, texts: int) -> tuple[int, Entries]:
    """Number the `keys`, and each key's `texts`. Return how many texts there are, or MISSING."""
    lengths, most = np.zeros(list_size(contexts), np.int64), 0
    for row in range(len(lengths)):
        # A subclass may give its keys in another order.
        if kind_of(list_item(contexts, row)) != kinds[DICT]:
            return MISSING, (lengths, np.empty(0, np.int32), np.empty(0))
        most += dict_size(list_item(contexts, row))
    codes, values = np.empty(most, np.int32), np.empty(most)
    count = categories = 0
    for row in range(len(lengths)):
        context, cursor, first = list_item(contexts, row), stack_words(), count
        while advance(context, cursor):
            key, item = item_at(cursor)
            if kind_of(key) != kinds[TEXT]:
                return MISSING, (lengths, codes, values)
            code, value = _code(keys, key, dict_size(keys)), 1.0
            if kind_of(item) == kinds[NONE]:
                continue
            if kind_of(item) == kinds[TEXT]:
                if not dict_item(texts, key):
                    _put(texts, key, _new_dict())
                code = _code(dict_item(texts, key), item, categories)
                categories += code == categories
                code = ~code  # until the number of keys is known
            else:
                value = number(kinds, item)
                if math.isnan(value) and kind_of(item) != kinds[FLOAT]:
                    return MISSING, (lengths, codes, values)
            codes[count], values[count] = code, value
            count += 1
        lengths[row] = count - first
    named = dict_size(keys)
    for at in range(count):
        codes[at] = named + ~codes[at] if codes[at] < 0 else codes[at]
    return categories, (lengths, codes[:count], values[:count])
