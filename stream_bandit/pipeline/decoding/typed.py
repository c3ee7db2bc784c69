"""A value from a typed format, such as Avro, as the JSON that the parser reads."""

import math
import re
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import msgspec

_JSON = msgspec.json.Encoder(decimal_format="number")
_PACKED = msgspec.msgpack.Encoder()
# In MessagePack, a float whose exponent is all ones. Finding it is far quicker than a walk.
_MAY_NOT_BE_FINITE = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]")
_NULL = re.compile(rb"ull(?<=null)")  # a rare first letter makes it twice as quick as `in`
_OUT_OF_RANGE = msgspec.Raw(b"1e999")


def as_json(value: Any, buffer: bytearray | None = None) -> bytes:
    """NaN and infinity would pass as null. As 1e999 they are refused, if their field is read.

    Bytes are JSON already. A `buffer` that is given again saves growing one for each value.

    >>> as_json({"reward": math.nan, "note": None})
    b'{"reward":1e999,"note":null}'
    """
    if isinstance(value, bytes):
        return value
    _JSON.encode_into(value, buffer := bytearray() if buffer is None else buffer)
    text = bytes(buffer)
    return _JSON.encode(_marked(value)) if _may_hide_a_number(text, value) else text


def each_as_json(values: Sequence[Any]) -> list[bytes]:
    """`as_json` of each value, in one go where that gives the same."""
    if not any(issubclass(kind, bytes) for kind in set(map(type, values))):
        text = _JSON.encode_lines(values)
        if not _may_hide_a_number(text, values):
            return [line[:-1] for line in BytesIO(text)]  # `split` is several times slower
    return list(map(as_json, values))


def _may_hide_a_number(text: bytes, value: Any) -> bool:
    return bool(_NULL.search(text) and _MAY_NOT_BE_FINITE.search(_PACKED.encode(value)))


def _marked(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        return type(value)(*map(_marked, msgspec.structs.astuple(value)))
    if isinstance(value, dict):
        return {name: _marked(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_marked(each) for each in value]
    return _OUT_OF_RANGE if isinstance(value, float) and not math.isfinite(value) else value
