"""Ids of actions and events. `7` and `"7"` are one id, and `"007"` is another."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError, quote

Id = str | int
MAX_ID_LENGTH = 1_000
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,38}")


def check_id(value: object, what: str) -> Id:
    """Return `value` as a plain string or integer, or refuse it as the field `what`."""
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        if abs(int(value)) < 10**40:
            return int(value)
        raise InputError(f"{what} is an integer past the limit of 40 digits")
    if not isinstance(value, str) or not value:
        raise InputError(f"{what} is {quote(value)}, expected an integer or a non-empty string")
    if len(value) > MAX_ID_LENGTH:
        raise InputError(f"{what} has {len(value):,} characters; the limit is {MAX_ID_LENGTH:,}")
    return str(value)


def integer_or_text(text: str) -> Id:
    """Untyped text is an integer only if it is spelled exactly like one."""
    return int(text) if _INTEGER.fullmatch(text) else text


@dataclass(frozen=True)
class Coded[T: Hashable]:
    """A column with few distinct values: row i is `values[codes[i]]`. A value may go unused."""

    values: list[T]
    codes: NDArray[np.int32]

    @classmethod
    def of(cls, column: Iterable[T]) -> Self:
        code_of: dict[T, int] = {}
        codes = [code_of.setdefault(value, len(code_of)) for value in column]
        return cls(list(code_of), np.array(codes, np.int32))

    @classmethod
    def concat(cls, columns: Iterable[Self]) -> Self:
        code_of: dict[T, int] = {}
        codes = [np.empty(0, np.int32)]
        for column in columns:
            shared = [code_of.setdefault(value, len(code_of)) for value in column.values]
            same = shared == list(range(len(shared)))
            codes.append(column.codes if same else np.array(shared, np.int32).take(column.codes))
        return cls(list(code_of), np.concatenate(codes))

    def __len__(self) -> int:
        return len(self.codes)

    def spread(self, by_value: NDArray[np.int32]) -> NDArray[np.int32]:
        """For each row, the number that goes with its value."""
        same = np.array_equal(by_value, np.arange(len(by_value)))
        return self.codes if same else by_value.take(self.codes)

    def take(self, rows: NDArray[np.int64]) -> Self:
        return type(self)(self.values, self.codes[rows])


class IdColumn(Coded[Id]):
    """A column of valid ids."""
