"""What the macros of `charts.html` draw."""

from typing import NamedTuple


class Point(NamedTuple):
    x: float
    y: float
    low: float | None = None
    high: float | None = None


class Series(NamedTuple):
    name: str
    points: list[Point]
    #: A class of `style.css`: "main", "base", "good" or "unsure".
    tone: str = "main"


class Range(NamedTuple):
    label: str
    value: float | None  # None leaves the row without a mark
    low: float | None
    high: float | None
    note: str = ""
    tone: str = "main"
    share: float | None = None


class Pair(NamedTuple):
    """Two shares side by side."""

    label: str
    base: float
    main: float
