"""Whole columns as numbers, times and ids.

Arrow converts a clean column at once. Any other goes through `cells`, once for each distinct
value, and its invalid rows get a reason.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_bandit.errors import InputError, quote
from stream_bandit.features.arrow import from_doubles, from_texts, is_present, stored, to_doubles
from stream_bandit.ids import MAX_ID_LENGTH, Coded, Id, IdColumn
from stream_bandit.times import MILLISECONDS_FROM
from stream_bandit_connectors.files import cells, dates
from stream_bandit_connectors.files.block import Block, Column, Reasons, holds
from stream_bandit_connectors.files.decimals import read_decimals

_WHOLE = re.compile(r"(0|[1-9]\d*)(\.0)?")
# The years 2000 to 2099.
_DATES_AS_NUMBERS = {
    (36_526, 73_051): "which look like a spreadsheet's day numbers: save them as dates",
    (20_000_101, 21_000_101): "which look like dates: give --time-format %Y%m%d",
}


def read_numbers(
    block: Block, name: str, reasons: Reasons, words: dict[str, float] = cells.TRUTHS
) -> Any:
    """Return an Arrow array of doubles, null where a cell is empty or invalid."""
    column = block.column(name)
    if (numbers := cast_numbers(column, block.decimal_comma)) is not None:
        return numbers
    values, codes = parse_distinct(column, lambda cell: block.number(cell, words), name, reasons)
    is_absent = np.array([value is None for value in values], bool)
    return from_doubles(np.array(values, np.float64)[codes], is_absent[codes])


def cast_numbers(column: Column, decimal_comma: bool) -> Any:
    """Return the column as doubles, or None if a cell needs a closer look."""
    if isinstance(column, list):
        return None
    if column.type == pa.float64():
        return column
    if decimal_comma:
        if pc.any(pc.match_substring(column, ".")).as_py():
            return None
        column = pc.replace_substring(column, ",", ".")
    if column.type == pa.string() and (numbers := read_decimals(column)) is not None:
        return numbers
    with suppress(pa.ArrowException):
        return column.cast(pa.float64(), safe=False)
    return None


def read_rewards(block: Block, name: str, reasons: Reasons) -> NDArray[np.float64]:
    numbers = read_numbers(block, name, reasons, cells.ANSWERS)
    rewards = to_doubles(numbers)
    _refuse(~np.isfinite(rewards), block, name, "a finite number", reasons)
    return rewards


def read_propensities(block: Block, name: str, reasons: Reasons) -> NDArray[np.float64]:
    """An empty cell gives NaN."""
    numbers = read_numbers(block, name, reasons, {})
    values = to_doubles(numbers)
    invalid = is_present(numbers) & ~((values > 0) & (values <= 1))
    _refuse(invalid, block, name, "a probability above 0 and at most 1", reasons)
    return values


def read_positions(block: Block, name: str, reasons: Reasons) -> NDArray[np.float64]:
    """An empty cell gives NaN."""
    values = to_doubles(read_numbers(block, name, reasons, {}))
    _refuse(np.isinf(values), block, name, "a finite number", reasons)
    return values


def read_times(
    block: Block,
    name: str,
    reasons: Reasons,
    time_format: str | None,
    day_first: Callable[[], bool],
) -> NDArray[np.float64]:
    column = block.column(name)
    if not time_format and (seconds := _cast_times(column)) is not None:
        return seconds
    if not isinstance(column, list) and pa.types.is_timestamp(column.type):
        column = column.cast(pa.string())  # nanoseconds and far years fit no datetime
        time_format = None
    in_order = not time_format and dates.has_numeric_dates(column) and day_first()

    def parse(cell: object) -> float:
        try:
            return cells.parse_moment(cell, time_format)
        except InputError:
            spelled = isinstance(cell, str) and not time_format
            if not spelled or (seconds := dates.parse_date(str(cell), in_order)) is None:
                raise
            return seconds

    values, codes = parse_distinct(column, parse, name, reasons)
    return np.array(values, np.float64)[codes]


def refuse_dates_as_numbers(block: Block, name: str, path: str) -> None:
    """As Unix times, these would all fall within days of each other in 1970."""
    seconds = read_times(block, name, {}, None, lambda: True)
    seconds = seconds[~np.isnan(seconds)]
    for (lowest, highest), advice in _DATES_AS_NUMBERS.items():
        if len(seconds) and lowest <= seconds.min() and seconds.max() < highest:
            raise InputError(f"{path}: {quote(name)} has times such as {seconds[0]:.10g}, {advice}")


def _cast_times(column: Column) -> NDArray[np.float64] | None:
    if isinstance(column, list) or column.null_count or pa.types.is_boolean(column.type):
        return None
    seconds: NDArray[np.float64] | None = None
    # A cast that fails does so slowly, so each is first tried on one cell.
    if cast_numbers(column[:1], False) is not None:
        if (numbers := cast_numbers(column, False)) is not None:
            seconds = to_doubles(numbers)
            seconds = np.where(seconds >= MILLISECONDS_FROM, seconds / 1000, seconds)
    else:
        for kind in (pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in ("UTC", None)):
            with suppress(pa.ArrowException):
                column[:1].cast(kind)
                ticks = stored(column.cast(kind), np.int64)
                seconds = (ticks // 1000 if kind.unit == "ns" else ticks) / 1e6
                break
    in_range = seconds is not None and np.all((seconds >= 0) & (seconds < MILLISECONDS_FROM))
    return seconds if in_range else None


def read_actions(block: Block, name: str, reasons: Reasons, strip_point: bool) -> IdColumn:
    column = block.column(name)
    if strip_point:
        column = _without_point(column)
    values, codes = parse_distinct(
        column, lambda cell: cells.parse_id(cell, block.untyped), name, reasons
    )
    # An invalid row is never used, but an `IdColumn` holds valid ids only.
    distinct = IdColumn.of(0 if value is None else value for value in values)
    return IdColumn(distinct.values, distinct.codes[codes])


def read_optional_ids(block: Block, name: str, reasons: Reasons) -> Coded[Id | None]:
    """An empty cell gives None."""
    column = block.column(name)
    if holds_whole_numbers(block, name):
        column = _without_point(column)

    def parse(cell: object) -> Id | None:
        return None if cell is None or cell == "" else cells.parse_id(cell, block.untyped)

    values, codes = parse_distinct(column, parse, name, reasons)
    distinct = Coded.of(values)
    return Coded(distinct.values, distinct.codes[codes])


def _without_point(column: Column) -> Column:
    if not holds(column, b"."):
        return column
    return pc.replace_substring_regex(column, r"^(\d+)\.0$", r"\1")


def holds_whole_numbers(block: Block, name: str) -> bool:
    """Whether 12.0 can only mean 12, as pandas writes integers in a column that has a gap."""
    return block.untyped and all(
        _WHOLE.fullmatch(text) for text in block.column(name).drop_null().unique().to_pylist()
    )


def read_event_ids(block: Block, name: str, reasons: Reasons) -> Any:
    """Return an Arrow array of strings, null where a cell is empty or invalid."""
    column = block.column(name)
    if not block.is_json and (column.type == pa.string() or pa.types.is_integer(column.type)):
        texts = column.cast(pa.string())
        lengths = pc.min_max(pc.binary_length(texts)).as_py()
        is_odd = lengths["min"] == 0 or (lengths["max"] or 0) > MAX_ID_LENGTH
        if not is_odd and holds(texts, b"+"):
            is_odd = pc.any(pc.match_substring_regex(texts, cells.ROUNDED_ID)).as_py()
        if not is_odd:
            return texts

    def parse(cell: object) -> str | None:
        return None if cell is None or cell == "" else str(cells.parse_id(cell, block.untyped))

    values, codes = parse_distinct(column, parse, name, reasons)
    return from_texts(values, codes)


def parse_distinct(
    column: Column, parse: Callable[[Any], Any], name: str, reasons: Reasons
) -> tuple[list[Any], NDArray[np.int64]]:
    """Return parsed values, None for an invalid one, and for each row the index of its own."""
    if isinstance(column, list) or pa.types.is_nested(column.type):
        distinct = column if isinstance(column, list) else column.to_pylist()
        codes = np.arange(len(distinct))
    else:
        encoded = column.dictionary_encode(null_encoding="encode")
        distinct, codes = encoded.dictionary.to_pylist(), stored(encoded.indices, np.int32)
    values: list[Any] = []
    errors = {}
    for code, cell in enumerate(distinct):
        try:
            values.append(parse(cell))
        except InputError as error:
            values.append(None)
            errors[code] = f"{name} {error}"
    for row in np.flatnonzero(np.isin(codes, list(errors))).tolist() if errors else ():
        reasons.setdefault(row, errors[codes[row]])
    return values, codes


def _refuse(
    invalid: NDArray[np.bool_], block: Block, name: str, expected: str, reasons: Reasons
) -> None:
    if invalid.any():
        column = block.column(name)
        for row in np.flatnonzero(invalid).tolist():
            cell = column[row] if block.is_json else column[row].as_py()
            found = "empty" if cell is None else quote(cell)
            reasons.setdefault(row, f"{name} is {found}, expected {expected}")
