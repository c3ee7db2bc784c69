"""Schema Registry framing: a schema's id or GUID, before the payload or in a header."""

from struct import Struct
from uuid import UUID

from stream_bandit.events.columns import RecordColumns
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


def shared_frames(records: RecordColumns) -> tuple[int | str, list[bytes]] | None:
    """The schema and the payloads, if each value starts with that schema and no key is framed."""
    first = records.values[0] or b""
    if not (frame := unframe(first)):
        return None
    names = {name for headers in records.headers for name, _ in headers}
    if names & {KEY_HEADER, VALUE_HEADER} or any(
        unframe(key) for key in records.keys if key and key[0] <= _BY_GUID
    ):
        return None
    size = len(first) - len(frame[1])
    prefix = first[:size]
    payloads = [each[size:] for each in records.values if each and each.startswith(prefix)]
    return (frame[0], payloads) if len(payloads) == len(records) else None


def with_prefix(data: bytes, headers: Headers, header: str) -> bytes:
    """The bytes with their schema in front, if a header names it."""
    for name, prefix in reversed(headers):
        if name == header and prefix:
            return prefix + data
    return data
