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
    #: A class of `style.css`: "main" or "base".
    tone: str = "main"


class Range(NamedTuple):
    label: str
    value: float
    low: float
    high: float
    note: str = ""
    tone: str = "main"


class Pair(NamedTuple):
    """Two shares side by side."""

    label: str
    base: float
    main: float
