"""An impression's optional fields: from JSON values to columns, and across the internal topics.

To carry one more, give it a role in `settings/fields.py`, a column in `Details`, and a line in
`CARRIED`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from stream_bandit.errors import InputError, quote
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import of_item
from stream_bandit.features.described import Described
from stream_bandit.features.joined import Details
from stream_bandit.ids import Coded, Id, check_id
from stream_bandit.model.arguments import check_candidates

# Takes each row's value and the field's name, and notes the invalid rows with their reasons.
_Read = Callable[[list[Any], str, dict[int, str]], Any]


def _numbers(values: list[Any], name: str, invalid: dict[int, str]) -> Any:
    """Anything else counts as absent: such a field only describes, so no example is lost to it."""
    if not set(map(type, values)) <= {float}:
        values = [v if type(v) in (float, int) and abs(v) < 1e300 else None for v in values]
    return np.array(values, np.float64)


def _chances(values: Any, name: str, invalid: dict[int, str]) -> Any:
    column = values if isinstance(values, np.ndarray) else _numbers(values, name, invalid)
    for row in np.flatnonzero(~((column > 0) & (column <= 1))).tolist():
        if (value := values[row]) is not None:
            invalid[row] = f"{name} is {quote(value)}, expected a number above 0, at most 1"
    return column


def _id_lists(values: list[Any], name: str, invalid: dict[int, str]) -> Any:
    lists: list[tuple[Id, ...] | None] = [None] * len(values)
    for row, value in enumerate(values):
        try:
            lists[row] = None if value is None else tuple(check_candidates(value))
        except InputError as error:
            invalid[row] = str(error)
    return Coded.of(lists)


def _ids(values: list[Any], name: str, invalid: dict[int, str]) -> Any:
    ids: list[Id | None] = [None] * len(values)
    for row, value in enumerate(values):
        try:
            ids[row] = None if value is None or value == "" else check_id(value, name)
        except InputError as error:
            invalid[row] = str(error)
    return Coded.of(ids)


def _loose_ids(values: list[Any], name: str, invalid: dict[int, str]) -> Any:
    """Anything else counts as absent: many events use this name for something of their own."""
    return _ids(values, name, {})


def hash_unit(unit: Id | None) -> int:
    """What stands for a unit wherever we keep one. Only an absent one is 0."""
    return 0 if unit is None else xxh3_64_intdigest(str(unit).encode()) or 1


def _units(values: list[Any], name: str, invalid: dict[int, str]) -> Any:
    units = _loose_ids(values, name, invalid)
    return np.array(list(map(hash_unit, units.values)), np.uint64)[units.codes]


def _shares(values: list[Any], name: str, invalid: dict[int, str]) -> Any:
    column = _numbers(values, name, invalid)
    return np.where((column >= 0) & (column <= 1), column, np.nan)


def read_features(values: list[Any], name: str, invalid: dict[int, str]) -> ContextBatch:
    features, refused = ContextBatch.build([{} if each is None else each for each in values])
    for row, reason in refused.items():
        invalid.setdefault(row, of_item(name, reason))
    return features


def read_described(values: list[Any], name: str, invalid: dict[int, str]) -> Described:
    rows: list[dict[Id, Any] | None] = [None] * len(values)
    for row, value in enumerate(values):
        try:
            if not isinstance(value, dict | None):
                raise InputError(f"{name} is {quote(value)}, expected an object of id to features")
            rows[row] = value and {check_id(k, "a candidate"): each for k, each in value.items()}
        except InputError as error:
            invalid.setdefault(row, str(error))
    described, refused = Described.build(rows)
    invalid |= refused | invalid
    return described


class Carried(NamedTuple):
    column: str  # of `Details`
    read: _Read
    on_request: bool = False  # it is slow to decode, and the learner seldom needs it


CARRIED = {
    "propensity": Carried("propensities", _chances),
    "position": Carried("positions", _numbers),
    "candidates": Carried("candidates", _id_lists, on_request=True),
    "row": Carried("rows", _numbers),
    "shelf": Carried("shelves", _ids),
    "shelf_propensity": Carried("shelf_propensities", _chances),
    "page": Carried("pages", _loose_ids),
    "unit": Carried("units", _units),
    "arm": Carried("arms", _loose_ids),
    "share": Carried("shares", _shares),
    "action_features": Carried("action_features", read_features),
    "candidate_features": Carried("candidate_features", read_described, on_request=True),
}
# These may be given as an array.
CHANCES = ("propensity", "shelf_propensity")
# Either of these may be an object that gives candidates their features. The first one wins.
DESCRIBING = ("candidate_features", "candidates")


class PackedColumn(msgspec.Struct, array_like=True):
    kind: str
    data: bytes
    values: bytes = b""  # in JSON, since MessagePack integers end at 64 bits and ids do not


def pack(column: Any) -> PackedColumn:
    if isinstance(column, Coded):
        codes = column.codes.astype("<i4").tobytes()
        return PackedColumn("coded", codes, msgspec.json.encode(column.values))
    if isinstance(column, ContextBatch):
        return PackedColumn("features", column.to_bytes())
    if column.dtype == np.uint64:
        return PackedColumn("hashes", column.astype("<u8").tobytes())
    return PackedColumn("numbers", column.astype("<f8").tobytes())


def unpack(packed: PackedColumn, rows: int, value_type: Any = Id | tuple[Id, ...] | None) -> Any:
    column: Any
    if packed.kind == "coded":
        values = msgspec.json.decode(packed.values, type=list[value_type])
        column = Coded(values, np.frombuffer(packed.data, "<i4"))
        if not ((column.codes >= 0) & (column.codes < len(values))).all():
            raise ValueError("a code is out of range")
    elif packed.kind == "features":
        column = ContextBatch.from_bytes(packed.data)
    else:
        column = np.frombuffer(packed.data, "<u8" if packed.kind == "hashes" else "<f8")
    if len(column) != rows:
        raise ValueError("its columns do not agree")
    return column


def pack_details(details: Details) -> dict[str, PackedColumn]:
    return {name: pack(column) for name, column in vars(details).items() if column is not None}


def unpack_details(packed: dict[str, PackedColumn], rows: int) -> Details:
    known = [each.column for each in CARRIED.values() if each.column in packed]
    return Details(**{name: unpack(packed[name], rows) for name in known})
