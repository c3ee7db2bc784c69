"""The ledger as a log of changes, from which a successor rebuilds it."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from stream_bandit.errors import InputError
from stream_bandit.join.counts import Counts
from stream_bandit.join.ledger import Ledger, Marks
from stream_bandit.join.matching import HELD_ROW, SEEN_ROW
from stream_bandit.join.table import Table

_ENTRY_BYTES = 800_000
# Reading one more entry takes about as long as reading this many more bytes.
_ENTRY_COST = 20_000
_SMALLEST_REWRITE = 200 * _ENTRY_COST
_STATE_ROW = np.dtype([("serial", "<i8"), ("state", "u1")])
_ROW_TYPES = {"seen": SEEN_ROW, "held": HELD_ROW, "states": _STATE_ROW}


class _Entry(msgspec.Struct, array_like=True):
    table: str
    first: int
    rows: bytes


class LedgerHead(msgspec.Struct):
    """All of a ledger but its rows: small enough for every checkpoint."""

    marks: Marks
    counts: Counts
    serials: dict[str, tuple[int, int]]  # each table's first and end
    cost: int  # of reading the journal since it was last rewritten


class Journal:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._written = dict.fromkeys(self._tables, 0)
        self._cost = 0
        ledger.changed = []

    @property
    def _tables(self) -> dict[str, Table]:
        return {"seen": self._ledger.seen, "held": self._ledger.held}

    @property
    def worth_rewriting(self) -> bool:
        """Whether the log has grown to twice what the ledger holds."""
        live = sum(len(table) * _ROW_TYPES[name].itemsize for name, table in self._tables.items())
        return self._cost > 2 * live + _SMALLEST_REWRITE

    def entries(self, *, rewrite: bool) -> Iterator[bytes]:
        """What changed since the last call or, with `rewrite`, the whole ledger."""
        held, changed = self._ledger.held, self._ledger.changed or []
        if rewrite:
            self._written, self._cost = dict.fromkeys(self._tables, 0), 0
        serials = np.unique(np.concatenate([np.empty(0, np.int64), *changed]))
        serials = serials[(serials >= held.first) & (serials < self._written["held"])]
        states = np.empty(len(serials), _STATE_ROW)
        states["serial"] = serials
        states["state"] = held.view.rows["state"][serials - held.view.base]
        self._ledger.changed = []
        runs = [("states", 0, states)]
        for name, table in self._tables.items():
            first = max(self._written[name], table.first)
            runs.append((name, first, table.between(first, table.end)))
            self._written[name] = table.end
        for name, first, rows in runs:
            step = _ENTRY_BYTES // rows.itemsize
            for start in range(0, len(rows), step):
                entry = _Entry(name, first + start, rows[start : start + step].tobytes())
                self._cost += len(entry.rows) + _ENTRY_COST
                yield msgspec.msgpack.encode(entry)

    def head(self) -> LedgerHead:
        serials = {name: (table.first, table.end) for name, table in self._tables.items()}
        return LedgerHead(self._ledger.marks, self._ledger.counts, serials, self._cost)

    def restore(self, head: LedgerHead, entries: Iterable[bytes]) -> None:
        ledger = self._ledger
        ledger.marks, ledger.counts, self._cost = head.marks, head.counts, head.cost
        ledger.seen = Table(SEEN_ROW, head.serials["seen"][0])
        ledger.held = Table(HELD_ROW, head.serials["held"][0])
        self._written = {name: end for name, (_, end) in head.serials.items()}
        for name, table in self._tables.items():
            table.reserve(self._written[name] - table.first)
        try:
            for data in entries:
                self._apply(msgspec.msgpack.decode(data, type=_Entry))
        except (ValueError, KeyError, IndexError) as error:
            raise InputError(f"the join's journal is corrupt: {error}") from None
        if any(table.end != self._written[name] for name, table in self._tables.items()):
            raise InputError("the join's journal does not end where the checkpoint says")

    def _apply(self, entry: _Entry) -> None:
        rows = np.frombuffer(entry.rows, _ROW_TYPES[entry.table])
        if entry.table == "states":
            held = self._ledger.held
            rows = rows[rows["serial"] >= held.first]
            held.between(held.first, held.end)["state"][rows["serial"] - held.first] = rows["state"]
            return
        table = self._tables[entry.table]
        if entry.first > table.end:
            raise ValueError(f"rows {table.end} to {entry.first} of {entry.table} are missing")
        table.append(rows[table.end - entry.first :])
