"""Columns that are no features by their look: row numbers, ids and times."""

import re
from itertools import pairwise
from typing import Any

_UUID = re.compile(r"\{?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\}?", re.I)
_DATE = re.compile(
    r"(\w{3,9},? )?(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[ -][a-z]{3,9}[ -]\d\d(\d\d)?|[a-z]{3,9} \d\d?, \d{4})(,?[ T]\d.*)?",
    re.I,
)
# Seconds, or thousandths of them and so on, from 2011 to 2039.
_UNIX_TIME = re.compile(r"(1[3-9]|2[01])\d{8}(\d{3}){0,3}(\.\d+)?")
_WHOLE = re.compile(r"\d{1,30}")
_NUMBER = re.compile(r"[-+]?[\d.,\s']+(e[-+]?\d+)?", re.I)
_ROWS_TO_SEE_COUNTING = 10
_ROWS_TO_SEE_UNIQUENESS = 50
_DIGITS_OF_AN_ID = 9


def unfit_look(cells: list[Any]) -> str | None:
    """Say what a column's first cells look like, if that is no feature.

    >>> unfit_look(list(range(20))), unfit_look(["2026-03-01"]), unfit_look([3, 1, 2])
    ('row numbers', 'times', None)
    """
    texts = [str(cell) for cell in cells if type(cell) in (str, int, float)]
    if not texts:
        return None
    if all(map(_DATE.fullmatch, texts)) or all(map(_UNIX_TIME.fullmatch, texts)):
        return "times"
    if len(set(texts)) < 0.98 * len(texts):
        return None
    many = len(texts) >= _ROWS_TO_SEE_UNIQUENESS
    if all(map(_WHOLE.fullmatch, texts)):
        steps = {int(after) - int(before) for before, after in pairwise(texts)}
        if (steps == {1} and len(texts) >= _ROWS_TO_SEE_COUNTING) or (many and min(steps) > 0):
            return "row numbers"
        lengths = set(map(len, texts))
        is_code = min(lengths) >= _DIGITS_OF_AN_ID and len(lengths) == 1
        return "ids" if many and (is_code or any(re.match(r"0\d", t) for t in texts)) else None
    is_text = 2 * sum(bool(_NUMBER.fullmatch(text)) for text in texts) < len(texts)
    return "ids" if (many and is_text) or all(map(_UUID.fullmatch, texts)) else None
