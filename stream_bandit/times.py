"""Durations and moments as users write them. Inside the product both are seconds."""

import math
import re
from datetime import UTC, datetime, timedelta
from numbers import Real

from stream_bandit.errors import InputError, quote

Duration = str | float | timedelta
Moment = str | float | datetime

_UNITS = {"d": 86_400.0, "h": 3_600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_DURATION = re.compile(r"(\d+\.?\d*|\.\d+)\s*(ms|s|m|h|d)?")
_UNIX_TIME = re.compile(r"\d+(\.\d*)?")
# As seconds this is the year 5138, and as milliseconds 1973: no real time is in doubt.
MILLISECONDS_FROM = 1e11
_LAST_MOMENT = 253_402_300_799.0  # the end of the year 9999


def parse_duration(value: object) -> float:
    """Return the seconds in `250ms`, `30s`, `10m`, `2h`, `7d`, `inf`, a number or a timedelta.

    >>> parse_duration("10m")
    600.0
    """
    seconds = math.nan
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, Real) and not isinstance(value, bool):
        seconds = float(value)
    elif isinstance(value, str):
        text = value.strip().lower()
        if text == "inf":
            seconds = math.inf
        elif match := _DURATION.fullmatch(text):
            seconds = float(match[1]) * _UNITS[match[2] or "s"]
    if not seconds >= 0:
        raise InputError(
            f"is {quote(value)}, expected a duration such as 250ms, 30s, 10m, 2h, 7d or inf"
        )
    return seconds


def format_duration(seconds: float) -> str:
    """Write a duration so that `parse_duration` reads it back, in the largest unit that fits.

    >>> format_duration(630), format_duration(7200)
    ('630s', '2h')
    """
    if math.isinf(seconds):
        return "inf"
    for unit, size in _UNITS.items():
        if seconds >= size and seconds % size == 0:
            return f"{seconds / size:.0f}{unit}"
    return f"{round(seconds, 3):.15g}s"


def parse_time(value: object) -> float:
    """Return the Unix seconds in ISO 8601 (UTC if it has no zone), seconds or milliseconds.

    >>> parse_time("2026-03-01T09:00:00Z") == parse_time(1772355600000)
    True
    """
    moment = value
    try:
        if isinstance(value, str):
            text = value.strip()
            moment = float(text) if _UNIX_TIME.fullmatch(text) else datetime.fromisoformat(text)
        if isinstance(moment, datetime):
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        elif isinstance(moment, float | int | Real) and not isinstance(moment, bool):
            seconds = float(moment)
            seconds /= 1000 if seconds >= MILLISECONDS_FROM else 1
        else:
            seconds = math.nan
    except ValueError, OverflowError:
        seconds = math.nan
    if not 0 <= seconds <= _LAST_MOMENT:
        raise InputError(
            f"is {quote(value)}, expected ISO 8601 or Unix seconds or milliseconds, from 1970 on"
        )
    return seconds


def format_time(seconds: float) -> str:
    """Write Unix seconds as ISO 8601 in UTC, to the millisecond."""
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
