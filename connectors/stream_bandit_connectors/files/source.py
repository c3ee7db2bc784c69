"""A file as bytes: its format, its compression, and the errors of reading it."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash

from stream_bandit.errors import InputError

# A row's place among several files is its line plus this much for each file before its own.
PLACES_IN_A_FILE = 1 << 40
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
FORMATS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".dsjson": "dsjson",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".vw": "vw",
}
_CODEC_MARKS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    **{b"BZh%d" % level: "bz2" for level in range(1, 10)},
}
_UNREAD_MARKS = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\xfd7zXZ": "compressed with xz",
    b"Obj\x01": "an Avro file",
}
_VW_LINE = re.compile(rb"^(shared\s*|(\d+ +)*\d+:[-+.\deE]+:[-+.\deE]+( [^|,;\n]*)?)\|", re.M)
_BUFFER_BYTES = 1 << 20
_SAVE_AS = "save it as CSV or JSON Lines in UTF-8, or as Parquet"


def format_of(path: Path) -> str:
    """The format that the name says, or else csv."""
    return FORMATS.get(suffix_of(path), "csv")


def suffix_of(path: Path) -> str:
    return (path.with_suffix("") if codec_of(path) else path).suffix.lower()


def codec_of(path: Path) -> str | None:
    return CODECS.get(path.suffix.lower())


@dataclass(eq=False)
class File:
    """A file that can be read again and again. As text it is its `name`."""

    path: Path
    name: str
    given_format: str | None = None
    # The columns that folders such as `country=de` give to every row.
    partition: dict[str, str | None] = field(default_factory=dict)
    spool: Any = None  # the temporary copy of a pipe, which lasts as long as this does
    _raw: Any = None

    def __str__(self) -> str:
        return self.name

    @cached_property
    def format(self) -> str:
        start, named = self.start(), FORMATS.get(suffix_of(self.path))
        for mark, what in _UNREAD_MARKS.items():
            if start.startswith(mark):
                raise InputError(f"{self} is {what}; {_SAVE_AS}")
        if self.given_format:
            return self.given_format
        if named == "jsonl" or (not named and start.lstrip().startswith((b"{", b"[{", b"[\n"))):
            return "dsjson" if b'"_label_cost"' in start or b'"_multi"' in start else "jsonl"
        if named:
            return named
        return "parquet" if start.startswith(b"PAR1") else "vw" if _VW_LINE.search(start) else "csv"

    def start(self) -> bytes:
        with self.reading(), self.open() as stream:
            return bytes(stream.read(1 << 16)).removeprefix(codecs.BOM_UTF8)

    def open_raw(self) -> Any:
        self._raw = pa.OSFile(bytes(self.path))
        return self._raw

    def open(self) -> Any:
        """Return an Arrow stream of the file's bytes, decompressed."""
        raw = self.open_raw()
        codec = _CODEC_MARKS.get(mark := raw.read(4)) or _CODEC_MARKS.get(mark[:2])
        raw.seek(0)
        return pa.input_stream(raw, compression=codec or codec_of(self.path))

    def bytes_read(self) -> int:
        """How far the latest reader has come, in bytes as they are stored."""
        try:
            return int(self._raw.tell())
        except AttributeError, ValueError, OSError:  # it has finished, and closed the file
            return self.path.stat().st_size

    def open_buffered(self) -> io.BufferedReader:
        return io.BufferedReader(self.open(), _BUFFER_BYTES)

    def content_hash(self) -> str:
        digest = xxhash.xxh3_64(repr(self.partition).encode())
        with self.reading(), self.open() as stream:
            while data := stream.read(_BUFFER_BYTES):
                digest.update(data)
        return digest.hexdigest()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn whatever goes wrong in reading into an error that names the file."""
        try:
            yield
        except UnicodeDecodeError:
            raise InputError(f"{self} is not UTF-8 text; {_SAVE_AS}") from None
        except (pa.ArrowException, OSError) as error:
            if "invalid UTF8" in str(error):
                raise InputError(f"{self} is not UTF-8 text; {_SAVE_AS}") from None
            raise InputError(f"{self} cannot be read: {error}") from None
