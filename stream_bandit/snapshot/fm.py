"""The factorization machine's section. Every number is checked before a kernel sees it."""

import json
from typing import Annotated

import msgspec
import numpy as np

from stream_bandit.bandit import Bandit
from stream_bandit.bandits.factorized import FactorizedBandit
from stream_bandit.factors import layout
from stream_bandit.factors.episodes import REWARD, WEIGHT, Queue, Rows
from stream_bandit.factors.items import Ledger
from stream_bandit.factors.layout import BLOCK, FIELD, KIND_BITS, SIZE, STATS, WIDTH, Table, Terms
from stream_bandit.factors.machine import Machine, empty_table
from stream_bandit.features.context import MAX_MAGNITUDE
from stream_bandit.ids import check_id
from stream_bandit.snapshot import records
from stream_bandit.snapshot.parts import PartsIn, PartsOut
from stream_bandit.snapshot.records import Count, Finite, Size, require

_TERM = np.dtype([("key", "<i8"), ("belief", "<f4", (1 + WIDTH, WIDTH)), ("stats", "<f8", STATS)])
_ROW = np.dtype([("length", "<u4"), ("facts", "<f8", 4)])
_ENTRY = np.dtype([("key", "<i8"), ("value", "<f8")])
_ACTIONS_BLOCK = 1_024
_LARGEST_BELIEF, _LARGEST_STAT = 1e9, 1e250
_Labels = list[tuple[Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)], str]]


class Document(msgspec.Struct, frozen=True):
    meter: Annotated[list[Size], msgspec.Meta(min_length=layout.METER, max_length=layout.METER)]
    actions: Count
    released: Count
    expired: tuple[Size, Finite]  # the count and reward sum of all expired actions together


class Labels(msgspec.Struct, frozen=True):
    features: _Labels
    fields: _Labels


def write(bandit: FactorizedBandit, parts: PartsOut) -> Document:
    machine, names = bandit.machine, bandit.names
    table, (rows, released) = machine.settled(), machine.queue
    size = int(table.meter[SIZE])
    for block, first in enumerate(range(0, size, BLOCK)):
        name, digests = f"terms/{block}", machine.digests.get(block)
        if not (digests and parts.keep(name, digests)):
            columns = (each[first : min(first + BLOCK, size)] for each in table[:3])
            machine.digests[block] = parts.add(name, _packed(_TERM, *columns))
    parts.add("waiting/rows", _packed(_ROW, np.diff(rows.terms.starts), rows.facts))
    parts.add("waiting/terms", _packed(_ENTRY, *rows.terms[1:]))
    labels = {"features": sorted(names.features.items()), "fields": sorted(names.fields.items())}
    parts.add("labels", json.dumps(labels).encode())
    _write_ledger(bandit.ledger, parts)
    count, reward_sum = bandit.ledger.expired.tolist()
    return Document(table.meter.tolist(), len(bandit.ledger.ids), released, (count, reward_sum))


def read(bandit: FactorizedBandit, parts: PartsIn, previous: Bandit | None) -> None:
    document = parts.document("fm", Document)
    _read_terms(bandit.machine, document, parts)
    bandit.machine.queue = _read_queue(document, parts)
    _read_ledger(bandit.ledger, document, parts)
    labels = records.decode(parts.content("labels"), Labels)
    bandit.names.features, bandit.names.fields = dict(labels.features), dict(labels.fields)
    if isinstance(previous, FactorizedBandit):
        # Handed on for ever, it would hold every item that was ever offered.
        current = previous.item_terms.size <= 2 * (document.actions + len(bandit.catalogue))
        if current and previous.settings.hash_features == bandit.settings.hash_features:
            bandit.item_terms = previous.item_terms
        bandit.machine.current()  # now, and not in the first choice


def _packed(kind: np.dtype[np.void], *columns: np.ndarray) -> bytes:
    return np.rec.fromarrays(columns, dtype=kind).tobytes()


def _unpacked(parts: PartsIn, name: str, kind: np.dtype[np.void]) -> np.ndarray:
    content = parts.content(name)
    require(len(content) % kind.itemsize == 0, f"its part {name} is cut short")
    return np.frombuffer(content, kind)


