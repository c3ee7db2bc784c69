"""Choosing with the current policy, and logging each slot and reward, wherever events go."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from stream_bandit.bandit import Bandit, Candidates, Values
from stream_bandit.errors import InputError, OperationError, quote
from stream_bandit.events.encode import encode_event
from stream_bandit.events.parse import MAX_EVENT_BYTES
from stream_bandit.events.records import IMPRESSION, KINDS, REWARD, EventKind
from stream_bandit.ids import Id, check_id
from stream_bandit.pipeline.live import Policy
from stream_bandit.pipeline.recent import Recent
from stream_bandit.pipeline.served import Choice, Served
from stream_bandit.policy.decision import Shelf
from stream_bandit.settings.fields import FieldSettings, renamed

log = logging.getLogger(__name__)


class Chooser:
    """Safe to share between threads. `send` takes an event's kind, its id and its JSON.

    A retry with the same `id` gets the same answer, and counts once. With `shown=False` a slot is
    logged only when `shown` or `reward` is called with its id.
    """

    def __init__(
        self,
        fields: FieldSettings,
        current: Callable[[], Policy],
        send: Callable[[EventKind, str, bytes], None],
    ) -> None:
        self.unlogged = 0  # impressions that could not be queued
        self._current, self._send = current, send
        self._names = {kind: fields.names(kind) for kind in KINDS}
        self._recent, self._lock, self._closed = Recent(), threading.Lock(), False

    @property
    def policy(self) -> Bandit:
        """The policy in use. Choosing with it directly logs nothing."""
        return self._current().bandit

    @property
    def version(self) -> int | None:
        return self._current().version

    def choose(
        self,
        context: Any,
        candidates: Candidates = None,
        *,
        values: Values = None,
        id: Id | None = None,
        shown: bool = True,
    ) -> Choice:
        """`Bandit.choose`, with the impression logged."""
        served = Served.choose(self._current(), self._id(id), context, candidates, values)
        return self._serve(served, id, shown)[0].cards[0]

    def rank(
        self,
        context: Any,
        k: int,
        candidates: Candidates = None,
        *,
        values: Values = None,
        id: Id | None = None,
        shown: bool = True,
    ) -> list[Choice]:
        """`Bandit.rank`, with an impression for each slot. `id` is the page's."""
        served = Served.rank(self._current(), self._id(id), context, k, candidates, values)
        return self._serve(served, id, shown)[0].cards

    def grid(
        self,
        context: Any,
        shelves: Mapping[Any, Iterable[Id]],
        rows: int,
        columns: int,
        *,
        values: Values = None,
        unique: bool = False,
        titles: Mapping[Any, str] | None = None,
        id: Id | None = None,
        shown: bool = True,
    ) -> list[Shelf[Choice]]:
        """`Bandit.grid`, with an impression for each card. `id` is the page's."""
        page = self._current(), self._id(id), context, shelves, rows, columns
        served = Served.grid(*page, values=values, unique=unique, titles=titles)
        return self._serve(served, id, shown)

    def shown(self, id: Id) -> None:
        """Log what `shown=False` put off: a choice, a slot or, by its id, a whole page."""
        if not self._log_if_waiting(str(self._id(check_id(id, "id")))):
            raise InputError(
                f"id {quote(id)} is not among this client's recent choices "
                "with an id or shown=False"
            )

    def reward(self, id: Id, reward: float = 1, *, reward_id: Id | None = None) -> None:
        """Queue a reward. Any client may do this, not only the one that chose."""
        event_id = self._id(check_id(id, "id"))
        if self._recent.is_page(key := str(event_id)):
            raise InputError(f"id {quote(id)} is a page's; give the id of one of its slots")
        reward = reward.item() if hasattr(reward, "item") else reward
        if not (isinstance(reward, int | float) and abs(reward) < 1e308):
            raise InputError(f"reward is {quote(reward)}, expected a finite number")
        identity = None if reward_id is None else check_id(reward_id, "reward_id")
        event = self._encode(REWARD, {"id": event_id, "reward": reward, "reward_id": identity})
        self._log_if_waiting(key)
        self._send(REWARD, key, event)

    def _id(self, given: Id | None) -> Id:
        """The id of a call, which only an open client takes."""
        if self._closed:
            raise OperationError("the client is closed")
        return uuid.uuid4().hex if given is None else check_id(given, "id")

    def _serve(self, served: Served, id: Id | None, shown: bool) -> list[Shelf[Choice]]:
        if id is None and shown:
            self._log(self._impressions(served, range(served.slots)))
            return served.shelves()
        data = served.to_bytes()
        if len(data) > MAX_EVENT_BYTES // 2:  # one that is too large is refused now, not when seen
            self._impressions(served, range(served.slots))
        served = self._recent.first(served, data)
        if shown:
            self._log_if_waiting(str(served.id))
        return served.shelves()

    def _log_if_waiting(self, key: str) -> bool:
        """Return whether the id is known."""
        if (claimed := self._recent.claim(key)) and claimed[1]:
            self._log(self._impressions(Served.from_bytes(claimed[0]), claimed[1]))
        return claimed is not None

    def _impressions(self, served: Served, slots: Iterable[int]) -> list[tuple[str, bytes]]:
        events = served.impressions(slots)
        return [(str(event["id"]), self._encode(IMPRESSION, event)) for event in events]

    def _encode(self, kind: EventKind, fields: Mapping[str, Any]) -> bytes:
        names = self._names[kind]
        given = {
            role: value
            for role, value in fields.items()
            if value is not None and (role in names or role not in names.values())
        }
        if len(value := encode_event(renamed(given, names))) > MAX_EVENT_BYTES:
            raise InputError(
                f"the event has {len(value):,} bytes; the limit is {MAX_EVENT_BYTES:,}"
            )
        return value

    def _log(self, impressions: list[tuple[str, bytes]]) -> None:
        """A page is worth more than its log, so a choice stands even if Kafka is down."""
        for key, impression in impressions:
            try:
                self._send(IMPRESSION, key, impression)
            except OperationError as error:
                with self._lock:
                    self.unlogged += 1
                    if self.unlogged.bit_count() == 1:
                        log.warning("%d choices have not been logged: %s", self.unlogged, error)
