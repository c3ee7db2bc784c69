"""The records of a snapshot: their keys, their envelope, and the two JSON documents."""

import hashlib
import json
import struct
from typing import Annotated, Any, TypeVar

import msgspec

from stream_bandit.errors import InputError, quote
from stream_bandit.features.context import Name
from stream_bandit.ids import Id
from stream_bandit.snapshot.provenance import StoredProvenance

Record = tuple[bytes, bytes | None]
_T = TypeVar("_T")

FORMAT = 1
MANIFEST_KEY = b"manifest"
INDEX = b"index"
PULLS = b"pulls"
MAX_PAYLOAD = 890_000
_MAGIC = b"SBSN"
_ENVELOPE = struct.Struct("<4sI16s")  # magic, format, digest

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
_Size = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
_Positive = Annotated[float, msgspec.Meta(gt=0, le=1e300)]
_Finite = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]


class Manifest(msgspec.Struct, frozen=True):
    sequence: int
    version: _Count
    published_at: float
    index: list[str]  # the digests of the index's pieces
    extra: bytes


class ActionEntry(msgspec.Struct, frozen=True, array_like=True):
    id: Id
    count: _Count
    reward_sum: _Finite
    epoch: _Finite
    digests: list[str]


class Index(msgspec.Struct, frozen=True):
    """All of a policy but the sums. The lists of numbers have one entry for each column."""

    settings: dict[str, Any]
    features: list[Name]
    dropped_fields: list[str]
    actions: list[ActionEntry]
    support: list[_Size]
    energy: list[_Size]
    peak: list[_Size]
    prior_mean: list[_Finite]
    prior_variance: list[_Size]
    centre: list[_Finite]
    anchor: _Size
    pulls_shape: tuple[_Count, _Count]  # actions and columns; beyond it the pulls are 0
    pulls: list[str]  # the digests of their pieces
    penalty: _Positive
    noise: _Positive
    epoch: _Finite
    fitted_at: _Count
    provenance: StoredProvenance

    def parts(self) -> dict[bytes, list[str]]:
        """The digests of the pieces of every part that it names."""
        return {PULLS: self.pulls} | {action_part(each.id): each.digests for each in self.actions}


def action_part(action: Id) -> bytes:
    return b"action/" + str(action).encode(errors="surrogatepass")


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


def encode(document: Manifest | Index) -> bytes:
    # The standard library, because it can write and read a string with a lone surrogate.
    return json.dumps(msgspec.to_builtins(document), separators=(",", ":")).encode()


def decode(content: bytes | memoryview, kind: type[_T]) -> _T:
    try:
        return msgspec.convert(json.loads(bytes(content)), kind)
    except (ValueError, RecursionError, OverflowError, msgspec.MsgspecError) as error:
        raise InputError(f"the snapshot's {kind.__name__.lower()} is corrupt: {error}") from None


def _digest(key: bytes, payload: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(key)
    digest.update(payload)
    return digest.digest()[:16]
