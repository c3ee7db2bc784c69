"""Files of one record on each line."""

import codecs
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError, quote
from stream_bandit.events.lines import Lines
from stream_bandit_connectors.files.block import Block, Rejected
from stream_bandit_connectors.files.source import File

BLOCK_BYTES = 4 << 20
_FIRST_BYTES = 1 << 20  # these are looked at more closely

Row = dict[str, Any]
_decode = msgspec.json.Decoder().decode


def read_texts(file: File) -> Iterator[Lines]:
    """Yield some lines at a time. Their offsets are their numbers."""
    with file.reading(), file.open_buffered() as stream:
        start, first = stream.peek(8), 1
        codecs.getincrementaldecoder("utf-8")().decode(start[:8])  # refuses UTF-16 as a whole
        if start.startswith(codecs.BOM_UTF8):
            stream.read(len(codecs.BOM_UTF8))
        if b"\r" in start.rstrip() and b"\n" not in start.rstrip():
            raise InputError(f"{file} ends its lines with CR alone; save it with LF or CRLF")
        size = min(_FIRST_BYTES, BLOCK_BYTES)
        while text := stream.read(size - 1) + stream.readline():
            size = BLOCK_BYTES
            yield (lines := Lines(text if text.endswith(b"\n") else text + b"\n", first))
            first += len(lines)


def read_json_texts(file: File) -> Iterator[Lines]:
    if file.start().lstrip().startswith((b"[\n", b"[\r", b"[{", b"{\n", b"{\r")):
        raise InputError(
            f"{file} is an array or indented JSON, expected one object on each line; "
            "jq -c writes that"
        )
    return read_texts(file)


def read_json_lines(file: File) -> Iterator[tuple[int, bytes]]:
    return chain.from_iterable(map(filled, read_json_texts(file)))


def filled(lines: Lines) -> Iterator[tuple[int, bytes]]:
    """Yield each line that is not blank, with its number."""
    for number, line in enumerate(io.BytesIO(lines.text), lines.first):
        if not line.isspace():
            yield number, line.rstrip(b"\r\n")


def filled_lines(lines: Lines) -> tuple[NDArray[np.int64], Lines]:
    """What `filled` gives, in bulk."""
    if (np.frombuffer(lines.text, np.uint8)[np.append(0, lines.ends[:-1] + 1)] > ord(" ")).all():
        return lines.offsets, lines
    kept = dict(filled(lines))
    return np.fromiter(kept, np.int64), Lines(b"\n".join([*kept.values(), b""]), lines.first)


def parse_block[T](numbered: Iterable[tuple[int, T]], parse: Callable[[T], Row | None]) -> Block:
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
