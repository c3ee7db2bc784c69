"""Dotted paths to the fields of an event, as settings give them."""

from collections.abc import Collection, Mapping
from typing import Any

from stream_bandit.errors import InputError, quote


def check_path(path: Any) -> str:
    if not (isinstance(path, str) and path.isprintable() and path) or set(path) & set('"\\'):
        raise InputError(f"has {quote(path)}, expected the name or dotted path of a JSON field")
    return path


def split_commas(value: Any) -> Any:
    """Each text of a list may hold several entries, as one flag or a variable does."""
    if not isinstance(value, str | list | tuple):
        return value
    entries: list[Any] = []
    for each in [value] if isinstance(value, str) else value:
        entries += map(str.strip, each.split(",")) if isinstance(each, str) else [each]
    return entries


def parse_paths(value: Any) -> tuple[str, ...]:
    if not isinstance(paths := split_commas(value), list):
        raise InputError(f"is {quote(value)}, expected a list of fields")
    return tuple(sorted(set(map(check_path, paths))))


def is_under(path: str, parent: str) -> bool:
    return path == parent or path.startswith(f"{parent}.")


def without(value: Any, paths: Collection[str]) -> Any:
    """An object less the fields at these paths and all under them. `value` is not changed.

    >>> without({"user": {"mail": "a@b", "age": 3}, "ip.v4": "x"}, ["user.mail", "ip"])
    {'user': {'age': 3}}
    """
    if isinstance(value, list | tuple):
        return [without(each, paths) if isinstance(each, Mapping) else each for each in value]
    if not isinstance(value, Mapping):
        return value
    kept = dict(value)
    dotted = [key for key in kept if isinstance(key, str) and "." in key]
    for path in paths:
        kept.pop(path, None)
        for key in (path.partition(".")[0], *dotted):
            if key not in kept:
                continue
            if is_under(key, path):
                del kept[key]
            elif is_under(path, key):
                kept[key] = without(kept[key], [path[len(key) + 1 :]])
    return kept
