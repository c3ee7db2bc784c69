"""JSON Lines as blocks. Lines that are shaped like the first ones go straight into columns."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from stream_bandit.features.context import MAX_DEPTH
from stream_bandit_connectors.files.block import Block
from stream_bandit_connectors.files.lines import (
    filled,
    parse_block,
    parse_object,
    read_json_batches,
)
from stream_bandit_connectors.files.source import File

# Past this many cells for each value, columns are mostly gaps and no faster than objects.
_MOST_CELLS_PER_VALUE = 4


class _Shape(NamedTuple):
    python: Any
    arrow: Any
    fields: tuple["_Shape", ...] = ()


_SCALARS = {
    frozenset[type](): _Shape(None, pa.string()),
    frozenset([str]): _Shape(str | None, pa.string()),
    frozenset([bool]): _Shape(bool | None, pa.bool_()),
    frozenset([int]): _Shape(int | None, pa.int64()),
    frozenset([float]): _Shape(float | None, pa.float64()),
    frozenset([int, float]): _Shape(float | None, pa.float64()),
}


def read_json(file: File) -> Iterator[Block]:
    shape = None
    for first, lines in read_json_batches(file):
        block = _as_table(first, lines, shape) if shape else None
        if block is None:
            block = parse_block(filled(first, lines), parse_object)
        yield block
        if first == 1:
            shape = _shape_of(block.rows, 0) if block.rows else None


def _as_table(first: int, lines: list[bytes], shape: _Shape) -> Block | None:
    """Return None if any line has another field or type, or is no JSON at all."""
    with suppress(msgspec.DecodeError, UnicodeError, OverflowError, pa.ArrowException):
        rows = list(map(msgspec.json.Decoder(shape.python).decode, lines))
        table = pa.RecordBatch.from_struct_array(_column(rows, shape))
        return Block(table, np.arange(first, first + len(rows)))
    return None


def _column(values: list[Any], shape: _Shape) -> Any:
    if not shape.fields:
        return pa.array(values, shape.arrow)
    cells, width = (
        list(chain.from_iterable(map(msgspec.structs.astuple, values))),
        len(shape.fields),
    )
    columns = [_column(cells[at::width], field) for at, field in enumerate(shape.fields)]
    return pa.StructArray.from_arrays(columns, fields=list(shape.arrow))


def _shape_of(values: list[Any], depth: int) -> _Shape | None:
    types = set(map(type, values))
    if types == {dict}:
        return _shape_of_objects(values, depth) if depth < MAX_DEPTH else None
    if types == {list}:
        item = _SCALARS.get(frozenset(map(type, chain.from_iterable(values))))
        return item and _Shape(list[item.python], pa.list_(item.arrow))  # type: ignore[name-defined]
    return _SCALARS.get(frozenset(types - {NoneType}))


def _shape_of_objects(rows: list[dict[str, Any]], depth: int) -> _Shape | None:
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    if not names or len(names) * len(rows) > _MOST_CELLS_PER_VALUE * sum(map(len, rows)):
        return None
    fields: dict[str, _Shape] = {}
    for name in names:
        if (shape := _shape_of([row.get(name) for row in rows], depth + 1)) is None:
            return None
        fields[name] = shape
    declared = [
        (f"f{at}", shape.python, msgspec.NODEFAULT if pa.types.is_nested(shape.arrow) else None)
        for at, shape in enumerate(fields.values())
    ]
    try:
        struct = msgspec.defstruct(
            "Row",
            declared,
            rename={f"f{at}": name for at, name in enumerate(names)},
            forbid_unknown_fields=True,
            kw_only=True,
            gc=False,
        )
    except ValueError:  # a name with a quote or a control character
        return None
    arrow = pa.struct([(name, shape.arrow) for name, shape in fields.items()])
    return _Shape(struct, arrow, tuple(fields.values()))
