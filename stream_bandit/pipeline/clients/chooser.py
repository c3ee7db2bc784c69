"""Choosing with the current policy, and logging each slot and reward, wherever events go."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from stream_bandit.bandit import Bandit, Candidates, Values
from stream_bandit.errors import InputError, OperationError, quote
from stream_bandit.events.encode import encode_checked
from stream_bandit.events.parse import MAX_EVENT_BYTES
from stream_bandit.events.records import IMPRESSION, KINDS, REWARD, EventKind
from stream_bandit.ids import Id, check_id
from stream_bandit.pipeline.broker import OnDone
from stream_bandit.pipeline.clients.arms import Ask, serve_unit
from stream_bandit.pipeline.clients.live import Policy
from stream_bandit.pipeline.clients.recent import Recent
from stream_bandit.pipeline.clients.served import Choice, Served
from stream_bandit.policy import request
from stream_bandit.policy.decision import Shelf
from stream_bandit.settings.fields import FieldSettings, renamed

#: Takes an event's kind, id and JSON. Unless it raises, it calls back once the event is stored.
Send = Callable[[EventKind, str, bytes, OnDone], None]
log = logging.getLogger(__name__)


def at_once(write: Callable[[EventKind, bytes], object]) -> Send:
    """For a `write` that has stored the event when it returns."""

    def send(kind: EventKind, _: str, event: bytes, on_done: OnDone) -> None:
        write(kind, event)
        on_done(None)

    return send


class Chooser:
    """Safe to share between threads.

    A retry with the same `id` gets the same answer, and counts once. With `shown=False` a slot is
    logged only when `shown` or `reward` is called with its id. In a split test, `unit` decides the
    arm, and `own` is what the caller would have shown.
    """

    def __init__(self, fields: FieldSettings, current: Callable[[], Policy], send: Send) -> None:
        #: Impressions that are stored, that could not be, and that are still on their way.
        self.logged = self.unlogged = self.waiting = 0
        self._current, self._send = current, send
        self._names = {kind: fields.names(kind) for kind in KINDS}
        self._without_dropped = fields.without_dropped
        self._renames = bool(fields.fields)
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
        unit: Id | None = None,
        own: Id | None = None,
    ) -> Choice:
        """`Bandit.choose`, with the impression logged."""
        served = self._choose(self._current(), id, context, candidates, values, unit, own)
        return self._serve(served, id, shown).choice()

    def choose_many(
        self,
        contexts: Sequence[Any],
        candidates: Candidates = None,
        *,
        values: Values = None,
        ids: Sequence[Id] | None = None,
        shown: bool = True,
        units: Sequence[Id | None] | None = None,
        own: Sequence[Id | None] | None = None,
    ) -> list[Choice]:
        """`choose` for each context of a list. If one is refused, none is logged."""
        for name, given in (("ids", ids), ("units", units), ("own", own)):
            if given is not None and len(given) != len(contexts):
                raise InputError(
                    f"{name} has {len(given):,} entries for {len(contexts):,} contexts"
                )
        policy, offer, batch = self._current(), request.offer(candidates), []
        for row, context in enumerate(contexts):
            id = None if ids is None else check_id(ids[row], f"ids[{row}]")
            unit, mine = (None if each is None else each[row] for each in (units, own))
            try:
                served = self._choose(policy, id, context, offer, values, unit, mine)
                batch.append((served, self._impressions(served)))
            except InputError as error:
                raise InputError(f"contexts[{row}]: {error}") from None
        if ids is None and shown:
            self._log([event for _, events in batch for event in events])
            return [served.choice() for served, _ in batch]
        firsts = [self._remember(served) for served, _ in batch]
        for served in firsts if shown else ():
            self._log_if_waiting(str(served.id))
        return [served.choice() for served in firsts]

    def rank(
        self,
        context: Any,
        k: int,
        candidates: Candidates = None,
        *,
        values: Values = None,
        id: Id | None = None,
        shown: bool = True,
        unit: Id | None = None,
        own: Sequence[Id] | None = None,
    ) -> list[Choice]:
        """`Bandit.rank`, with an impression for each slot. `id` is the page's."""
        offer = request.offer(candidates)
        asked = self._id(id), self._without_dropped(context), k, offer, values
        served = serve_unit(
            self._current(), lambda by: Served.rank(by, *asked), Ask("rank", offer, k), unit, own
        )
        return self._serve(served, id, shown).shelves()[0].cards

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
        unit: Id | None = None,
        own: Mapping[Any, Iterable[Id]] | None = None,
    ) -> list[Shelf[Choice]]:
        """`Bandit.grid`, with an impression for each card. `id` is the page's."""
        offers = request.check_shelves(shelves)
        page = self._id(id), self._without_dropped(context), offers, rows, columns
        served = serve_unit(
            self._current(),
            lambda by: Served.grid(by, *page, values=values, unique=unique, titles=titles),
            Ask("grid", offers, columns, rows, titles),
            unit,
            own,
        )
        return self._serve(served, id, shown).shelves()

    def shown(self, id: Id) -> None:
        """Log what `shown=False` put off: a choice, a slot or, by its id, a whole page."""
        if not self._log_if_waiting(str(self._id(check_id(id, "id")))):
            raise InputError(
                f"id {quote(id)} is not among this client's recent choices "
                "with an id or shown=False"
            )

    def reward(
        self,
        id: Id,
        reward: float = 1,
        *,
        reward_id: Id | None = None,
        on_done: OnDone = lambda _: None,
    ) -> None:
        """Queue a reward. Any client may do this, not only the one that chose.

        `on_done` gets None once it is stored, or else the error. It may run on another thread.
        """
        event_id = self._id(check_id(id, "id"))
        if self._recent.is_page(key := str(event_id)):
            raise InputError(f"id {quote(id)} is a page's; give the id of one of its slots")
        reward = reward.item() if hasattr(reward, "item") else reward
        if not (isinstance(reward, int | float) and abs(reward) < 1e308):
            raise InputError(f"reward is {quote(reward)}, expected a finite number")
        identity = None if reward_id is None else check_id(reward_id, "reward_id")
        event = self._encode(REWARD, {"id": event_id, "reward": reward, "reward_id": identity})
        self._log_if_waiting(key)
        self._send(REWARD, key, event, on_done)

    def _choose(
        self,
        policy: Policy,
        id: Id | None,
        context: Any,
        candidates: Candidates,
        values: Values,
        unit: Id | None,
        own: Id | None,
    ) -> Served:
        id, context = self._id(id), self._without_dropped(context)
        if unit is None and policy.trial is None:
            return Served.choose(policy, id, context, candidates, values)
        offer = request.offer(candidates)
        asked, ask = (id, context, offer, values), Ask("choose", offer)
        return serve_unit(policy, lambda by: Served.choose(by, *asked), ask, unit, own)

    def _id(self, given: Id | None) -> Id:
        """The id of a call, which only an open client takes."""
        if self._closed:
            raise OperationError("the client is closed")
        return os.urandom(16).hex() if given is None else check_id(given, "id")

    def _serve(self, served: Served, id: Id | None, shown: bool) -> Served:
        if id is None and shown:
            self._log(self._impressions(served))
            return served
        first = self._remember(served)
        if shown:
            self._log_if_waiting(str(served.id), served if first is served else None)
        return first

    def _remember(self, served: Served) -> Served:
        """Return what the first request with this id was given."""
        data = served.to_bytes()
        if len(data) > MAX_EVENT_BYTES // 2:  # one that is too large is refused now, not when seen
            self._impressions(served)
        return self._recent.first(served, data)

    def _log_if_waiting(self, key: str, served: Served | None = None) -> bool:
        """Return whether the id is known. `served` saves reading it back."""
        if (claimed := self._recent.claim(key)) and claimed[1]:
            self._log(self._impressions(served or Served.from_bytes(claimed[0]), claimed[1]))
        return claimed is not None

    def _impressions(
        self, served: Served, slots: Iterable[int] | None = None
    ) -> list[tuple[str, bytes]]:
        events = served.impressions(slots)
        return [(str(event["id"]), self._encode(IMPRESSION, event)) for event in events]

    def _encode(self, kind: EventKind, fields: Mapping[str, Any]) -> bytes:
        event = {role: value for role, value in fields.items() if value is not None}
        if self._renames:
            names = self._names[kind]
            kept = (role for role in event if role in names or role not in names.values())
            event = renamed({role: event[role] for role in kept}, names)
        if len(value := encode_checked(event)) > MAX_EVENT_BYTES:
            raise InputError(
                f"the event has {len(value):,} bytes; the limit is {MAX_EVENT_BYTES:,}"
            )
        return value

    def _log(self, impressions: list[tuple[str, bytes]]) -> None:
        """A page is worth more than its log, so a choice stands even if Kafka is down."""
        with self._lock:
            self.waiting += len(impressions)
        for key, impression in impressions:
            try:
                self._send(IMPRESSION, key, impression, self._count)
            except OperationError as error:
                self._count(error)

    def _count(self, error: OperationError | None) -> None:
        with self._lock:
            self.waiting -= 1
            if error is None:
                self.logged += 1
                return
            self.unlogged += 1
            if self.unlogged.bit_count() == 1:
                log.warning("%d choices have not been logged: %s", self.unlogged, error)
