"""What a column is by its look: numbers, categories, or no feature at all."""

import re
from itertools import pairwise
from typing import Any

import pyarrow.compute as pc

from stream_bandit.errors import InputError, quote
from stream_bandit.features.arrow import from_texts
from stream_bandit_connectors.files import cells
from stream_bandit_connectors.files.block import SAMPLE_CELLS, Block
from stream_bandit_connectors.files.columns import cast_numbers

_UUID = re.compile(r"\{?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\}?", re.I)
_DATE = re.compile(
    r"(\w{3,9},? )?(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[ -][a-z]{3,9}[ -]\d\d(\d\d)?|[a-z]{3,9} \d\d?, \d{4})(,?[ T]\d.*)?",
    re.I,
)
# Seconds, or thousandths of them and so on, from 2011 to 2039.
_UNIX_TIME = re.compile(r"(1[3-9]|2[01])\d{8}(\d{3}){0,3}(\.\d+)?")
_WHOLE = re.compile(r"\d{1,30}")
_DECIMAL = re.compile(r"-?\d+(\.\d+)?")
_NUMBER = re.compile(r"[-+]?[\d.,\s']+(e[-+]?\d+)?", re.I)
# Digits that name something: a leading zero, or more of them than a double holds.
_CODE = r"^(0\d+|\d{16,})$"
_AMOUNT = re.compile(r"-?[$€£¥]\s?-?\d[\d.,\s]*|-?\d[\d.,\s]*([%$€£¥]|\s[^\W\d]{1,3})")
_ROWS_TO_SEE_COUNTING = 10
_ROWS_TO_SEE_UNIQUENESS = 50
_DIGITS_OF_AN_ID = 9


def looks_numeric(path: str, block: Block, name: str, flag: str) -> bool | None:
    """Whether at least half of a text column's cells are numbers; None while there is no value."""
    texts = block.column(name).drop_null()
    if pc.any(pc.match_substring_regex(texts, _CODE)).as_py():
        return False
    if len(texts) and cast_numbers(texts[:SAMPLE_CELLS], block.decimal_comma) is not None:
        return True
    texts = texts.filter(pc.invert(pc.is_in(pc.utf8_lower(texts), from_texts(list(cells.MISSING)))))
    if not (sample := texts[:SAMPLE_CELLS].to_pylist()):
        return None
    amounts = [text for text in sample if _AMOUNT.fullmatch(text)]
    if 2 * len(amounts) > len(sample):
        raise InputError(
            f"{path}: {name} has numbers with a unit, such as {quote(amounts[0])}; "
            f"remove the unit, or give --{flag} {quote(name)}"
        )
    return 2 * sum(_is_number(text, block.decimal_comma) for text in sample) >= len(sample)


def are_quoted_decimals(sample: list[Any]) -> bool:
    texts = [cell for cell in sample if isinstance(cell, str) and _DECIMAL.fullmatch(cell)]
    return len(texts) == len(sample) and any("." in text for text in texts)


def _is_number(text: str, decimal_comma: bool) -> bool:
    try:
        cells.parse_number(text, decimal_comma, cells.TRUTHS)
    except InputError as error:
        return isinstance(error, cells.AmbiguousNumber)
    return True


def unfit_look(sample: list[Any]) -> str | None:
    """Say what a column's first cells look like, if that is no feature.

    >>> unfit_look(list(range(20))), unfit_look(["2026-03-01"]), unfit_look([3, 1, 2])
    ('row numbers', 'times', None)
    """
    texts = [str(cell) for cell in sample if type(cell) in (str, int, float)]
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
