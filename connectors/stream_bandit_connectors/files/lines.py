"""Files of one record on each line."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, starmap
from typing import Any, TypeVar

import msgspec
import numpy as np

from stream_bandit.errors import InputError, quote
from stream_bandit_connectors.files.block import Block, Rejected
from stream_bandit_connectors.files.source import File

BLOCK_BYTES = 1 << 20

Row = dict[str, Any]
_T = TypeVar("_T")
_decode = msgspec.json.Decoder().decode


def read_batches(file: File) -> Iterator[tuple[int, list[bytes]]]:
    """Yield some lines at a time, after the number of the first."""
    with file.reading(), file.open_buffered() as stream:
        start, first = stream.peek(8), 1
        codecs.getincrementaldecoder("utf-8")().decode(start[:8])  # refuses UTF-16 as a whole
        if start.startswith(codecs.BOM_UTF8):
            stream.read(len(codecs.BOM_UTF8))
        if b"\r" in start.rstrip() and b"\n" not in start.rstrip():
            raise InputError(f"{file} ends its lines with CR alone; save it with LF or CRLF")
        while lines := stream.readlines(BLOCK_BYTES):
            yield first, lines
            first += len(lines)


def read_json_batches(file: File) -> Iterator[tuple[int, list[bytes]]]:
    if file.start().lstrip().startswith((b"[\n", b"[\r", b"[{", b"{\n", b"{\r")):
        raise InputError(
            f"{file} is an array or indented JSON, expected one object on each line; "
            "jq -c writes that"
        )
    return read_batches(file)


def read_json_lines(file: File) -> Iterator[tuple[int, bytes]]:
    return chain.from_iterable(starmap(filled, read_json_batches(file)))


def filled(first: int, lines: list[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield each line that is not blank, with its number."""
    for number, line in enumerate(lines, first):
        if not line.isspace():
            yield number, line.rstrip(b"\r\n")


def parse_block(numbered: Iterable[tuple[int, _T]], parse: Callable[[_T], Row | None]) -> Block:
    """`parse` refuses a record by raising, and returns None for one that asks to be left out."""
    rows, lines, unreadable, skipped = [], [], [], 0
    for number, record in numbered:
        try:
            row = parse(record)
        except InputError as error:
            unreadable.append(Rejected(number, str(error)))
            continue
        if row is None:
            skipped += 1
        else:
            rows.append(row)
            lines.append(number)
    return Block(rows, np.array(lines, np.int64), unreadable, skipped=skipped)


def parse_object(line: bytes) -> Row:
    try:
        row = _decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"is not valid JSON ({error})") from None
    if not isinstance(row, dict):
        raise InputError(f"is {quote(row)}, expected an object")
    return row
