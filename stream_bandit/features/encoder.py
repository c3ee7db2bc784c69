"""One context as a model's columns and values, quickly."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import inner
from stream_bandit.features.context import MAX_CONTEXT_FEATURES, flatten
from stream_bandit.features.objects import (
    ARRAY,
    DICT,
    KINDS,
    LIST,
    MISSING,
    NONE,
    TEXT,
    Words,
    advance,
    copy_doubles,
    dict_size,
    item_at,
    kind_of,
    list_item,
    list_size,
    look_up,
    number,
    stack_words,
    texts_equal,
)
from stream_bandit.features.vocabulary import Vocabulary

#: What a kernel returns when its input must first be written.
UNREAD = -3
# Entries of the guide: the addresses of the encoder and of the fields' places by key, how many
# positions of a list have their column noted, and the number of features written. Then the fields.
_ENCODER, _PLACES, _POSITIONS, _LENGTH, _FIELDS = range(5)
# Of a field: its key's address, its column as a number, and the address of its columns by text.
_KEY, _NUMBER, _TEXTS, _FIELD_WORDS = range(4)
#: The kinds, the guide, each position's column, and the columns and values written.
Reader = tuple[Words, Words, NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]


class Encoder:
    """Writes a context into `columns` and `values`, which the next call overwrites.

    A kernel that is given `reader` reads a flat context of known features by itself, with `read`.
    That leaves the range of the values to the kernel, which goes through them anyway.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.top_slot = vocabulary.columns_of(vocabulary.top_slot)
        self.columns = np.zeros(MAX_CONTEXT_FEATURES + len(self.top_slot), np.int32)
        self.values = np.zeros(len(self.columns))
        self._places: dict[str, int] = {}
        self._texts: dict[str, dict[str, int]] = {}
        guide = [id(self), id(self._places), 0, 0]
        for name, column in vocabulary.columns.items():
            if not isinstance(name, str) and vocabulary.buckets is not None:
                continue
            field = name if isinstance(name, str) else name[0]
            if (at := self._places.setdefault(field, len(guide))) == len(guide):
                guide += id(field), MISSING, 0
            if isinstance(name, str):
                guide[at + _NUMBER] = column
            else:
                self._texts.setdefault(field, {})[name[1]] = column
                guide[at + _TEXTS] = id(self._texts[field])
        self._guide = np.array([*guide, 0], np.int64)
        self._by_position = np.zeros(MAX_CONTEXT_FEATURES, np.int32)
        self.reader: Reader = KINDS, self._guide, self._by_position, self.columns, self.values

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must not keep the addresses."""
        return Encoder, (self._vocabulary,)

    def encode(self, context: Any) -> int:
        """Write a context that `read` does not take, or refuse it. Return its length."""
        numeric = type(context) is np.ndarray and context.ndim == 1 and context.dtype.kind in "fiub"
        if not numeric or (length := len(context)) > self._guide[_POSITIONS]:
            return self.encode_checked(context)
        self.columns[:length], self.values[:length] = self._by_position[:length], context
        self._guide[_LENGTH] = length
        return length

    def at_top(self, length: int) -> int:
        """Add the top slot to the `length` features just written, and return their new number."""
        return append_ones.py_func(self.top_slot, self.columns, self.values, length)  # type: ignore[attr-defined, no-any-return]

    def encode_checked(self, context: Any) -> int:
        """The slow path, which also checks the range of the values."""
        names, values = flatten(context)
        self._guide[_LENGTH] = length = len(names)
        self.columns[:length] = list(map(self._vocabulary.column, names))
        self.values[:length] = values
        if type(context) in (list, np.ndarray) and len(context) == length > self._guide[_POSITIONS]:
            self._by_position[:length], self._guide[_POSITIONS] = self.columns[:length], length
        return length


@inner
def append_ones(
    extra: NDArray[np.int32], columns: NDArray[np.int32], values: NDArray[np.float64], length: int
) -> int:
    for at in range(len(extra)):
        columns[length + at], values[length + at] = extra[at], 1.0
    return length + len(extra)


@inner
def _read_mapping(reader: Reader, mapping: int) -> int:
    kinds, guide, _, columns, values = reader
    if dict_size(mapping) > MAX_CONTEXT_FEATURES:
        return MISSING
    cursor, length, expected = stack_words(), 0, _FIELDS
    while advance(mapping, cursor):
        key, item = item_at(cursor)
        # A program mostly gives the same keys in the same order, and often the very same objects.
        known = guide[np.uint64(expected + _KEY)]
        if key != known and kind_of(key) != kinds[TEXT]:
            return MISSING
        if kind_of(item) == kinds[NONE]:
            continue
        as_expected = key == known or (known != 0 and texts_equal(known, key) == 1)
        at = expected if as_expected else look_up(guide[_PLACES], key)
        if at == MISSING:
            return MISSING
        expected = at + _FIELD_WORDS
        if kind_of(item) == kinds[TEXT]:
            column, value = look_up(guide[np.uint64(at + _TEXTS)], item), 1.0
        else:
            column, value = guide[np.uint64(at + _NUMBER)], number(kinds, item)
        if column == MISSING or math.isnan(value):
            return MISSING
        columns[np.uint64(length)], values[np.uint64(length)] = column, value
        length += 1
    return length


@inner
def _read_positions(reader: Reader, context: int) -> int:
    kinds, guide, by_position, columns, values = reader
    length = MISSING
    if kind_of(context) == kinds[ARRAY]:
        length = copy_doubles(kinds, context, values, guide[_POSITIONS])
    elif kind_of(context) == kinds[LIST] and list_size(context) <= guide[_POSITIONS]:
        length = list_size(context)
        for at in range(length):
            values[at] = number(kinds, list_item(context, at))
            if math.isnan(values[at]):
                return MISSING
    for at in range(length):
        columns[at] = by_position[at]
    return length


@inner
def read(reader: Reader, context: int) -> int:
    """Write the context at this address. Return its length, or MISSING if it needs `encode`.

    The encoder itself stands for the context that was last written.
    """
    kinds, guide, _, _, _ = reader
    if context != guide[_ENCODER]:
        if kind_of(context) == kinds[DICT]:
            guide[_LENGTH] = _read_mapping(reader, context)
        else:
            guide[_LENGTH] = _read_positions(reader, context)
    length: int = guide[_LENGTH]
    return length
