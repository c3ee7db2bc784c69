"""An event in Python to the JSON of a record."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec

from stream_bandit.errors import InputError


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"JSON has no {type(value).__name__}")


_ENCODER = json.JSONEncoder(default=_plain, separators=(",", ":"))
_QUICK = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")


def encode_event(event: Mapping[str, Any]) -> bytes:
    """NaN and infinity are written as they are, to be refused: as null they would pass."""
    try:
        return _ENCODER.encode(event).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the event cannot be written as JSON: {error}") from None


def encode_checked(event: Mapping[str, Any]) -> bytes:
    """`encode_event`, several times faster, for an event that is known to have no NaN."""
    try:
        return _QUICK.encode(event)
    except TypeError, ValueError, RecursionError:  # half of a surrogate pair, for one
        return encode_event(event)
