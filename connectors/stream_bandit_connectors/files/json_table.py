"""JSON Lines as blocks. Lines that are shaped like the first ones go straight into columns."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from types import NoneType
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from stream_bandit.events.lines import Lines
from stream_bandit.events.scanned import Column, Scanned
from stream_bandit.events.scanning import (
    ESCAPED,
    FLOAT,
    INTEGER,
    LIST,
    MISSING,
    NULL,
    OBJECT,
    TEXT,
    TRUTH,
)
from stream_bandit.features.arrow import from_doubles, from_texts
from stream_bandit.features.context import MAX_DEPTH
from stream_bandit_connectors.files.block import SAMPLE_CELLS, Block
from stream_bandit_connectors.files.lines import (
    filled,
    filled_lines,
    parse_block,
    parse_object,
    read_json_texts,
)
from stream_bandit_connectors.files.source import File
from stream_bandit_connectors.files.threads import results

# Past this many cells for each value, columns are mostly gaps and no faster than objects.
_MOST_CELLS_PER_VALUE = 4
_HALVED_FROM_BYTES = 1 << 20


class _Shape(NamedTuple):
    kinds: int  # that a value may have
    arrow: Any
    fields: tuple[_Shape, ...] = ()
    items: Any = None  # the type of a list's


_NONE = MISSING | NULL
_SCALARS = {
    frozenset[type](): _Shape(_NONE, pa.string()),
    frozenset([str]): _Shape(_NONE | TEXT | ESCAPED, pa.string(), items=str | None),
    frozenset([bool]): _Shape(_NONE | TRUTH, pa.bool_(), items=bool | None),
    frozenset([int]): _Shape(_NONE | INTEGER, pa.int64(), items=int | None),
    frozenset([float]): _Shape(_NONE | INTEGER | FLOAT, pa.float64(), items=float | None),
    frozenset([int, float]): _Shape(_NONE | INTEGER | FLOAT, pa.float64(), items=float | None),
}


def read_json(file: File) -> Iterator[Block]:
    texts = read_json_texts(file)
    for lines in islice(texts, 1):
        shape, blocks = _opening(lines)
        yield from blocks
        for blocks in results(partial(_as_blocks, each, shape) for each in texts):
            yield from blocks


def _opening(lines: Lines) -> tuple[_Shape | None, list[Block]]:
    """The first lines are read as objects: all of them, unless a sample stands for the rest."""
    *sampled, rest = lines.text.split(b"\n", SAMPLE_CELLS)
    if rest:
        sample = _as_objects(Lines(lines.text[: -len(rest)], lines.first))
        shape = _shape_of(sample.rows, 0) if len(sample) == len(sampled) else None
        whole = shape and _as_table(lines, shape)
        if whole and not any(map(_has_gaps, whole.rows.columns)):
            return shape, [sample, Block(whole.rows[len(sample) :], whole.lines[len(sample) :])]
    block = _as_objects(lines)
    return _shape_of(block.rows, 0) if block.rows else None, [block]


def _has_gaps(column: Any) -> bool:
    fields = column.flatten() if pa.types.is_struct(column.type) else ()
    return bool(column.null_count) or any(map(_has_gaps, fields))


def _as_blocks(lines: Lines, shape: _Shape | None) -> list[Block]:
    """A long text is halved, so that one odd line does not send all of it the slow way."""
    if shape and (table := _as_table(lines, shape)):
        return [table]
    text, first = lines.text, lines.first
    middle = text.rfind(b"\n", 0, len(text) // 2) + 1
    if len(text) < _HALVED_FROM_BYTES or not middle:
        return [_as_objects(lines)]
    halves = Lines(text[:middle], first), Lines(text[middle:], first + text.count(b"\n", 0, middle))
    return [block for half in halves for block in _as_blocks(half, shape)]


def _as_objects(lines: Lines) -> Block:
    return parse_block(filled(lines), parse_object)


def _as_table(lines: Lines, shape: _Shape) -> Block | None:
    """Return None if any line has another field or type, or is no JSON at all."""
    size = len(lines.text)
    numbers, lines = filled_lines(lines)
    scanned, paths = Scanned(lines.text, lines.ends), list(_paths(shape, ()))
    is_dense = 0 < len(lines) * len(paths) <= size
    if is_dense and scanned.taken.all() and set(scanned.paths[1:]) <= set(paths):
        with suppress(ValueError, OverflowError, pa.ArrowException):
            rows = _struct(iter(scanned.columns(paths)), shape)
            return Block(pa.RecordBatch.from_struct_array(rows), numbers)
    return None


def _paths(shape: _Shape, parent: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for field, inner in zip(shape.arrow if shape.fields else (), shape.fields, strict=True):
        yield (*parent, field.name)
        yield from _paths(inner, (*parent, field.name))


def _struct(columns: Iterator[Column], shape: _Shape) -> Any:
    """The columns come in the order of `_paths`."""
    arrays = []
    for inner in shape.fields:
        if not (column := next(columns)).has(inner.kinds).all():
            raise ValueError("a value has another type")
        arrays.append(_struct(columns, inner) if inner.fields else _array(column, inner))
    return pa.StructArray.from_arrays(arrays, fields=list(shape.arrow))


def _array(column: Column, shape: _Shape) -> Any:
    if shape.kinds == LIST:
        return pa.array(msgspec.convert(column.values(), list[list[shape.items]]), shape.arrow)  # type: ignore[name-defined]
    numbers, is_absent = column.numbers, column.has(_NONE)
    if shape.arrow == pa.string():
        texts = column.coded()
        return from_texts(texts.values, texts.codes)
    if shape.kinds & FLOAT == 0 and abs(numbers).max() >= 2**53:
        return pa.array(column.values(), shape.arrow)
    doubles = from_doubles(numbers, is_absent)
    return doubles if shape.kinds & FLOAT else doubles.cast(shape.arrow)


def _shape_of(values: list[Any], depth: int) -> _Shape | None:
    types = set(map(type, values))
    if types == {dict}:
        return _shape_of_objects(values, depth) if depth < MAX_DEPTH else None
    if types == {list}:
        item = _SCALARS.get(frozenset(map(type, chain.from_iterable(values))))
        return item and _Shape(LIST, pa.list_(item.arrow), items=item.items)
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
    arrow = pa.struct([(name, shape.arrow) for name, shape in fields.items()])
    return _Shape(OBJECT, arrow, tuple(fields.values()))
