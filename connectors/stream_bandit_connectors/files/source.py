"""A file as bytes: its format, its compression, and the errors of reading it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import xxhash

from stream_bandit.errors import InputError

Format = Literal["delimited", "jsonl", "parquet"]

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_FORMATS: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_BUFFER_BYTES = 1 << 20
_SAVE_AS = "save it as CSV or JSON Lines in UTF-8, or as Parquet"


def format_of(path: Path) -> Format:
    plain = path.with_suffix("") if path.suffix.lower() in _CODECS else path
    return _FORMATS.get(plain.suffix.lower(), "delimited")


def codec_of(path: Path) -> str | None:
    return _CODECS.get(path.suffix.lower())


def open_stream(path: Path) -> Any:
    """Return an Arrow stream of the file's bytes, decompressed."""
    return pa.input_stream(pa.OSFile(bytes(path)), compression=codec_of(path))


def open_buffered(path: Path) -> io.BufferedReader:
    return io.BufferedReader(open_stream(path), _BUFFER_BYTES)


def content_hash(path: Path) -> str:
    digest = xxhash.xxh3_64()
    with reading(path), open_stream(path) as stream:
        while data := stream.read(_BUFFER_BYTES):
            digest.update(data)
    return digest.hexdigest()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading `path` into an error that names it."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}")
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; {_SAVE_AS}") from None
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
