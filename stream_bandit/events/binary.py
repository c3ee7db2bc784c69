"""The ids that a binary record may hold, when its schema is not to be had.

Avro and Protobuf both write a string after its length, and an integer in groups of seven bits.
Avro doubles either number.
"""

import re
from collections.abc import Iterator
from itertools import chain, islice

from stream_bandit.events.records import NO_TIMESTAMP, Record

_BYTES_SEARCHED, _MOST_IDS = 1_000, 64
# Shorter ones than these turn up by chance.
_WORD = re.compile(rb"[!-~]{2,}")
_VARINT = re.compile(rb"(?=([\x80-\xff]{2,9}[\x01-\x7f]))")


def possible_ids(record: Record) -> list[bytes]:
    r"""Nothing for a JSON object, whole or broken, or for the line of a file.

    >>> from stream_bandit.events.records import PlainRecord
    >>> possible_ids(PlainRecord(0, 0, None, b"\0\0\0\0\7\4e1\xc0\x9a\x0c"))
    [b'e1', b'200000', b'100000']
    """
    head = (record.value or b"")[:_BYTES_SEARCHED]
    if record.timestamp == NO_TIMESTAMP or head.lstrip().startswith(b"{"):
        return []
    return list(islice(dict.fromkeys(chain(_words(head), _integers(head))), _MOST_IDS))


def _words(data: bytes) -> Iterator[bytes]:
    for at, length in enumerate(data, 1):
        for size in (length, length // 2) if length % 2 == 0 else (length,):
            if at + size <= len(data) and _WORD.fullmatch(data, at, at + size):
                yield data[at : at + size]


def _integers(data: bytes) -> Iterator[bytes]:
    for groups in _VARINT.findall(data):
        number = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(groups))
        yield b"%d" % number
        if number % 2 == 0:
            yield b"%d" % (number // 2)
