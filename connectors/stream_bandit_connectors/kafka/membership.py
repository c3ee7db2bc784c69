"""A place in a consumer group, kept by a thread of its own.

kafka-python loses a join that completes between two polls, so this consumer polls without a
break, and reads nothing: its partitions are paused.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition

from stream_bandit.pipeline.broker import Assignment, BrokerError, Partition
from stream_bandit_connectors.kafka.consumer import close_consumer
from stream_bandit_connectors.kafka.guard import translated

_POLL_MS = 500
# A stage that has not asked for this long is stuck, and must not keep its partitions.
_STUCK_SECONDS = 300
# A rejoin can hang on stale metadata; a new consumer has none.
_LONGEST_REJOIN_SECONDS = 45
log = logging.getLogger(__name__)


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    """It runs on the client's I/O thread, so it must not wait for the broker."""

    def __init__(self, client: KafkaConsumer, group: str) -> None:
        self._client, self._group = client, group
        self.assignment: Assignment | None = None

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._client.pause(*assigned)
        # Taken later, after an eviction, the metadata would no longer fence this member.
        generation = self._client.group_metadata()
        partitions = frozenset(Partition(*partition) for partition in assigned)
        self.assignment = Assignment(self._group, partitions, generation)

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self.assignment = None


class Membership:
    def __init__(
        self, connect: Callable[[], KafkaConsumer], group: str, topics: Collection[str]
    ) -> None:
        self._connect, self._group, self._topics = connect, group, list(topics)
        self._listener: _Listener | None = None
        self._failure: Exception | None = None
        self._asked_at = time.monotonic()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep, name=group, daemon=True)
        self._thread.start()

    def assignment(self) -> Assignment | None:
        if self._failure:
            raise self._failure
        self._asked_at, listener = time.monotonic(), self._listener
        return listener.assignment if listener else None

    def close(self) -> None:
        self._closing.set()
        self._thread.join(8)

    @property
    def _stuck(self) -> bool:
        return time.monotonic() - self._asked_at > _STUCK_SECONDS

    def _keep(self) -> None:
        while not self._closing.is_set():
            try:
                if not self._stuck:
                    with translated(f"join the group {self._group}"):
                        self._be_member()
            except BrokerError as error:
                log.warning("%s", error)
            except Exception as error:
                self._failure = error
                return
            self._closing.wait(1)

    def _be_member(self) -> None:
        client = self._connect()
        try:
            self._listener = listener = _Listener(client, self._group)
            client.subscribe(self._topics, listener=listener)
            # This loads the topics' metadata. Without it the first assignment is empty.
            client.end_offsets([TopicPartition(topic, 0) for topic in self._topics])
            assigned_at = time.monotonic()
            while not self._closing.is_set() and not self._stuck:
                client.poll(_POLL_MS)
                assigned_at = time.monotonic() if listener.assignment else assigned_at
                if time.monotonic() - assigned_at > _LONGEST_REJOIN_SECONDS:
                    raise BrokerError(f"the group {self._group} has not answered; joining anew")
        finally:
            self._listener = None
            close_consumer(client)
