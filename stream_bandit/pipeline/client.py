"""Choosing in the user's own process, and logging each choice and reward to the topics."""

import logging
import math
import threading
import uuid
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, Self

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError, OperationError, quote
from stream_bandit.events.encode import encode_event
from stream_bandit.events.parse import MAX_EVENT_BYTES
from stream_bandit.events.records import IMPRESSION, KINDS, REWARD, EventKind
from stream_bandit.ids import Id, check_id
from stream_bandit.pipeline.broker import Broker, Clock, Outgoing
from stream_bandit.pipeline.layout import prepare_inputs, prepare_snapshots
from stream_bandit.pipeline.live import LivePolicy
from stream_bandit.settings.fields import FieldSettings, renamed
from stream_bandit.settings.topics import TopicSettings

REMEMBERED_CHOICES = 100_000
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Choice:
    id: Id
    action: Id
    propensity: float
    score: float
    policy: int | None  # the snapshot's version, or None before the first


class BrokerClient:
    """Safe to share between threads. It never waits for the broker, but in `flush` and `close`."""

    def __init__(
        self, broker: Broker, topics: TopicSettings, fields: FieldSettings, clock: Clock
    ) -> None:
        self.unlogged = 0  # choices that could not be queued for the impressions topic
        self._topics, self._clock = topics, clock
        self._names = {kind: fields.names(kind) for kind in KINDS}
        # By id: the choice, and its impression until that is logged.
        self._recent: OrderedDict[str, tuple[Choice, bytes | None]] = OrderedDict()
        self._lock = threading.Lock()
        self._closed = False
        prepare_inputs(broker, topics)
        prepare_snapshots(broker, topics)
        with ExitStack() as resources:
            self._live = resources.enter_context(closing(LivePolicy(broker, topics.snapshots)))
            producer = broker.producer([topics.source(kind) for kind in KINDS])
            self._producer = resources.enter_context(closing(producer))
            self._resources = resources.pop_all()

    @property
    def policy(self) -> Bandit:
        """The policy in use. Choosing with it directly logs nothing."""
        return self._live.current.bandit

    @property
    def version(self) -> int | None:
        return self._live.current.version

    def choose(
        self,
        context: Any,
        candidates: Iterable[Id] | None = None,
        *,
        values: Mapping[Id, float] | None = None,
        id: Id | None = None,
        shown: bool = True,
    ) -> Choice:
        """Choose an action and log the impression.

        A retry with the same `id` gets the same choice, and counts once. With `shown=False` the
        impression is logged only when `shown(id)` or `reward(id)` is called.
        """
        self._require_open()
        event_id = uuid.uuid4().hex if id is None else check_id(id, "id")
        bandit, version = self._live.current
        if isinstance(candidates, Iterable) and not isinstance(candidates, str | bytes | Mapping):
            candidates = list(candidates)
        decision = bandit.choose(context, candidates, values=values)
        choice = Choice(event_id, decision.action, decision.propensity, decision.score, version)
        impression = self._encode(
            IMPRESSION,
            id=event_id,
            action=choice.action,
            context=context,
            propensity=choice.propensity,
            candidates=candidates,
            policy=version,
        )
        if id is None and shown:
            self._log_impression(str(event_id), impression)
            return choice
        with self._lock:
            choice = self._recent.setdefault(str(event_id), (choice, impression))[0]
            if len(self._recent) > REMEMBERED_CHOICES:
                self._recent.popitem(last=False)
        if shown:
            self._log_if_waiting(str(event_id))
        return choice

    def shown(self, id: Id) -> None:
        """Log the impression of a choice that was made with `shown=False`."""
        self._require_open()
        if not self._log_if_waiting(str(check_id(id, "id"))):
            raise InputError(
                f"id {quote(id)} is not among this client's last {REMEMBERED_CHOICES:,} choices "
                "with an id or shown=False"
            )

    def reward(self, id: Id, reward: float = 1, *, reward_id: Id | None = None) -> None:
        """Queue a reward. Any client may do this, not only the one that chose."""
        self._require_open()
        event_id = check_id(id, "id")
        reward = reward.item() if hasattr(reward, "item") else reward
        if not (isinstance(reward, int | float) and abs(reward) < 1e308):
            raise InputError(f"reward is {quote(reward)}, expected a finite number")
        identity = None if reward_id is None else check_id(reward_id, "reward_id")
        event = self._encode(REWARD, id=event_id, reward=reward, reward_id=identity)
        self._log_if_waiting(str(event_id))
        self._send(REWARD, str(event_id), event)

    def flush(self) -> None:
        """Wait until Kafka has every event so far. Raises `OperationError` if one was lost."""
        self._producer.flush()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            with self._resources:
                self.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self._closed:
            raise OperationError("the client is closed")

    def _encode(self, kind: EventKind, **fields: Any) -> bytes:
        given = {role: value for role, value in fields.items() if value is not None}
        event = renamed(given, self._names[kind])
        if len(value := encode_event(event)) > MAX_EVENT_BYTES:
            raise InputError(
                f"the event has {len(value):,} bytes; the limit is {MAX_EVENT_BYTES:,}"
            )
        return value

    def _log_if_waiting(self, key: str) -> bool:
        """Return whether the id is known."""
        with self._lock:
            if key not in self._recent:
                return False
            choice, impression = self._recent[key]
            self._recent[key] = choice, None
        if impression:
            self._log_impression(key, impression)
        return True

    def _log_impression(self, key: str, impression: bytes) -> None:
        """A page is worth more than its log, so a choice stands even if Kafka is down."""
        try:
            self._send(IMPRESSION, key, impression)
        except OperationError as error:
            with self._lock:
                self.unlogged += 1
                if self.unlogged.bit_count() == 1:
                    log.warning("%d choices have not been logged: %s", self.unlogged, error)

    def _send(self, kind: EventKind, key: str, value: bytes) -> None:
        timestamp = math.floor(self._clock() * 1000)
        topic = self._topics.source(kind)
        self._producer.send(Outgoing(topic, value, key.encode(errors="replace"), None, timestamp))
