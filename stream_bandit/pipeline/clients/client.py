"""Choosing in the user's own process, and logging each choice and reward to the topics."""

import math
from contextlib import ExitStack, closing
from typing import Self

from stream_bandit.events.records import KINDS, EventKind
from stream_bandit.pipeline.broker import Broker, Clock, OnDone, Outgoing
from stream_bandit.pipeline.clients.chooser import Chooser
from stream_bandit.pipeline.clients.live import LivePolicy
from stream_bandit.pipeline.topics.layout import prepare_inputs, prepare_snapshots
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.topics import TopicSettings


class BrokerClient(Chooser):
    """Safe to share between threads. It never waits for the broker, but in `flush` and `close`."""

    def __init__(
        self, broker: Broker, topics: TopicSettings, fields: FieldSettings, clock: Clock
    ) -> None:
        super().__init__(fields, lambda: self.live.current, self._produce)
        self._topic_of, self._clock = {kind: topics.source(kind) for kind in KINDS}, clock
        prepare_inputs(broker, topics)
        prepare_snapshots(broker, topics)
        with ExitStack() as resources:
            self.live: LivePolicy = resources.enter_context(
                closing(LivePolicy(broker, topics, clock))
            )
            producer = broker.producer(list(self._topic_of.values()))
            self._producer = resources.enter_context(closing(producer))
            self._resources = resources.pop_all()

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

    def _produce(self, kind: EventKind, key: str, value: bytes, on_done: OnDone) -> None:
        timestamp = math.floor(self._clock() * 1000)
        record = Outgoing(
            self._topic_of[kind], value, key.encode(errors="replace"), None, timestamp
        )
        self._producer.send(record, on_done)
