"""Dates in spellings other than ISO 8601. Whether a day comes before its month is never guessed."""

import functools
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stream_bandit.errors import InputError, quote
from stream_bandit.features.arrow import from_texts
from stream_bandit.times import parse_time

# 01/03/2026, 1-3-26 or 01.03.2026, anywhere in the text.
_NUMERIC = r"(?:^|[^\d:./-])(?P<a>\d\d?)(?P<mark>[./-]) ?(?P<b>\d\d?)[./-] ?(?P<year>\d{4}|\d\d)\b"
_NUMERIC_DATE = re.compile(_NUMERIC)
_YEAR_FIRST = re.compile(r"\d{4}[-/. ](\d\d?)[-/. ]")
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.I)
_CLOCK = re.compile(r"(?<![\d:+-])(\d\d?):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?")
_ZONE_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC) ?(?=[-+]\d)")
_UNLIKE_DAYS = datetime(2000, 1, 1), datetime(2004, 3, 3)


def has_numeric_dates(column: Any) -> bool:
    return bool(_numeric_dates(column))


def _numeric_dates(column: Any) -> list[str]:
    if isinstance(column, list):
        column = from_texts([cell for cell in column if isinstance(cell, str)])
    if column.type != pa.string():
        return []
    found = pc.extract_regex(column, f"(?P<date>{_NUMERIC})").drop_null()
    return list(found.field("date").unique().to_pylist())


def is_day_first(columns: Iterable[Any], subject: str) -> bool:
    """Settle the order from all of a column's cells, or say that it cannot be settled."""
    proofs: dict[bool, str] = {}
    doubt = ""
    for column in columns:
        for found in filter(None, map(_NUMERIC_DATE.search, _numeric_dates(column))):
            first, second, dotted = int(found["a"]), int(found["b"]), found["mark"] == "."
            if first <= 12 < second <= 31:
                proofs.setdefault(False, found[0])
            # 13/03/26 may also start with its year.
            elif second <= 12 < first <= 31 and (dotted or len(found["year"]) == 4):
                proofs.setdefault(True, found[0])
            elif not dotted and (first != second or len(found["year"]) == 2):
                doubt = doubt or found[0]
    if len(proofs) > 1:
        raise InputError(
            f"{subject} has both {quote(proofs[True])} and {quote(proofs[False])}; "
            "write all dates one way, or give --time-format"
        )
    if doubt and not proofs:
        raise InputError(
            f"{subject} has dates such as {quote(doubt)}, whose order of day and month is in "
            "doubt; give --time-format, such as '%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'"
        )
    return next(iter(proofs), True)


def parse_date(text: str, day_first: bool) -> float | None:
    """Return Unix seconds, or None unless the text has a year, a month and a day.

    >>> parse_date("1 Mar 2026 9:00 AM", False) == parse_date("01.03.2026 10:00 GMT+1", True)
    True
    """
    past_the_hour = 0.0
    # The parser is slow, so it sees each hour once.
    if clock := _CLOCK.search(text):
        past_the_hour = 60 * int(clock[2]) + float((clock[3] or "0").replace(",", "."))
        text = f"{text[: clock.start()]}{clock[1]}:00:00{text[clock.end() :]}"
    hour = _parse_hour(text, day_first)
    return None if hour is None else hour + past_the_hour


@functools.lru_cache(1 << 14)
def _parse_hour(text: str, day_first: bool) -> float | None:
    from dateutil import parser

    numeric, year_first = _NUMERIC_DATE.search(text), _YEAR_FIRST.match(text)
    month = numeric["b" if day_first else "a"] if numeric else year_first and year_first[1]
    if len(text) > 100 or not (month or _MONTH_NAME.search(text)):
        return None
    # To dateutil, as to POSIX, GMT+1 is west of Greenwich.
    text = _ZONE_BEFORE_OFFSET.sub("", text)
    try:
        one, other = (
            parser.parse(text, default=day, dayfirst=bool(numeric and day_first), tzinfos=_offset)
            for day in _UNLIKE_DAYS
        )
        if one != other or (month and one.month != int(month)):
            return None
        return parse_time(one)
    except ValueError, ArithmeticError:
        return None


def _offset(name: str | None, seconds: int | None) -> Any:
    if name and seconds is None:
        raise ValueError("a name such as CST stands for several zones")
    return seconds
