"""Finding fields in JSON by their dotted paths."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, TypedDict

import msgspec

from stream_bandit.errors import InputError

ABSENT: Any = msgspec.UNSET
# One line of an order: the element that stands in for each list, by the list's `id`.
Line = dict[int, Any]
_JSON_ID = rb'\s*:\s*("(?:[^"\\]|\\.){1,6000}"|-?\d{1,40}(?=(?:\.0+)?(?![\d.eE])))'


def document_reader(paths: Iterable[str]) -> Callable[[bytes], dict[str, Any]]:
    """Reads of a JSON object only the fields in which these paths may start."""
    heads = {head for path in paths for head in accumulate(path.split("."), "{}.{}".format)}
    needed = TypedDict("needed", dict.fromkeys(heads, Any), total=False)  # type: ignore[misc]
    return msgspec.json.Decoder(needed).decode  # type: ignore[return-value]


def find(value: Any, path: str, line: Line | None = None) -> Any:
    """The field at a path, or `ABSENT`. A name that itself holds the dots wins.

    >>> find({"item": {"sku": 7}}, "item.sku"), find({"item.sku": 8}, "item.sku")
    (7, 8)
    """
    value, rest = _follow(value, path, line)
    return ABSENT if rest else value


def _follow(value: Any, path: str, line: Line | None) -> tuple[Any, str]:
    """Go as far as objects lead. Return what is there, and the rest of the path."""
    while path and type(value) is dict:
        if path in value:
            value, path = value[path], ""
        else:
            head, _, path = path.partition(".")
            value = value.get(head, ABSENT)
        if line and type(value) is list:
            value = line.get(id(value), value)
    return value, path


def lines(document: dict[str, Any], paths: Sequence[str], line: Line) -> Iterator[Line]:
    """One line for each element of the list that the paths go through, or just one without."""
    stops = {id(stop): stop for stop, _ in (_follow(document, p, line) for p in paths)}
    lists = [stop for stop in stops.values() if type(stop) is list]
    if len(lists) > 1:
        raise InputError(f"{', '.join(paths)} go through different lists, expected one")
    if not lists:
        yield line
        return
    for element in lists[0]:
        if type(element) is list:
            raise InputError(f"{', '.join(paths)} go through a list of lists")
        yield from lines(document, paths, line | {id(lists[0]): element})


def salvage(value: bytes, path: str) -> Iterator[bytes]:
    """The ids that seem to stand at a path, in JSON that does not parse."""
    *parents, leaf = [path] if f'"{path}"'.encode() in value else path.split(".")
    start = 0
    for parent in parents:
        start = max(start, value.find(f'"{parent}"'.encode(), start))
    for found in re.compile(re.escape(f'"{leaf}"').encode() + _JSON_ID).finditer(value, start):
        try:
            yield str(msgspec.json.decode(found[1])).encode()
        except ValueError:
            continue
