"""Decoded events in columns: what the join works on, and what crosses the internal topics."""

from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError
from stream_bandit.features.batch import ContextBatch
from stream_bandit.ids import Id, IdColumn

# The join counts in whole microseconds, so that the end of a window is exact.
MICROSECONDS = 1_000_000
FOREVER = 2**61
NO_TIME = -1
ANY_TIME = -2  # of a rejected reward that cannot be placed in time

# `key` and `check` are a 96-bit hash of the id. `stamp` is the record's timestamp, `time` the
# event's own, and `offset` its place in the input.
_EVENT = [("key", "<u8"), ("check", "<u4"), ("stamp", "<i8"), ("time", "<i8"), ("offset", "<i8")]
IMPRESSION_ROW = np.dtype(_EVENT)
# A rejected reward has the value NaN. `identity` is a hash of the reward_id, or 0.
REWARD_ROW = np.dtype([*_EVENT, ("value", "<f8"), ("identity", "<u4")])

Rows = NDArray[np.void]
_FORMAT = 1


def microseconds(seconds: float) -> int:
    return round(min(seconds * MICROSECONDS, FOREVER))


class Span(msgspec.Struct, frozen=True):
    """The input offsets [first, next) that a batch accounts for, and those that gave no event."""

    first: int
    next: int
    rejected: list[int] = []
    tombstones: list[int] = []
    # Set when records before `first` were deleted unread: they had stamps up to this one.
    lost_until: int | None = None


class _Wire(msgspec.Struct):
    format: int
    span: Span
    rows: bytes
    actions: list[str] | None = None
    action_codes: bytes = b""
    contexts: bytes = b""


@dataclass(frozen=True)
class RewardBatch:
    span: Span
    rows: Rows

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(_Wire(_FORMAT, self.span, self.rows.tobytes()))

    @classmethod
    def from_wire(cls, wire: _Wire) -> Self:
        return cls(wire.span, np.frombuffer(wire.rows, REWARD_ROW))


@dataclass(frozen=True)
class ImpressionBatch:
    span: Span
    rows: Rows
    actions: IdColumn
    contexts: ContextBatch

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(
            _Wire(
                _FORMAT,
                self.span,
                self.rows.tobytes(),
                # MessagePack integers end at 64 bits, and ids do not.
                [msgspec.json.encode(action).decode() for action in self.actions.values],
                self.actions.codes.astype("<i4").tobytes(),
                self.contexts.to_bytes(),
            )
        )

    @classmethod
    def from_wire(cls, wire: _Wire) -> Self:
        rows = np.frombuffer(wire.rows, IMPRESSION_ROW)
        values = msgspec.json.decode(f"[{','.join(wire.actions or ())}]", type=list[Id])
        codes = np.frombuffer(wire.action_codes, "<i4")
        contexts = ContextBatch.from_bytes(wire.contexts)
        in_range = bool(((codes >= 0) & (codes < len(values))).all())
        if not (len(rows) == len(codes) == len(contexts) and in_range):
            raise ValueError("its columns do not agree")
        return cls(wire.span, rows, IdColumn(values, codes), contexts)


Batch = ImpressionBatch | RewardBatch


def batch_from_bytes(data: bytes) -> Batch:
    try:
        wire = msgspec.msgpack.decode(data, type=_Wire)
        if wire.format != _FORMAT:
            raise ValueError(f"it has format {wire.format}, and this release reads {_FORMAT}")
        return (RewardBatch if wire.actions is None else ImpressionBatch).from_wire(wire)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not a batch of decoded events: {error}") from None
