"""Many JSON objects, scanned at once and then read by column."""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_bandit.events import scanning
from stream_bandit.events.hashing import Texts
from stream_bandit.events.scanning import ENTRY, MISSING, NAME, NOTHING, ROOT, Indexes, Names
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.context import MAX_DEPTH, MAX_MAGNITUDE, Name, shorten
from stream_bandit.ids import Coded

_MOST_FIELDS = 1 << 14
_MOST_BYTES = 1 << 26  # there is room for the most entries that these can hold
_SHORTEST_ENTRY = len('"":0,')
# No input can be made to collide. The results do not depend on it.
_SEED = secrets.randbits(62)
_decode = msgspec.json.Decoder().decode


def _names(most: int) -> Names:
    slots = np.zeros(2 << most.bit_length(), np.int32)
    rows = np.empty(most + 1, NAME)
    rows[ROOT] = 0
    return Names(rows, slots, np.zeros(1, np.int64), _SEED)


class Column(NamedTuple):
    """One field's entry in each row. Where it is missing, it reads as null."""

    data: scanning.Bytes
    entries: NDArray[np.void]

    @property
    def numbers(self) -> NDArray[np.float64]:
        return self.entries["number"].copy()

    def has(self, kinds: int) -> NDArray[np.bool_]:
        return (self.entries["kind"] & kinds) != 0  # type: ignore[no-any-return]

    def take(self, rows: NDArray[np.int64]) -> Column:
        return Column(self.data, self.entries.take(rows))

    def values(self) -> list[Any]:
        return _values(self.data, self.entries)

    def coded(self) -> Coded[Any]:
        """Values are one if they are spelled alike."""
        names, codes = _names(len(self.entries)), np.empty(len(self.entries), np.int32)
        scanning.number_texts(self.data, *_bounds(self.entries), names, codes)
        return Coded(_values(self.data, _used(names)), codes)

    def texts(self) -> Texts:
        """Scalars as they are spelled, without quotes."""
        (starts, ends), quoted = _bounds(self.entries), self.has(scanning.TEXT)
        return Texts(self.data, starts + quoted, ends - quoted)


class Scanned:
    """`text` has a line feed at each of `ends`. A row that is not `taken` has nothing to go by."""

    def __init__(self, text: bytes, ends: NDArray[np.int64]) -> None:
        self._data = np.frombuffer(text, np.uint8)
        self._starts, self.taken = np.ones(len(ends) + 1, np.int64), np.zeros(len(ends), bool)
        fields = _names(min(len(text) // _SHORTEST_ENTRY, _MOST_FIELDS))
        is_fit = len(text) < _MOST_BYTES and _is_utf8(text)
        most = min(scanning.count_colons(self._data), len(text) // _SHORTEST_ENTRY) if is_fit else 0
        entries = np.empty(most + 2, ENTRY)  # with the root, and never full
        entries[ROOT] = 0.0, 0, 0, ROOT, MISSING
        if is_fit:
            stack = np.empty((MAX_DEPTH, 3), np.int32)
            scanning.scan(self._data, ends, fields, entries, self._starts, self.taken, stack)
        self._entries = entries[: self._starts[-1]]
        unread = np.empty(len(self._entries), np.int32)
        count, self._texts = scanning.take_stock(self._entries, unread)
        for place in unread[:count].tolist():
            _, start, end, *_ = self._entries[place].item()
            self._entries["number"][place] = number = float(text[start:end])
            if abs(number) > MAX_MAGNITUDE:
                self.taken[np.searchsorted(self._starts, place, side="right") - 1] = False
        self.paths: list[tuple[str, ...]] = [()]  # of each field
        keys = _used(fields)
        for parent, key in zip(keys["parent"].tolist(), _values(self._data, keys), strict=True):
            self.paths.append((*self.paths[parent], key))

    def columns(self, paths: Sequence[tuple[str, ...]]) -> list[Column]:
        """Each is missing in the rows that are not taken by now."""
        if not paths:
            return []
        wanted = {path: column for column, path in enumerate(paths)}
        column_of = np.array([wanted.get(path, -1) for path in self.paths], np.int32)
        places = np.full((len(paths), len(self.taken)), ROOT, np.int32)
        scanning.locate(self._entries, self._starts, column_of, places)
        places[:, ~self.taken] = ROOT
        return [Column(self._data, self._entries.take(each)) for each in places]

    def contexts(self, key: str) -> ContextBatch:
        """The objects under this key, flattened. Rows that are not taken, even now, are empty."""
        fields = [_flat(path[1:]) if path[1:] and path[0] == key else None for path in self.paths]
        is_feature, most = np.array([each is not None for each in fields]), len(self._entries)
        starts = np.zeros(len(self._starts), np.int64)
        codes, values, categories = np.empty(most, np.int32), np.empty(most), _names(self._texts)
        used = np.zeros(len(fields) + self._texts, bool)
        scanning.gather_features(
            *(self._data, self._entries, self._starts, is_feature, self.taken, categories),
            (starts, codes, values, used),
        )
        found = _used(categories)
        pairs = zip(found["parent"].tolist(), _values(self._data, found), strict=True)
        names: list[Name] = [each or "" for each in fields]
        names += [(fields[field] or "", shorten(text)) for field, text in pairs]
        distinct = Coded.of(names)
        kept, places = np.unique(distinct.codes[used[: len(names)]], return_inverse=True)
        new = np.zeros(len(names), np.int32)
        new[used[: len(names)]] = places
        for each in (codes, values):  # the batch may be kept for long
            each.resize(starts[-1], refcheck=False)
        scanning.renumber(codes, new)
        names = [distinct.values[code] for code in kept.tolist()]
        return ContextBatch(names, starts, codes, values)


def _flat(path: tuple[str, ...]) -> str:
    return shorten(f"{_flat(path[:-1])}.{path[-1]}" if path[1:] else path[0])


def _is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False


def _used(names: Names) -> NDArray[np.void]:
    return names.rows[1 : names.used[0] + 1]


def _bounds(spans: NDArray[np.void]) -> tuple[Indexes, Indexes]:
    return spans["start"].copy(), spans["end"].copy()


def _joined(data: scanning.Bytes, starts: Indexes, ends: Indexes, separator: bytes) -> bytes:
    copy = np.empty(int((ends - starts).sum()) + len(starts) * (1 + len(NOTHING)), np.uint8)
    return copy[: scanning.copy_texts(data, starts, ends, separator[0], copy)].tobytes()


def _values(data: scanning.Bytes, spans: NDArray[np.void]) -> list[Any]:
    return _decode(b"[%b]" % _joined(data, *_bounds(spans), b",")[:-1])  # type: ignore[no-any-return]
