"""Decoded events in columns: what the join works on, and what crosses the internal topics."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError
from stream_bandit.events.details import PackedColumn, pack, pack_details, unpack, unpack_details
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.joined import Details
from stream_bandit.ids import Id, IdColumn

# The join counts in whole microseconds, so that the end of a window is exact.
MICROSECONDS = 1_000_000
FOREVER = 2**61
NO_TIME = -1
ANY_TIME = -2  # of a rejected reward that cannot be placed in time

# `key` and `check` are a 96-bit hash of the id. `stamp` is the record's timestamp, `time` the
# event's own, and `offset` its place in the input.
_EVENT = [("key", "<u8"), ("check", "<u4"), ("stamp", "<i8"), ("time", "<i8"), ("offset", "<i8")]
# Under `join_on`, `link` and `link_check` are such a hash of the joined fields, and otherwise 0.
# A reward then has that hash in `key` and `check`, and the lines of an order share its offset.
IMPRESSION_ROW = np.dtype([*_EVENT, ("link", "<u8"), ("link_check", "<u4")])
# A rejected reward has the value NaN. Copies of a reward have one `identity`, a hash; where it is
# 0, their value and time tell.
REWARD_ROW = np.dtype([*_EVENT, ("value", "<f8"), ("identity", "<u4")])

Rows = NDArray[np.void]
_FORMAT = 2


def microseconds(seconds: float) -> int:
    return round(min(seconds * MICROSECONDS, FOREVER))


def concat_rows(parts: Sequence[Rows]) -> Rows:
    """As whole rows: NumPy would copy them field by field."""
    whole = f"V{parts[0].itemsize}"
    return np.concatenate([part.view(whole) for part in parts]).view(parts[0].dtype)


class Span(msgspec.Struct, frozen=True):
    """The input offsets [first, next) that a batch accounts for, and those that gave no event."""

    first: int
    next: int
    rejected: list[int] = []
    tombstones: list[int] = []
    # Set when records before `first` were deleted unread: they had stamps up to this one.
    lost_until: int | None = None
    skipped: list[int] = []  # of a type that is not read, or orders without a line


class _Wire(msgspec.Struct):
    format: int
    span: Span
    rows: bytes
    actions: PackedColumn | None = None
    contexts: bytes = b""
    details: dict[str, PackedColumn] = {}


@dataclass(frozen=True)
class RewardBatch:
    span: Span
    rows: Rows

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(_Wire(_FORMAT, self.span, self.rows.tobytes()))

    @classmethod
    def concat(cls, span: Span, parts: Sequence[Self]) -> Self:
        return cls(span, concat_rows([part.rows for part in parts]))

    def take(self, rows: NDArray[np.int64]) -> Self:
        return type(self)(self.span, self.rows.take(rows))

    @classmethod
    def from_wire(cls, wire: _Wire) -> Self:
        return cls(wire.span, np.frombuffer(wire.rows, REWARD_ROW))


@dataclass(frozen=True)
class ImpressionBatch:
    span: Span
    rows: Rows
    actions: IdColumn
    contexts: ContextBatch
    details: Details = field(default_factory=Details)

    def to_bytes(self) -> bytes:
        columns = pack(self.actions), self.contexts.to_bytes(), pack_details(self.details)
        return msgspec.msgpack.encode(_Wire(_FORMAT, self.span, self.rows.tobytes(), *columns))

    @classmethod
    def concat(cls, span: Span, parts: Sequence[Self]) -> Self:
        return cls(
            span,
            concat_rows([part.rows for part in parts]),
            IdColumn.concat(part.actions for part in parts),
            ContextBatch.concat(part.contexts for part in parts),
            Details.concat([part.details for part in parts], [len(part.rows) for part in parts]),
        )

    def take(self, rows: NDArray[np.int64]) -> Self:
        columns = self.actions.take(rows), self.contexts.take(rows), self.details.take(rows)
        return type(self)(self.span, self.rows.take(rows), *columns)

    @classmethod
    def from_wire(cls, wire: _Wire) -> Self:
        rows = np.frombuffer(wire.rows, IMPRESSION_ROW)
        contexts = ContextBatch.from_bytes(wire.contexts)
        if not wire.actions or wire.actions.kind != "coded" or len(contexts) != len(rows):
            raise ValueError("its columns do not agree")
        actions, details = (
            unpack(wire.actions, len(rows), Id),
            unpack_details(wire.details, len(rows)),
        )
        return cls(wire.span, rows, IdColumn(actions.values, actions.codes), contexts, details)


Batch = ImpressionBatch | RewardBatch


def batch_from_bytes(data: bytes) -> Batch:
    try:
        wire = msgspec.msgpack.decode(data, type=_Wire)
        if wire.format != _FORMAT:
            raise ValueError(f"it has format {wire.format}, and this release reads {_FORMAT}")
        return (RewardBatch if wire.actions is None else ImpressionBatch).from_wire(wire)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not a batch of decoded events: {error}") from None
