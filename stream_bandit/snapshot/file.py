"""A policy file: the records of one snapshot, back to back."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

from stream_bandit.atomic import replacing
from stream_bandit.bandit import Bandit
from stream_bandit.bandits.ridge import RidgeBandit
from stream_bandit.errors import InputError
from stream_bandit.features.steps import allow
from stream_bandit.snapshot.reader import Snapshot, SnapshotReader
from stream_bandit.snapshot.records import MANIFEST_KEY
from stream_bandit.snapshot.writer import SnapshotWriter

_MAGIC = b"SBPOLICY"
_LENGTHS = struct.Struct("<II")  # of the key, of the value
_LONGEST_RECORD = 2**20


def save(bandit: Bandit, path: str | os.PathLike[str]) -> None:
    with bandit._lock:
        position = bandit.position.to_bytes(8, "little")
        records = SnapshotWriter().records(bandit, sequence=0, published_at=0, extra=position)
        if isinstance(bandit, RidgeBandit):
            # The file has no inverses. Solving afresh here too keeps both equal to the last bit.
            with bandit.locked_state() as state:
                state.model.invalidate()
                state.shelves.state.model.invalidate()
    with replacing(path) as file:
        file.write(_MAGIC)
        for key, value in records:
            assert value is not None  # a new writer has nothing to delete
            file.writelines([_LENGTHS.pack(len(key), len(value)), key, value])


def load(path: str | os.PathLike[str], *, transform: str | None = None) -> Bandit:
    """Read a policy file. The bandit chooses and goes on learning as the saved one does.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Bandit(actions=["boots", "coat"]).save(f"{folder}/shop.policy")
    ...     load(f"{folder}/shop.policy")
    <Bandit: 0 examples, 2 actions, 0 features>
    """
    if transform is not None:
        allow(transform)
    return read_policy(path)[1]


def read_policy(path: str | os.PathLike[str]) -> tuple[Snapshot, Bandit]:
    reader = SnapshotReader()
    try:
        with open(path, "rb") as file:
            for key, value in _records(file):
                reader.add(key, value)
        snapshot = reader.latest()
        if snapshot is None or len(snapshot.extra) != 8 or snapshot.extra[-1] >= 0x7F:
            raise InputError("the file was altered: it does not hold a whole policy")
        bandit = snapshot.bandit()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    bandit.position = int.from_bytes(snapshot.extra, "little")
    return snapshot, bandit


def _records(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    if not _MAGIC.startswith(file.read(len(_MAGIC))):
        raise InputError("this is not a stream-bandit policy file")
    key = b""
    while key != MANIFEST_KEY:
        key_length, value_length = _LENGTHS.unpack(_read(file, _LENGTHS.size))
        key = _read(file, key_length)
        yield key, _read(file, value_length)
    if file.read(1):
        raise InputError("the file was altered: it goes on after its manifest")


def _read(file: BinaryIO, length: int) -> bytes:
    if length > _LONGEST_RECORD:
        raise InputError("the file is corrupt or was altered: a record is too long")
    if len(data := file.read(length)) < length:
        raise InputError("the file is cut short")
    return data
