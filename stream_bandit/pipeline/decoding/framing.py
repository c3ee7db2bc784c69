"""Schema Registry framing: a schema's id or GUID, before the payload or in a header."""

from struct import Struct
from uuid import UUID

from stream_bandit.events.records import Headers

KEY_HEADER, VALUE_HEADER = "__key_schema_id", "__value_schema_id"
_BY_ID, _BY_GUID = 0, 1
_id_of = Struct(">xi").unpack_from

Frame = tuple[int | str, bytes]


def unframe(data: bytes, headers: Headers = (), header: str = VALUE_HEADER) -> Frame | None:
    r"""The schema and the payload, or None for bytes that are not framed.

    >>> unframe(b"\0\0\0\0\7{}"), unframe(b"{}")
    ((7, b'{}'), None)
    """
    if headers:
        data = with_prefix(data, headers, header)
    if len(data) >= 5 and data[0] == _BY_ID:
        (schema,) = _id_of(data)
        return (schema, data[5:]) if schema > 0 else None
    if len(data) >= 17 and data[0] == _BY_GUID:
        return str(UUID(bytes=data[1:17])), data[17:]
    return None


def with_prefix(data: bytes, headers: Headers, header: str) -> bytes:
    """The bytes with their schema in front, if a header names it."""
    for name, prefix in reversed(headers):
        if name == header and prefix:
            return prefix + data
    return data
