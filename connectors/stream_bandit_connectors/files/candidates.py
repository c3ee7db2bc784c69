"""The actions that each row had to choose from."""

import ast
import re
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_bandit.errors import InputError, quote
from stream_bandit.ids import Coded, Id, IdColumn
from stream_bandit_connectors.files import cells
from stream_bandit_connectors.files.block import Block, Reasons
from stream_bandit_connectors.files.columns import parse_distinct

_SEPARATORS = "|;, "


def read_candidates(
    block: Block, name: str, reasons: Reasons, actions: IdColumn
) -> Coded[tuple[Id, ...] | None]:
    """An empty cell gives None. A row whose action is not among its candidates is invalid."""
    values, codes = parse_distinct(block.column(name), _parse, name, reasons)
    distinct = Coded.of(values)
    column = Coded(distinct.values, distinct.codes[codes])
    spelled = [offered and set(map(str, offered)) for offered in column.values]
    pairs = column.codes.astype(np.int64) * len(actions.values) + actions.codes
    wrong = {}
    for pair in np.unique(pairs).tolist():
        offer, action = divmod(pair, len(actions.values))
        if (offered := spelled[offer]) and str(actions.values[action]) not in offered:
            wrong[pair] = f"the action {quote(actions.values[action])} is not among its {name}"
    for row in np.flatnonzero(np.isin(pairs, list(wrong))).tolist():
        reasons.setdefault(row, wrong[pairs[row]])
    return column


def objects_in(block: Block, name: str, *, may_list_ids: bool = False) -> list[Any]:
    """A column's cells, with objects that are saved as text read. Empty if it can hold none."""
    if not (block.is_json or name in block.names()):
        return []
    column = block.column(name)
    if not block.is_json:
        if column.null_count == len(column) or (may_list_ids and _holds_ids(column)):
            return []
        column = column.to_pylist(maps_as_pydicts="lossy")
    return [_as_object(cell) if isinstance(cell, str) else cell for cell in column]


def _holds_ids(column: Any) -> bool:
    if pa.types.is_string(column.type):
        return not pc.any(pc.starts_with(column, "{")).as_py()
    return bool(pa.types.is_list(column.type) or pa.types.is_large_list(column.type))


def _as_object(text: str) -> Any:
    if not text.startswith(("[", "{")):
        return text or None
    value, is_plain = _split(text)
    return text if is_plain else value


def _parse(cell: Any) -> tuple[Id, ...] | None:
    """
    >>> _parse('["a", 7]'), _parse("['a', 7]"), _parse("a|7"), _parse({"a": {}, 7: {}})
    (('a', 7), ('a', 7), ('a', 7), ('a', 7))
    """
    untyped = False
    if isinstance(cell, str):
        cell, untyped = _split(cell)
    if cell is None:
        return None
    if not isinstance(cell, list | dict):
        raise InputError(f"is {quote(cell)}, expected a list of actions")
    # Arrow gives a map as pairs.
    ids = (cells.parse_id(each[0] if type(each) is tuple else each, untyped) for each in cell)
    return tuple({str(each): each for each in ids}.values()) or None


def _split(text: str) -> tuple[Any, bool]:
    if text.startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(text), False
        # pandas writes a list as Python does, and an array without the commas.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(re.sub(r"'\s+'", "', '", text)), False
        text = text[1:-1]
    separator = next((mark for mark in _SEPARATORS if mark in text), "|")
    return [part.strip() for part in text.split(separator) if part.strip()], True
