"""JSON objects to a flat list of their fields, compiled.

The scanner takes only what it is sure of. It declines the rest, valid or not, for msgspec to judge.
Every record ends in a line feed, which stops each loop, so that none needs a bound.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import compiler
from stream_bandit.features.context import MAX_CONTEXT_FEATURES, MAX_DEPTH

# Bits, so that a set of kinds is their sum.
MISSING, NULL, TRUTH, INTEGER, FLOAT, TEXT, ESCAPED, OBJECT, LIST = (1 << bit for bit in range(9))
ROOT = 0  # the field that stands for the record, and the entry that stands for none
NOTHING = np.frombuffer(b"null", np.uint8)  # how that entry, which ends at 0, is spelled

Bytes = NDArray[np.uint8]
Indexes = NDArray[np.int32]
# A value in an object, and its place in the data. Its number is NaN if it is left to Python.
ENTRY = np.dtype(
    [("number", "f8"), ("start", "i4"), ("end", "i4"), ("field", "u4"), ("kind", "u4")]
)
# A text under its parent: a key under the field that holds it, or a value under its field.
NAME = np.dtype([(each, "i4") for each in ("parent", "start", "end", "next", "row")])

# Nothing here allocates, and counting references to the arrays would double the time.
_loop = compiler(nogil=True, _nrt=False, error_model="numpy")
_step = compiler(
    forceinline=True,
    no_cpython_wrapper=True,
    _nrt=False,
    error_model="numpy",
)

_QUOTE, _BACKSLASH, _COLON, _COMMA, _MINUS, _PLUS, _POINT, _ZERO, _SPACE, _TAB, _CR = (
    b'"\\:,-+.0 \t\r'
)
_BRACE, _BRACKET, _E, _U = b"{[eu"
_TO_CLOSING = ord("}") - ord("{")
_WORDS = np.frombuffer(b"null\0\0true\0\0false\0", np.uint8).reshape(3, -1)
_ESCAPES = np.isin(np.arange(256), list(b'"\\/bfnrt'))
_HEX = np.array(["0123456789abcdef".find(chr(byte).lower()) for byte in range(256)])
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])
_MOST_DIGITS = 18  # that fit an int64
_DECLINED = -1


class Names(NamedTuple):
    """A hash table that numbers names in the order in which they come, from 1."""

    rows: NDArray[np.void]
    slots: Indexes  # at least twice as many as `rows`, and a power of two
    used: NDArray[np.int64]
    seed: int


@_step
def _at(data: Bytes, at: int) -> int:
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@_step
def _skip_space(data: Bytes, at: int) -> int:
    while _at(data, at) <= _SPACE and _at(data, at) in (_SPACE, _TAB, _CR):
        at += 1
    return at


@_step
def _same(data: Bytes, name: np.void, start: int) -> bool:
    for index in range(name["end"] - name["start"]):
        if _at(data, name["start"] + index) != _at(data, start + index):
            return False
    return True


@_loop
def _number_of(names: Names, data: Bytes, parent: int, start: int, end: int) -> int:
    mixed = names.seed + parent
    for at in range(start, end):
        mixed = (mixed ^ (mixed >> 29) ^ _at(data, at)) * 0x2545F4914F6CDD1D
    slot = (mixed >> 32) & (len(names.slots) - 1)
    while names.slots[slot]:
        name = names.rows[names.slots[slot]]
        is_alike = name["parent"] == parent and name["end"] - name["start"] == end - start
        if is_alike and _same(data, name, start):
            return int(names.slots[slot])
        slot = (slot + 1) & (len(names.slots) - 1)
    if names.used[0] + 1 == len(names.rows):
        return _DECLINED
    names.used[0] += 1
    names.slots[slot] = names.used[0]
    name = names.rows[names.used[0]]
    name["parent"], name["start"], name["end"] = parent, start, end
    name["next"], name["row"] = ROOT, -1
    return int(names.used[0])


@_step
def _text(data: Bytes, at: int) -> tuple[int, int]:
    """From an opening quote, where the text ends and its kind. Surrogates are declined."""
    kind, at = TEXT, at + 1
    while _at(data, at) != _QUOTE:
        if _at(data, at) < _SPACE:
            return _DECLINED, kind
        if _at(data, at) == _BACKSLASH:
            kind, at = ESCAPED, at + 1
            if _at(data, at) == _U:
                point = 0
                for _ in range(4):
                    at += 1
                    if _HEX[_at(data, at)] < 0:
                        return _DECLINED, kind
                    point = 16 * point + _HEX[_at(data, at)]
                if 0xD800 <= point < 0xE000:
                    return _DECLINED, kind
            elif not _ESCAPES[_at(data, at)]:
                return _DECLINED, kind
        at += 1
    return at + 1, kind


@_step
def _digits(data: Bytes, at: int, value: int) -> tuple[int, int]:
    while 0 <= _at(data, at) - _ZERO <= 9:
        value, at = 10 * value + _at(data, at) - _ZERO, at + 1
    return at, value


@_step
def _halves(value: float) -> tuple[float, float]:
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high


@_step
def _divided(digits: int, power: float) -> float:
    """The nearest double to the quotient, or NaN if it is too close to a tie to tell."""
    rounded = float(digits)
    guess = rounded / power
    if digits <= 2**53:
        return guess
    # Dekker's product gives guess * power exactly, and so the remainder.
    (a, b), (c, d), product = _halves(guess), _halves(power), guess * power
    error = ((a * c - product) + a * d + b * c) + b * d
    rest = ((rounded - product) - error + (digits - int(rounded))) / power
    margin = guess * 1e-24
    return guess + rest if guess + (rest - margin) == guess + (rest + margin) else np.nan


@_step
def _number(data: Bytes, start: int) -> tuple[int, int, float]:
    negative = _at(data, start) == _MINUS
    first = start + negative
    at, digits = _digits(data, first, 0)
    count, kind, decimals = at - first, INTEGER, 0
    if count == 0 or (count > 1 and _at(data, first) == _ZERO):
        return _DECLINED, kind, 0.0
    if _at(data, at) == _POINT:
        point, count = at + 1, count if digits or count > 1 else 0
        at, digits = _digits(data, point, digits)
        kind, decimals = FLOAT, at - point
        if decimals == 0:
            return _DECLINED, kind, 0.0
        while count == 0 and at - point > _MOST_DIGITS and _at(data, point) == _ZERO:
            point += 1
        count += at - point
    if _at(data, at) | _SPACE == _E:
        sign = _at(data, at + 1)
        first = at + 1 + (sign in (_MINUS, _PLUS))
        at, exponent = _digits(data, first, 0)
        if not 0 < at - first <= 3:
            return _DECLINED, kind, 0.0
        kind, decimals = FLOAT, decimals + (exponent if sign == _MINUS else -exponent)
    if kind == INTEGER and (count > _MOST_DIGITS + 2 or (negative and digits == 0)):
        return _DECLINED, kind, 0.0
    if count > _MOST_DIGITS or not 0 <= decimals < len(_EXACT_POWERS):
        return at, kind, np.nan
    return at, kind, (1 - 2 * negative) * _divided(digits, _EXACT_POWERS[decimals])


@_step
def _scalar(data: Bytes, at: int) -> tuple[int, int, float]:
    """Where the value ends, its kind and its number."""
    if _at(data, at) == _QUOTE:
        end, kind = _text(data, at)
        return end, kind, 1.0
    if _at(data, at) <= _ZERO + 9:
        return _number(data, at)
    for word in range(len(_WORDS)):
        length = 0
        while _WORDS[word, length] and _WORDS[word, length] == _at(data, at + length):
            length += 1
        if not _WORDS[word, length]:
            return at + length, TRUTH if word else NULL, 1.0 if word == 1 else 0.0
    return _DECLINED, NULL, 0.0


@_step
def _key(fields: Names, data: Bytes, at: int, parent: int, before: int) -> tuple[int, int]:
    """Where the key ends, and its field. Most often it follows the field that it did last time."""
    field = fields.rows[np.uint64(before)]["next"]
    name = fields.rows[np.uint64(field)]
    if field != ROOT and name["parent"] == parent and _same(data, name, at):
        return at + name["end"] - name["start"], field
    if _at(data, at) != _QUOTE:
        return _DECLINED, ROOT
    end, kind = _text(data, at)
    field = _number_of(fields, data, parent, at, end) if end >= 0 and kind == TEXT else _DECLINED
    if field < 0:
        return _DECLINED, ROOT
    fields.rows[before]["next"] = field
    return end, field


@_step
def _record(
    data: Bytes,
    at: int,
    row: int,
    fields: Names,
    entries: NDArray[np.void],
    count: int,
    stack: Indexes,
) -> tuple[int, int]:
    """Where the object ends, and the count of entries. A list is one, whatever it holds."""
    at, full = _skip_space(data, at), min(len(entries), count + MAX_CONTEXT_FEATURES)
    if _at(data, at) != _BRACE:
        return _DECLINED, count
    depth, opener, parent, field, lists, is_first = 0, _BRACE, ROOT, ROOT, 0, True
    at = _skip_space(data, at + 1)
    while True:
        if _at(data, at) == opener + _TO_CLOSING:
            at = _skip_space(data, at + 1)
            if depth == 0:
                return at, count
            depth, lists, is_first = depth - 1, lists - (opener == _BRACKET), False
            opener, parent = stack[depth, 0], stack[depth, 1]
            if not lists:
                entries[stack[depth, 2]]["end"] = at
            continue
        if not is_first:
            if _at(data, at) != _COMMA:
                return _DECLINED, count
            at = _skip_space(data, at + 1)
        if opener == _BRACE:
            at, field = _key(fields, data, at, parent, field)
            if at < 0 or (not lists and fields.rows[np.uint64(field)]["row"] == row):
                return _DECLINED, count
            fields.rows[np.uint64(field)]["row"] = row
            at = _skip_space(data, at)
            if _at(data, at) != _COLON:
                return _DECLINED, count
            at = _skip_space(data, at + 1)
        is_first = _at(data, at) | _SPACE == _BRACE
        if is_first:
            end, kind, number = at + 1, OBJECT if _at(data, at) == _BRACE else LIST, 0.0
        else:
            end, kind, number = _scalar(data, at)
        if end < 0 or count == full or depth + is_first == MAX_DEPTH:
            return _DECLINED, count
        # It may be out of range, and has no entry to say so.
        if lists and kind == FLOAT and np.isnan(number):
            return _DECLINED, count
        if not lists:
            entry = entries[np.uint64(count)]
            entry["number"], entry["start"], entry["end"] = number, at, end
            entry["field"], entry["kind"] = field, kind
            count += 1
        if is_first:
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = opener, parent, count - 1
            depth, opener, parent, lists = depth + 1, _at(data, at), field, lists + (kind == LIST)
        at = _skip_space(data, end)


@_loop
def count_colons(data: Bytes) -> int:
    count = np.int32(0)
    for at in range(len(data)):
        count = np.int32(count + (data[at] == _COLON))
    return int(count)


@_loop
def scan(
    data: Bytes,
    ends: NDArray[np.int64],
    fields: Names,
    entries: NDArray[np.void],
    starts: NDArray[np.int64],
    taken: NDArray[np.bool_],
    stack: Indexes,
) -> None:
    """Row i gets the entries from `starts[i]` up to `starts[i + 1]`: none, if it is declined."""
    for row in range(len(ends)):
        at = ends[row - 1] + 1 if row else 0
        end, count = _record(data, at, row, fields, entries, starts[row], stack)
        taken[row] = end == ends[row]
        starts[row + 1] = count if taken[row] else starts[row]


@_loop
def take_stock(entries: NDArray[np.void], unread: Indexes) -> tuple[int, int]:
    """List the numbers that are left to Python. Return their count, and that of the texts."""
    count = texts = 0
    for place in range(len(entries)):
        texts += entries[place]["kind"] & (TEXT | ESCAPED) != 0
        if np.isnan(entries[place]["number"]):
            unread[count] = place
            count += 1
    return count, texts


@_loop
def renumber(codes: Indexes, new: Indexes) -> None:
    for place in range(len(codes)):
        codes[place] = new[np.uint64(codes[place])]


@_loop
def locate(
    entries: NDArray[np.void], starts: NDArray[np.int64], column_of: Indexes, places: Indexes
) -> None:
    for row in range(len(starts) - 1):
        for place in range(starts[row], starts[row + 1]):
            column = column_of[entries[np.uint64(place)]["field"]]
            if column >= 0:
                places[column, row] = place


@_loop
def copy_texts(data: Bytes, starts: Indexes, ends: Indexes, separator: int, copy: Bytes) -> int:
    """Return how much of `copy` is filled."""
    filled = 0
    for index in range(len(starts)):
        for at in range(0 if ends[index] else len(NOTHING)):
            copy[filled] = NOTHING[at]
            filled += 1
        for at in range(starts[index], ends[index]):
            copy[np.uint64(filled)] = _at(data, at)
            filled += 1
        copy[filled] = separator
        filled += 1
    return filled


@_loop
def number_texts(data: Bytes, starts: Indexes, ends: Indexes, names: Names, codes: Indexes) -> None:
    for index in range(len(starts)):
        codes[index] = _number_of(names, data, int(ROOT), int(starts[index]), int(ends[index])) - 1


@_loop
def gather_features(
    data: Bytes,
    entries: NDArray[np.void],
    starts: NDArray[np.int64],
    is_feature: NDArray[np.bool_],
    taken: NDArray[np.bool_],
    categories: Names,
    into: tuple[NDArray[np.int64], Indexes, NDArray[np.float64], NDArray[np.bool_]],
) -> None:
    """A number's code is its field, and those of categories follow. A list declines its row."""
    ends, codes, values, used = into
    for row in range(len(taken)):
        count = ends[row]
        for place in range(starts[row], starts[row + 1] if taken[row] else 0):
            entry = entries[np.uint64(place)]
            code: Any = np.int64(entry["field"])
            if not is_feature[entry["field"]] or entry["kind"] & (NULL | OBJECT):
                continue
            if entry["kind"] == LIST:
                taken[row], count = False, ends[row]
                break
            if entry["kind"] & (TEXT | ESCAPED):
                start, end = entry["start"], entry["end"]
                code = len(is_feature) + _number_of(categories, data, code, start, end) - 1
            codes[np.uint64(count)], values[np.uint64(count)] = code, entry["number"]
            count += 1
        ends[row + 1] = count
        for place in range(ends[row], count):
            used[np.uint64(codes[np.uint64(place)])] = True
