"""The hashes by which the join knows ids: XXH3's 128 bits, of which it keeps 96.

The library needs a Python object for each id, which costs more than the rest of a row. So short
ids that lie in one buffer are hashed by a kernel, to the same bits.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from stream_bandit.compiled import compiler

Bytes = NDArray[np.uint8]
_DIGEST = np.dtype([("key", "<u8"), ("check", "<u4"), ("unused", "<u4")])
_LONGEST = 128  # from here on XXH3 takes other steps

# XXH3's own constants.
_SECRET = np.frombuffer(
    bytes.fromhex(
        "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671f"
        "cb79e64eccc0e578825ad07dccff7221b8084674f743248ee03590e6813a264c"
        "3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8"
        "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364"
    ),
    "<u8",
)
_PRIME_1, _PRIME_2 = uint64(0x9E3779B185EBCA87), uint64(0xC2B2AE3D27D4EB4F)
_PRIME_3, _PRIME_4 = uint64(0x165667B19E3779F9), uint64(0x85EBCA77C2B2AE63)
_MIXER_1, _MIXER_2 = uint64(0x165667919E3779F9), uint64(0x9FB21C651E98DF25)
_SHORT_PRIME = uint64(0x85EBCA77)
_HALF, _LOW_HALF = uint64(32), uint64(0xFFFFFFFF)

_step = compiler(forceinline=True, no_cpython_wrapper=True, _nrt=False)


class Texts(Sequence[bytes]):
    """Stretches of one buffer, none copied until it is asked for."""

    def __init__(self, buffer: Any, starts: NDArray[np.int32], ends: NDArray[np.int32]) -> None:
        self.data = np.frombuffer(memoryview(buffer).toreadonly(), np.uint8)
        self.starts, self.ends = starts, ends

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: Any) -> Any:
        return self.data[self.starts[row] : self.ends[row]].tobytes()

    def take(self, rows: NDArray[np.int64]) -> Texts:
        return Texts(self.data, self.starts[rows], self.ends[rows])

    def extended(self, others: list[bytes]) -> Texts:
        bounds = np.cumsum([len(self.data), *map(len, others)], dtype=np.int32)
        starts, ends = np.append(self.starts, bounds[:-1]), np.append(self.ends, bounds[1:])
        return Texts(b"".join([self.data.data, *others]), starts, ends)


def hashes(ids: Sequence[bytes]) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    """Each id's key and check."""
    if isinstance(ids, Texts):
        words = np.empty(2 * len(ids), uint64)
        digests = words.view("V16")
        if _hash_short(ids.data, ids.starts, ids.ends, words) < len(ids):
            lengths = ids.ends - ids.starts
            left = np.flatnonzero((lengths == 0) | (lengths > _LONGEST))
            text, bounds = ids.data.data, (ids.starts[left].tolist(), ids.ends[left].tolist())
            digests[left] = [xxh3_128_digest(text[a:b]) for a, b in zip(*bounds, strict=True)]
    else:
        digests = np.fromiter(map(xxh3_128_digest, ids), "V16", len(ids))
    return digests.view(_DIGEST)["key"], digests.view(_DIGEST)["check"]


@_step
def _word(data: Bytes, at: int, size: int) -> uint64:
    """Little-endian."""
    word = uint64(0)
    for byte in range(size):
        word |= uint64(data[uint64(at + byte)]) << uint64(8 * byte)
    return word


@_step
def _swapped(word: uint64) -> uint64:
    swapped = uint64(0)
    for byte in range(8):
        swapped |= (word >> uint64(8 * byte) & uint64(0xFF)) << uint64(56 - 8 * byte)
    return swapped


@_step
def _product(a: uint64, b: uint64) -> tuple[uint64, uint64]:
    """Its low word, then its high one, as in every pair here."""
    middle = (a >> _HALF) * (b & _LOW_HALF) + ((a & _LOW_HALF) * (b & _LOW_HALF) >> _HALF)
    other = (a & _LOW_HALF) * (b >> _HALF) + (middle & _LOW_HALF)
    return a * b, (a >> _HALF) * (b >> _HALF) + (middle >> _HALF) + (other >> _HALF)


