"""Which column of a model each feature has, and which fields were too wide to keep."""

import logging
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import quote
from stream_bandit.features.context import Name, text_hash

logger = logging.getLogger(__name__)

# An example is the vector z = (reward, 1, features…).
REWARD, CONSTANT, FIRST_FEATURE = range(3)
DROPPED, UNKNOWN = -1, -2

MAX_CATEGORIES = 256
MAX_FEATURES = 2_048
HASHED_FIELD = "#"
# Stands among the dropped fields once the model is full and nothing can make room.
NEW_FIELDS = "(new fields)"
# The fields of an example's placement on a page. They are never hashed or dropped.
POSITION, ROW = _PLACEMENT = "(position)", "(row)"
_NARROWEST_DROP = 16
_MAX_DROPPED = 1_000
_NUMBERED = re.compile(r"([\da-fA-F]{8}|\d).*", re.DOTALL)  # a hash may begin with letters


class Vocabulary:
    """`names[i]` has column `FIRST_FEATURE + i`. A dropped field never comes back."""

    def __init__(
        self, buckets: int | None, names: Iterable[Name] = (), dropped: Iterable[str] = ()
    ) -> None:
        self.buckets = buckets
        self.names = list(names)
        self.dropped = dict.fromkeys(dropped)
        self.columns = {name: column for column, name in enumerate(self.names, FIRST_FEATURE)}
        self.context_names = [name for name in self.names if not is_placement(name)]
        #: The first position and the first row that examples have had.
        self.top_slot: list[Name] = [
            min(places, key=lambda name: (len(name[1]), name[1]))
            for field in _PLACEMENT
            if (places := [name for name in self.names if name[:1] == (field,)])
        ]

    def columns_of(self, names: list[Name]) -> NDArray[np.int32]:
        return np.fromiter(map(self.column, names), np.int32, len(names))

    def column(self, name: Name) -> int:
        """The feature's column, or DROPPED, or UNKNOWN."""
        name = self._hashed(name)
        if (column := self.columns.get(name)) is not None:
            return column
        return DROPPED if NEW_FIELDS in self.dropped or self._is_dropped(name) else UNKNOWN

    def extended(self, newcomers: Iterable[Name], room: int) -> Vocabulary:
        """A vocabulary with the unknown names too, dropping fields to stay within `room`."""
        result = Vocabulary(self.buckets, (), self.dropped)
        names = list(dict.fromkeys([*self.names, *map(self._hashed, newcomers)]))
        widths = Counter(name[0] for name in names if isinstance(name, tuple))
        for field, width in widths.items():
            if width > MAX_CATEGORIES and not self.buckets:
                result._drop(field, f"it has more than {MAX_CATEGORIES} categories")
        cause = f"the model has room for {room:,} features"
        while len(names := [name for name in names if not result._is_dropped(name)]) > room:
            field, width = self._widest(names)
            if width < _NARROWEST_DROP or len(result.dropped) >= _MAX_DROPPED:
                result._drop(NEW_FIELDS, cause)
                break
            result._drop(field, cause)
        return Vocabulary(self.buckets, names[:room], result.dropped)

    def _hashed(self, name: Name) -> Name:
        if self.buckets is None or isinstance(name, str) or is_placement(name):
            return name
        return HASHED_FIELD, str(text_hash("=".join(name)) % self.buckets)

    def _is_dropped(self, name: Name) -> bool:
        if not self.dropped:
            return False
        if isinstance(name, str):
            return _family(name) in self.dropped
        return name[0] in self.dropped or _family(name[0]) in self.dropped

    def _widest(self, names: list[Name]) -> tuple[str, int]:
        """The field with the most categories, or the family with the most keys."""
        widths = Counter(name[0] for name in names if isinstance(name, tuple))
        fields = dict.fromkeys(name if isinstance(name, str) else name[0] for name in names)
        widths.update(family for family in map(_family, fields) if family)
        for kept in (HASHED_FIELD, *_PLACEMENT):
            del widths[kept]
        return max(widths.items(), key=lambda item: (item[1], item[0]), default=("", 0))

    def _drop(self, field: str, cause: str) -> None:
        self.dropped[field] = None
        logger.warning(
            "dropped %s from the model because %s; its events are still learned. "
            "To keep such a field, send it as a category and start with --hash-features N",
            quote(field),
            cause,
        )


def is_placement(name: Name) -> bool:
    return isinstance(name, tuple) and name[0] in _PLACEMENT


def _family(field: str) -> str | None:
    """The pattern shared by keys that may be ids. Positions in an array have none.

    >>> _family("user_123"), _family("seen.alice"), _family("visits"), _family("7")
    ('user_*', 'seen.*', None, None)
    >>> _family("k_ab12cd34ef") == _family("k_9f8e7d6c5b")
    True
    """
    if field.isdecimal():
        return None
    if (pattern := _NUMBERED.sub("*", field)) != field:
        return pattern
    parent, dot, _ = field.rpartition(".")
    return f"{parent}.*" if dot else None
