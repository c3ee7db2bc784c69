"""The records of a snapshot: their keys, their envelope, and the two JSON documents."""

import hashlib
import json
import struct
from typing import Annotated, Any

import msgspec

from stream_bandit.errors import InputError, quote
from stream_bandit.snapshot.provenance import StoredProvenance

Record = tuple[bytes, bytes | None]

FORMAT = 1
MANIFEST_KEY = b"manifest"
INDEX = b"index"
MAX_PAYLOAD = 890_000
_MAGIC = b"SBSN"
_ENVELOPE = struct.Struct("<4sI16s")  # magic, format, digest

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Size = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e300)]
Finite = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]


class GateNote(msgspec.Struct, frozen=True):
    """Readers are to serve the topic of approved versions."""

    approved: Count
    held: Count | None = None  # the last version judged, if it was held back
    shortfall: float = 0.0  # of the reward an impression, when the hold began


class Manifest(msgspec.Struct, frozen=True, omit_defaults=True):
    sequence: int
    version: Count
    published_at: float
    index: list[str]  # the digests of the index's pieces
    extra: bytes
    gate: GateNote | None = None


class Index(msgspec.Struct, frozen=True):
    """All of a policy but its parts, which it names."""

    settings: dict[str, Any]
    provenance: StoredProvenance
    sections: dict[str, Any]  # the document of each section
    parts: dict[str, list[str]]  # the digests of each part's pieces


def part_key(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def piece_key(part: bytes, piece: int) -> bytes:
    return b"%s/%d" % (part, piece)


def listed(part: bytes, digests: list[str]) -> dict[bytes, str]:
    return {piece_key(part, piece): digest for piece, digest in enumerate(digests)}


def seal(key: bytes, payload: bytes) -> bytes:
    return _ENVELOPE.pack(_MAGIC, FORMAT, _digest(key, payload)) + payload


def seal_pieces(part: bytes, content: bytes) -> dict[bytes, bytes]:
    pieces = {}
    for piece, start in enumerate(range(0, len(content), MAX_PAYLOAD)):
        key = piece_key(part, piece)
        pieces[key] = seal(key, content[start : start + MAX_PAYLOAD])
    return pieces


def verify(key: bytes, value: bytes) -> None:
    record = f"snapshot record {quote(key.decode(errors='replace'))}"
    if len(value) < _ENVELOPE.size or not value.startswith(_MAGIC):
        raise InputError(f"{record} is corrupt, or was not written by stream-bandit")
    _, found, digest = _ENVELOPE.unpack_from(value)
    if found > FORMAT:
        raise InputError(
            f"{record} has the newer format {found}, and this release reads format {FORMAT}; "
            "upgrade stream-bandit"
        )
    if found != FORMAT or digest != _digest(key, payload_of(value)):
        raise InputError(f"{record} is corrupt or was altered: its digest does not match")


def digest_of(value: bytes) -> str:
    return value[8 : _ENVELOPE.size].hex()


def payload_of(value: bytes) -> memoryview:
    return memoryview(value)[_ENVELOPE.size :]


def encode(document: msgspec.Struct) -> bytes:
    # The standard library, because it can write and read a string with a lone surrogate.
    return json.dumps(msgspec.to_builtins(document), separators=(",", ":")).encode()


def decode[T](content: bytes | memoryview, kind: type[T]) -> T:
    try:
        return msgspec.convert(json.loads(bytes(content)), kind)
    except (ValueError, RecursionError, OverflowError, msgspec.MsgspecError) as error:
        raise InputError(f"the snapshot's {kind.__name__.lower()} is corrupt: {error}") from None


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise InputError(otherwise)


def _digest(key: bytes, payload: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(key)
    digest.update(payload)
    return digest.digest()[:16]