def _write_ledger(ledger: Ledger, parts: PartsOut) -> None:
    for block, first in enumerate(range(0, len(ledger.ids), _ACTIONS_BLOCK)):
        end = min(first + _ACTIONS_BLOCK, len(ledger.ids))
        written_to, digests = ledger.digests.get(block, (0, []))
        if written_to != end or not parts.keep(f"ids/{block}", digests):
            content = json.dumps(ledger.ids[first:end]).encode()
            ledger.digests[block] = end, parts.add(f"ids/{block}", content)
        parts.add(f"totals/{block}", ledger.totals[first:end].astype("<f8").tobytes())


def _read_ledger(ledger: Ledger, document: Document, parts: PartsIn) -> None:
    ledger.expired = np.array(document.expired)
    for block, first in enumerate(range(0, document.actions, _ACTIONS_BLOCK)):
        ids = records.decode(parts.content(f"ids/{block}"), list)
        ledger.join([check_id(each, "an action") for each in ids])
        totals = _unpacked(parts, f"totals/{block}", np.dtype(("<f8", 2)))
        end = min(first + _ACTIONS_BLOCK, document.actions)
        require(len(ledger.ids) == end == first + len(totals), "its actions are corrupt")
        sound = (abs(totals) <= _LARGEST_STAT).all() and (totals[:, 0] >= 0).all()
        require(sound, "its totals are corrupt")
        ledger.totals[first:end] = totals


def _read_terms(machine: Machine, document: Document, parts: PartsIn) -> None:
    meter = np.array(document.meter)
    size = int(meter[SIZE])
    require(0 < size <= BLOCK * len(parts.digests), "its terms are missing")
    slots = meter[[layout.TOP_POSITION, layout.TOP_ROW]]
    require(meter[layout.RESIDUAL] > 0 and slots.max() <= layout.LAST_SLOT, "its meter is corrupt")
    table = empty_table(size + size // 4 + BLOCK, meter)
    for block, first in enumerate(range(0, size, BLOCK)):
        stored, end = _unpacked(parts, name := f"terms/{block}", _TERM), min(first + BLOCK, size)
        require(len(stored) == end - first, f"its part {name} is cut short")
        require(abs(stored["belief"]).max() <= _LARGEST_BELIEF, f"its part {name} is corrupt")
        table.keys[first:end], table.stats[first:end] = stored["key"], stored["stats"]
        table.beliefs[first:end] = stored["belief"]
        machine.digests[block] = parts.digests[name]
    require(_is_sound(table, size), "its terms are corrupt")
    machine.adopt(table)


def _is_sound(table: Table, size: int) -> bool:
    keys, stats = table.keys[:size], table.stats[:size]
    fields = keys[keys & KIND_BITS < layout.ITEM] & layout.FIELD_BITS | FIELD
    return bool(
        keys[layout.BIAS] == layout.BIAS_KEY
        and len(np.unique(keys)) == size
        and np.isin(fields, keys).all()
        and (abs(stats) <= _LARGEST_STAT).all()
        and (np.delete(stats, [layout.AVERAGE, layout.RECENT_AVERAGE], axis=1) >= 0).all()
    )


def _read_queue(document: Document, parts: PartsIn) -> Queue:
    rows, entries = (
        _unpacked(parts, "waiting/rows", _ROW),
        _unpacked(parts, "waiting/terms", _ENTRY),
    )
    starts, facts = np.append(0, rows["length"].cumsum(dtype=np.int64)), rows["facts"].copy()
    require(
        starts[-1] == len(entries)
        and document.released <= len(rows)
        and (abs(entries["value"]) <= MAX_MAGNITUDE).all()
        and (entries["key"] & KIND_BITS != FIELD).all()
        and (abs(facts[:, REWARD:]) <= MAX_MAGNITUDE).all()
        and (facts[:, WEIGHT:] > 0).all(),
        "its waiting rows are corrupt",
    )
    waiting = Terms(starts, entries["key"].copy(), entries["value"].copy())
    return Queue(Rows(waiting, facts), document.released)
