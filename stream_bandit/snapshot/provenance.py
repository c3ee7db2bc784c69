"""A policy's provenance as a part of its index."""

from typing import Annotated, Any

import msgspec
import numpy as np

from stream_bandit.errors import InputError
from stream_bandit.model.fingerprints import FIELD_BITS
from stream_bandit.model.provenance import Provenance, Sketch, TopicRead
from stream_bandit.model.witnesses import WITNESSES, Witnesses
from stream_bandit.stretches import END_OF_TIME, Stretch

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**61)]
_Time = Annotated[int, msgspec.Meta(ge=0, le=END_OF_TIME)]
_Fields = Annotated[bytes, msgspec.Meta(max_length=FIELD_BITS // 8)]
_Prints = Annotated[bytes, msgspec.Meta(min_length=8 * WITNESSES, max_length=8 * WITNESSES)]
_SKETCH_ROW = np.dtype([("print", "<u8"), ("count", "<i8")])


class StoredProvenance(msgspec.Struct, frozen=True, omit_defaults=True):
    rows: _Count
    untimed_rows: _Count
    stretches: tuple[tuple[_Time, _Time], ...]
    skipped: tuple[tuple[_Time, _Time], ...]
    join: dict[str, Any]
    read: tuple[str, list[_Count], _Count] | None
    fields: _Fields
    plain: bytes
    timed: bytes
    witnesses: tuple[_Count, _Fields, _Prints] | None = None


def store(own: Provenance) -> StoredProvenance:
    fields, sample = _pack_bits(own.fields), own.witnesses
    witnesses = sample.rows, _pack_bits(sample.fields), sample.prints.astype("<u8").tobytes()
    stretches = own.stretches, own.skipped
    sketches = _pack(own.plain), _pack(own.timed)
    return StoredProvenance(
        own.rows,
        own.untimed_rows,
        *stretches,
        own.join,
        own.read,
        fields,
        *sketches,
        witnesses if sample.rows else None,
    )


def recall(stored: StoredProvenance) -> Provenance:
    return Provenance(
        stored.rows,
        stored.untimed_rows,
        tuple(map(Stretch._make, stored.stretches)),
        tuple(map(Stretch._make, stored.skipped)),
        stored.join,
        stored.read and TopicRead(*stored.read),
        int.from_bytes(stored.fields, "little"),
        _unpack(stored.plain, stored.rows),
        _unpack(stored.timed, stored.rows - stored.untimed_rows),
        _unpack_witnesses(*stored.witnesses) if stored.witnesses else Witnesses(),
    )


def _pack_bits(bits: int) -> bytes:
    return bits.to_bytes((bits.bit_length() + 7) // 8, "little")


def _unpack_witnesses(rows: int, fields: bytes, prints: bytes) -> Witnesses:
    return Witnesses(rows, int.from_bytes(fields, "little"), np.frombuffer(prints, "<u8"))


def _pack(sketch: Sketch) -> bytes:
    rows = np.empty(len(sketch.prints), _SKETCH_ROW)
    rows["print"], rows["count"] = sketch.prints, sketch.counts
    return rows.tobytes()


def _unpack(data: bytes, learned: int) -> Sketch:
    rows = np.frombuffer(data, _SKETCH_ROW, len(data) // _SKETCH_ROW.itemsize)
    prints, counts = rows["print"].copy(), rows["count"].copy()
    sound = (prints[1:] > prints[:-1]).all() and ((counts > 0) & (counts <= learned)).all()
    if not sound or rows.nbytes != len(data) or bool(learned) != bool(data):
        raise InputError("its provenance is corrupt")
    return Sketch(prints, counts)