@_step
def _shifted(word: uint64, bits: int) -> uint64:
    return word ^ word >> uint64(bits)


@_step
def _spread(word: uint64) -> uint64:
    return _shifted(_shifted(word, 37) * _MIXER_1, 32)


@_step
def _spread_tiny(word: uint64, secret: uint64) -> uint64:
    word ^= _shifted(secret, 32) & _LOW_HALF
    return _shifted(_shifted(_shifted(word, 33) * _PRIME_2, 29) * _PRIME_3, 32)


@_step
def _up_to_3(data: Bytes, at: int, size: int) -> tuple[uint64, uint64]:
    word = _word(data, at + size - 1, 1) | uint64(size << 8)
    word |= _word(data, at, 1) << uint64(16) | _word(data, at + size // 2, 1) << uint64(24)
    swapped = _swapped(word) >> _HALF
    turned = (swapped << uint64(13) | swapped >> uint64(19)) & _LOW_HALF
    return _spread_tiny(word, _SECRET[0]), _spread_tiny(turned, _SECRET[1])


@_step
def _up_to_8(data: Bytes, at: int, size: int) -> tuple[uint64, uint64]:
    word = _word(data, at, 4) | _word(data, at + size - 4, 4) << _HALF
    low, high = _product(word ^ _SECRET[2] ^ _SECRET[3], _PRIME_1 + uint64(4 * size))
    high += low << uint64(1)
    return _shifted(_shifted(low ^ high >> uint64(3), 35) * _MIXER_2, 28), _spread(high)


@_step
def _up_to_16(data: Bytes, at: int, size: int) -> tuple[uint64, uint64]:
    first, last = _word(data, at, 8), _word(data, at + size - 8, 8)
    low, high = _product(first ^ last ^ _SECRET[4] ^ _SECRET[5], _PRIME_1)
    last ^= _SECRET[6] ^ _SECRET[7]
    high += last + (last & _LOW_HALF) * (_SHORT_PRIME - uint64(1))
    low, carried = _product((low + (uint64(size - 1) << uint64(54))) ^ _swapped(high), _PRIME_2)
    return _spread(low), _spread(carried + high * _PRIME_2)


@_step
def _folded(total: uint64, data: Bytes, own: int, other: int, secret: int) -> uint64:
    low, high = _product(
        _word(data, own, 8) ^ _SECRET[secret], _word(data, own + 8, 8) ^ _SECRET[secret + 1]
    )
    return (total + (low ^ high)) ^ (_word(data, other, 8) + _word(data, other + 8, 8))


@_step
def _up_to_128(data: Bytes, at: int, size: int) -> tuple[uint64, uint64]:
    low, high = uint64(size) * _PRIME_1, uint64(0)
    for ring in range((size - 1) // 32, -1, -1):
        front, back = at + 16 * ring, at + size - 16 * (ring + 1)
        low = _folded(low, data, front, back, 4 * ring)
        high = _folded(high, data, back, front, 4 * ring + 2)
    mixed = low * _PRIME_1 + high * _PRIME_4 + uint64(size) * _PRIME_2
    return _spread(low + high), uint64(0) - _spread(mixed)


@compiler(nogil=True, _nrt=False)
def _hash_short(
    data: Bytes, starts: NDArray[np.int32], ends: NDArray[np.int32], words: NDArray[uint64]
) -> int:
    """Write the digests as the library spells them. Return how many ids were of a size for it."""
    count = 0
    for row in range(len(starts)):
        at, size = int(starts[row]), int(ends[row] - starts[row])
        if not 0 < size <= _LONGEST:
            continue
        if size <= 3:
            low, high = _up_to_3(data, at, size)
        elif size <= 8:
            low, high = _up_to_8(data, at, size)
        elif size <= 16:
            low, high = _up_to_16(data, at, size)
        else:
            low, high = _up_to_128(data, at, size)
        words[2 * row], words[2 * row + 1] = _swapped(high), _swapped(low)
        count += 1
    return count
