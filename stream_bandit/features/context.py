"""One context as named features. This defines the meaning; the fast paths must agree with it."""

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import xxhash

from stream_bandit.errors import InputError, quote

# A number is named by its field, and a category by its field and its value.
Name = str | tuple[str, str]
Flat = tuple[list[Name], list[float]]

MAX_DEPTH = 8
MAX_CONTEXT_FEATURES = 2_048
MAX_TEXT_LENGTH = 200
# Sums of weighted squares of such numbers are still far from overflow.
MAX_MAGNITUDE = 1e60

NUMBER_TYPES = (float, int, Real, np.bool_, Decimal)
_OBJECT_TYPES = (dict, Mapping)
_LIST_TYPES = (list, tuple, set, frozenset, np.ndarray)


def flatten(context: object) -> Flat:
    """Return the names and values of a context's features, or refuse it.

    >>> flatten({"device": "ios", "user": {"visits": 3, "age": None}})
    ([('device', 'ios'), 'user.visits'], [1.0, 3.0])
    """
    names: list[Name] = []
    values: list[float] = []
    if isinstance(context, _OBJECT_TYPES):
        _add_object(context, "", 1, names, values)
    elif isinstance(context, list | tuple | np.ndarray):
        _add_list(context, "", 1, names, values)
    else:
        raise InputError(f"context is {quote(context)}, expected an object or a list of numbers")
    _check_count(len(names))
    return names, values


def label(name: Name) -> str:
    return name if isinstance(name, str) else "=".join(name)


def field_of(name: Name) -> str:
    return name if isinstance(name, str) else name[0]


def text_hash(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass"))


def shorten(text: str) -> str:
    """Bound the length of a key or a category, keeping different ones apart."""
    if len(text) <= MAX_TEXT_LENGTH:
        return text
    return f"{text[: MAX_TEXT_LENGTH - 17]}…{text_hash(text):016x}"


def check_number(value: Any, what: str) -> float:
    if not isinstance(value, NUMBER_TYPES):
        raise InputError(f"{what} is {quote(value)}, expected a number")
    try:
        if abs(number := float(value)) <= MAX_MAGNITUDE:
            return number
    except OverflowError, ValueError, TypeError:
        number = float("inf")
    raise InputError(out_of_range(number, what))


def out_of_range(number: float, what: str) -> str:
    return f"{what} is {number:g}, expected a finite number within ±{MAX_MAGNITUDE:g}"


def place(name: Name) -> str:
    return f"context field {quote(label(name))}"


def too_many(count: int) -> str:
    return f"context has {count:,} features or more; the limit is {MAX_CONTEXT_FEATURES:,}"


def _check_count(count: int) -> None:
    if count > MAX_CONTEXT_FEATURES:
        raise InputError(too_many(count))


def _add_object(
    fields: Mapping[Any, Any], prefix: str, depth: int, names: list[Name], values: list[float]
) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"{place(prefix[:-1])} is nested past the limit of {MAX_DEPTH} levels")
    _check_count(len(fields) if len(fields) > len(names) else len(names))
    for key, value in fields.items():
        if type(key) is not str:
            if not isinstance(key, str | int | np.integer):
                raise InputError(f"context has the key {quote(key)}, expected a string")
            key = str(key)
        field = prefix + key
        if len(field) > MAX_TEXT_LENGTH:
            field = shorten(field)
        kind = type(value)
        if (kind is float or kind is int) and abs(value) <= MAX_MAGNITUDE:
            names.append(field)
            values.append(value if kind is float else float(value))
        elif kind is str and len(value) <= MAX_TEXT_LENGTH:
            names.append((field, value))
            values.append(1.0)
        elif isinstance(value, str):
            names.append((field, shorten(str.__str__(value))))
            values.append(1.0)
        elif isinstance(value, _OBJECT_TYPES):
            _add_object(value, field + ".", depth + 1, names, values)
        elif isinstance(value, _LIST_TYPES):
            _add_list(value, field, depth + 1, names, values)
        elif value is not None:
            values.append(check_number(value, place(field)))
            names.append(field)


def _add_list(items: Any, field: str, depth: int, names: list[Name], values: list[float]) -> None:
    what = place(field) if field else "context"
    if isinstance(items, np.ndarray) and items.ndim != 1:
        raise InputError(f"{what} is an array of shape {items.shape}, expected one dimension")
    _check_count(len(items))
    items = items.tolist() if isinstance(items, np.ndarray) else items
    present = [item for item in items if item is not None]
    if field and all(isinstance(item, str) for item in present):
        categories = dict.fromkeys(shorten(str.__str__(item)) for item in present)
        names.extend((field, category) for category in categories)
        values.extend([1.0] * len(categories))
    elif isinstance(items, list | tuple) and all(isinstance(v, NUMBER_TYPES) for v in present):
        numbered = {str(position): item for position, item in enumerate(items)}
        _add_object(numbered, field and field + ".", depth - 1, names, values)
    else:
        expected = "only numbers or only strings" if field else "only numbers"
        raise InputError(f"{what} is {quote(items)}, expected a list of {expected}")
