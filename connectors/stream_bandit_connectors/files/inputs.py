"""From what a user names (files, folders, globs, pipes) to the files to read, in order."""

import glob
import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from stream_bandit.errors import InputError
from stream_bandit_connectors.files.progress import progress_bar
from stream_bandit_connectors.files.roles import listed
from stream_bandit_connectors.files.source import FORMATS, PLACES_IN_A_FILE, File, suffix_of

logger = logging.getLogger(__name__)

type Where = "str | Path | Sequence[str | Path] | Inputs"

_DATA_SUFFIXES = {*FORMATS, "", ".txt", ".dat", ".log"}
_NOT_DATA = re.compile(r"\.|_[^=]*$|~\$|(readme|license)(\.|$)", re.I)
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Inputs:
    """One or more files that are read as one. As text it is what the user called them."""

    def __init__(self, names: Sequence[str], file_format: str | None) -> None:
        if not names:
            raise InputError("no file is given")
        found: dict[str, File] = {}
        for name in dict.fromkeys(names):
            for file in _files_of(name):
                file.given_format = file_format
                found.setdefault(os.path.realpath(file.path), file)
        files = list(found.values())
        _add_partitions([file for file in files if not file.spool], names)
        # Jobs that write many parts leave some of them empty.
        self.files = [file for file in files if file.path.stat().st_size] or files[:1]
        self.paths = [file.path for file in self.files]
        first = "standard input" if names[0] == "-" else names[0]
        self.name = first + (f" and {len(names) - 1} more" if len(names) > 1 else "")
        if len(self.files) > 1:
            logger.info("%s: %s files", self, f"{len(self.files):,}")

    @classmethod
    def of(cls, where: Where, file_format: str | None = None) -> Inputs:
        if isinstance(where, Inputs):
            return where
        names = [where] if isinstance(where, str | os.PathLike) else where
        return cls([str(name) for name in names], file_format)

    def __str__(self) -> str:
        return self.name

    def describe(self, place: int) -> str:
        """Parquet has no lines, so its rows are numbered from 1."""
        number, line = divmod(place, PLACES_IN_A_FILE)
        file = self.files[number]
        return f"{file} {'row' if file.format == 'parquet' else 'line'} {line}"

    def showing_progress[T](self, pieces: Callable[[File], Iterable[T]]) -> Iterator[tuple[int, T]]:
        """Yield the pieces of each file in turn, with the place of that file's line 0."""
        sizes = [file.path.stat().st_size for file in self.files]
        with progress_bar(self.name, sum(sizes)) as show:
            done = 0
            for number, file in enumerate(self.files):
                for piece in pieces(file):
                    show(done + file.bytes_read())
                    yield number * PLACES_IN_A_FILE, piece
                done += sizes[number]


def _files_of(name: str) -> list[File]:
    path = Path(name)
    if name == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("nothing is piped to standard input")
        return [_spooled(sys.stdin.buffer, "standard input")]
    if path.is_file():
        return [File(path, name)]
    if path.is_dir():
        paths = list(_below(path))
    elif path.exists():
        with path.open("rb") as pipe:
            return [_spooled(pipe, name)]
    elif glob.escape(name) != name:
        matched = [Path(each) for each in glob.glob(os.path.expanduser(name), recursive=True)]
        depth = next(at for at, part in enumerate(path.parts) if glob.escape(part) != part)
        paths = [
            found
            for each in matched
            if not any(map(_is_marker, each.parts[depth - len(path.parts) :]))
            for found in (_below(each) if each.is_dir() else [each])
        ]
    else:
        raise InputError(f"{name} does not exist")
    others = {each for each in paths if not _is_data(each, name)}
    if others:
        logger.info("%s: left out the files %s", name, listed(sorted(map(str, others))))
    if not (paths := sorted(set(paths) - others, key=_natural_order)):
        raise InputError(f"{name} has no file to read")
    return [File(each, str(each)) for each in paths]


def _below(folder: Path) -> Iterator[Path]:
    for each in folder.iterdir():
        if _is_marker(each.name):
            continue
        if not each.is_dir():
            yield each
        elif each.resolve() not in (parent.resolve() for parent in each.parents):
            yield from _below(each)


def _is_marker(name: str) -> bool:
    return bool(_NOT_DATA.match(name))


def _is_data(path: Path, pattern: str) -> bool:
    suffix = suffix_of(path)
    numbered = suffix[1:].replace("-", "").isdigit()  # as logs are rotated
    return suffix in _DATA_SUFFIXES or numbered or pattern.endswith(path.suffix)


def _natural_order(path: Path) -> list[str]:
    """Put part-2 before part-10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def _spooled(pipe: IO[bytes], name: str) -> File:
    spool = tempfile.NamedTemporaryFile(prefix="stream-bandit-")  # noqa: SIM115
    shutil.copyfileobj(pipe, spool)
    spool.flush()
    return File(Path(spool.name), name, spool=spool)


def _add_partitions(files: list[File], names: Sequence[str]) -> None:
    """Folders above all that was named say nothing about a row."""
    if files:
        folders = [*(str(file.path.parent) for file in files), *filter(os.path.isdir, names)]
        root = os.path.commonpath([os.path.abspath(folder) for folder in folders])
        for file in files:
            for part in Path(os.path.abspath(file.path.parent)).relative_to(root).parts:
                key, equals, value = map(unquote, part.partition("="))
                if key and equals:
                    file.partition[key] = None if value in ("", _NO_PARTITION) else value
