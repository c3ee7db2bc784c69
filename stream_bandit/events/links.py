"""What joins a reward to an impression under `join_on`: the values of the named fields."""

from collections.abc import Iterable, Sequence
from itertools import islice, permutations, product
from typing import Any

from stream_bandit.errors import InputError
from stream_bandit.events.binary import possible_ids
from stream_bandit.events.paths import ABSENT, Line, find, salvage
from stream_bandit.events.records import Record
from stream_bandit.ids import check_id

MAX_LINES = 10_000
_MOST_GUESSES = 1_000
_SEPARATOR = b"\xff"  # no UTF-8 text holds this byte


class MissingFieldError(InputError):
    """An event lacks a joined field, as a guest's order lacks its user."""


def link_of(document: dict[str, Any], paths: Sequence[str], line: Line | None = None) -> bytes:
    values = []
    for path in paths:
        value = find(document, path, line)
        if value is ABSENT or value is None or value == "":
            raise MissingFieldError(f"{path} is missing, so no reward can be joined to it")
        values.append(str(check_id(value, path)).encode())
    return _join(values)


def salvage_links(record: Record, paths: Sequence[str]) -> list[bytes]:
    """Every link that a record which does not parse may have had."""
    found = [dict.fromkeys(salvage(record.value or b"", path)) for path in paths]
    if not any(found):
        guesses = permutations(possible_ids(record), len(paths))
        return list(map(_join, islice(guesses, _MOST_GUESSES)))
    return list(map(_join, islice(product(*found), MAX_LINES)))


def no_link(*place: int) -> bytes:
    """A link that no impression has. Each place has its own, so that none of them grows hot."""
    return _join([b"", repr(place).encode()])


def _join(values: Iterable[bytes]) -> bytes:
    # With the last separator, a link of one field is no impression's id either.
    return _SEPARATOR.join(values) + _SEPARATOR
