"""Records from their columns."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

from stream_bandit.events.records import PlainRecord


def records_of(*columns: Iterable[Any]) -> list[PlainRecord]:
    """A named tuple's own constructor runs in Python, and takes twice as long."""
    return list(map(tuple.__new__, repeat(PlainRecord), zip(*columns, strict=True)))
