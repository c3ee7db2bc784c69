"""One context as a model's columns and values, quickly."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from stream_bandit.features.context import MAX_CONTEXT_FEATURES, flatten
from stream_bandit.features.vocabulary import Vocabulary


class Encoder:
    """Writes a context into `columns` and `values`, which the next call overwrites.

    The quick paths leave the range of the values to the kernels, which read them anyway.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._top_slot = [vocabulary.columns[name] for name in vocabulary.top_slot]
        self.columns = np.zeros(MAX_CONTEXT_FEATURES + len(self._top_slot), np.int32)
        self.values = np.zeros(len(self.columns))
        self._column_bytes, self._value_bytes = self.columns.data, self.values.data
        self._vocabulary = vocabulary
        self._known: Callable[[Any], int] = vocabulary.columns.__getitem__
        self._pack_layout: Callable[..., None] = struct.Struct("").pack_into
        self._packers: dict[int, tuple[Callable[..., None], Callable[..., None]]] = {}
        # What `columns` holds now: the keys of an object of numbers, or the length of a list.
        self._layout: list[Any] | int | None = None

    def encode(self, context: Any) -> int:
        """Return the number of features written."""
        kind = type(context)
        try:
            if kind is dict:
                if [*context] != self._layout:
                    return self._encode_flat(context)
                self._pack_layout(self._value_bytes, 0, *context.values())
                return len(context)
            if kind is list and len(context) == self._layout:
                self._pack_layout(self._value_bytes, 0, *context)
                return len(context)
        except (KeyError, struct.error, OverflowError):
            pass
        numeric = kind is np.ndarray and context.ndim == 1 and context.dtype.kind in "fiub"
        if numeric and (length := len(context)) == self._layout:
            self.values[:length] = context
            return length
        length = self.encode_checked(context)
        if (numeric or kind is list) and length == len(context):
            self._layout, self._pack_layout = length, self._packers[length][1]
        return length

    def at_top(self, length: int) -> int:
        """Add the top slot to the `length` features just written, and return their new number."""
        for column in self._top_slot:
            self._column_bytes[length], self.values[length] = column, 1.0
            length += 1
        return length

    def _encode_flat(self, context: dict[Any, Any]) -> int:
        length = len(context)
        pack_columns, pack_values = self._packers[length]
        self._layout = None
        known, columns, values, all_numbers = self._known, [], [], True
        for key, value in context.items():
            if type(value) is str:
                columns.append(known((key, value)))
                values.append(1.0)
                all_numbers = False
            else:
                columns.append(known(key))
                values.append(value)
        pack_columns(self._column_bytes, 0, *columns)
        pack_values(self._value_bytes, 0, *values)
        if all_numbers:
            self._layout, self._pack_layout = [*context], pack_values
        return length

    def encode_checked(self, context: Any) -> int:
        """The slow path, which takes any context and refuses an invalid one."""
        self._layout = None
        names, values = flatten(context)
        if (length := len(names)) not in self._packers:
            self._packers[length] = (
                struct.Struct(f"{length}i").pack_into,
                struct.Struct(f"{length}d").pack_into,
            )
        pack_columns, pack_values = self._packers[length]
        pack_columns(self._column_bytes, 0, *map(self._vocabulary.column, names))
        pack_values(self._value_bytes, 0, *values)
        return length
