"""The requests that a client remembers, for retries and for slots that are seen later."""

import threading
from collections import OrderedDict
from dataclasses import dataclass

from stream_bandit.errors import InputError, quote
from stream_bandit.pipeline.clients.served import Served

MAX_REQUESTS = 100_000
MAX_BYTES = 256 * 2**20


@dataclass(slots=True)
class _Entry:
    data: bytes
    call: str
    slots: int
    logged: int = 0  # a bit for each slot


class Recent:
    """Safe to share between threads. The oldest requests make way for new ones."""

    def __init__(self) -> None:
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def first(self, served: Served, data: bytes) -> Served:
        """What the first request with this id was given. `data` is `served` as bytes."""
        entry = _Entry(data, served.call, served.slots)
        with self._lock:
            known = self._entries.setdefault(str(served.id), entry)
            self._bytes += len(data) * (known is entry)
            while len(self._entries) > MAX_REQUESTS or self._bytes > MAX_BYTES:
                self._bytes -= len(self._entries.popitem(last=False)[1].data)
        if known.call != served.call:
            raise InputError(f"id {quote(served.id)} was already given to a call of {known.call}")
        return served if known is entry else Served.from_bytes(known.data)

    def is_page(self, key: str) -> bool:
        entry = self._entries.get(key)
        return entry is not None and entry.call != "choose"

    def claim(self, key: str) -> tuple[bytes, list[int]] | None:
        """The request that has this id, or a slot with it, and the slots that are now to be logged.

        Each slot is handed out once.
        """
        page, _, number = key.rpartition(":")
        with self._lock:
            if entry := self._entries.get(key):
                asked = list(range(entry.slots))
            elif self.is_page(page):
                entry = self._entries[page]
                asked = [slot for slot in range(entry.slots) if str(slot) == number]
            if not entry or not asked:
                return None
            slots = [slot for slot in asked if not entry.logged >> slot & 1]
            entry.logged |= sum(1 << slot for slot in slots)
        return entry.data, slots
