"""What one cell means. An error leaves out the subject, which the caller knows."""

import math
import re
from datetime import date, datetime
from decimal import Decimal

from stream_bandit.errors import InputError, quote
from stream_bandit.ids import Id, check_id, integer_or_text
from stream_bandit.times import parse_time

# What spreadsheets, R and databases write for no value.
MISSING = frozenset(["na", "n/a", "#n/a", "null", "none", "\\n"])
TRUTHS = {"true": 1.0, "false": 0.0}
ANSWERS = TRUTHS | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
ROUNDED_ID = r"^\d(?:[.,]\d+)?(?:E\+\d+)$|^\d\.\d+e\+\d+$"

_PLAIN_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.I)
_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.I)
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([,.'\s])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_YEAR_FIRST = re.compile(r"^(\d{4})/(\d\d)/(\d\d)")


class AmbiguousNumber(InputError):
    """The cell is a number, but which one is in doubt."""

    def __init__(self, cell: str, as_thousands: float) -> None:
        super().__init__(
            f"is {quote(cell)}, which may have thousands or decimals; "
            "save the file with decimal points and no thousands separators"
        )
        self.as_thousands = as_thousands


def parse_number(cell: object, decimal_comma: bool, words: dict[str, float]) -> float | None:
    """Return the number, or None for a cell that says there is none.

    >>> [parse_number(text, False, TRUTHS) for text in ["12,5", "1,234.5", "TRUE", "NA"]]
    [12.5, 1234.5, 1.0, None]
    """
    if cell is None:
        return None
    if isinstance(cell, int | float | Decimal):
        try:
            return float(cell)
        except OverflowError:
            return math.inf
    if isinstance(cell, str):
        text = cell.strip().lower().replace("\N{MINUS SIGN}", "-")
        if not text or text in MISSING:
            return None
        if text in words:
            return words[text]
        doubt = _THOUSANDS_OR_DECIMALS.fullmatch(text)
        if doubt and doubt[1] != ("," if decimal_comma else "."):
            raise AmbiguousNumber(cell, float(text.replace(doubt[1], "")))
        if _PLAIN_NUMBER.fullmatch(text) or _COMMA_NUMBER.fullmatch(text):
            return float(text.replace(",", "."))
        if grouped := _GROUPED.fullmatch(text):
            return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}")
    raise InputError(f"is {quote(cell)}, expected a number")


def parse_moment(cell: object, time_format: str | None) -> float:
    """Return Unix seconds, from ISO 8601, a Unix time or the given format."""
    if cell is None:
        raise InputError("is empty, expected a time")
    if time_format and isinstance(cell, str | int):
        try:
            return parse_time(datetime.strptime(str(cell), time_format))
        except ValueError, re.error:
            raise InputError(f"is {quote(cell)}, expected the format {time_format}") from None
    if isinstance(cell, date):
        cell = cell.isoformat()
    elif isinstance(cell, str):
        cell = _YEAR_FIRST.sub(r"\1-\2-\3", cell.removesuffix(" UTC"))
    try:
        return parse_time(cell)
    except InputError as error:
        raise InputError(f"{error}; for another spelling, give --time-format") from None


def parse_id(cell: object, untyped: bool) -> Id:
    """Return an id. Untyped text is an integer only if it is spelled exactly like one.

    >>> parse_id("7", True), parse_id("007", True), parse_id(7.0, False)
    (7, '007', 7)
    """
    if cell is None:
        raise InputError("is empty, expected an id")
    if isinstance(cell, float | Decimal) and math.isfinite(cell) and cell == int(cell):
        if isinstance(cell, float) and abs(cell) >= 2**53:
            raise InputError(rounded_id(cell))
        cell = int(cell)
    elif untyped and isinstance(cell, str):
        if re.search(ROUNDED_ID, cell):
            raise InputError(rounded_id(cell))
        cell = integer_or_text(cell)
    try:
        return check_id(cell, "")
    except InputError as error:
        raise InputError(str(error).lstrip()) from None


def rounded_id(cell: object) -> str:
    return f"is {quote(cell)}, an id that lost its last digits; export the column as text"
