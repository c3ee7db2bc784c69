"""Writing records, one by one or in transactions."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from stream_bandit.pipeline.broker import Assignment, BrokerError, OnDone, Outgoing, Partition
from stream_bandit_connectors.cluster.limits import DELIVERY_SECONDS
from stream_bandit_connectors.cluster.transactor import ClusterTransactor
from stream_bandit_connectors.confluent.guard import failure, translated
from stream_bandit_connectors.confluent.silence import Silence, reaches_kafka

_ANSWER_SECONDS = 0.002


def _produce(client: Any, record: Outgoing, report: Callable[..., None] | None = None) -> None:
    topic, value, key, partition, timestamp, headers = record
    number = -1 if partition is None else partition
    stamp = 0 if timestamp is None else timestamp or 1  # librdkafka reads 0 as now
    if headers:
        client.produce(topic, value, key, number, report, timestamp=stamp, headers=list(headers))
    else:
        client.produce(topic, value, key, number, report, None, stamp)


def _hear(client: Any, seconds: float = 0) -> None:
    """Run the callbacks. `flush` would go on running them with a fatal error's exception set."""
    with suppress(KafkaException):  # a fatal error, which the next record meets too
        client.poll(seconds)


def _discard(client: Any) -> None:
    """Fail the records that wait."""
    with suppress(KafkaException):
        client.purge()
    deadline = time.monotonic() + 1
    while len(client) and time.monotonic() < deadline:
        _hear(client, _ANSWER_SECONDS)


class Producer:
    """librdkafka reports only when polled, and takes the GIL anew for each record.

    Beside a busy sender another thread would get few turns. So a sender collects the answers
    itself, and a thread does so only when nobody sends.
    """

    def __init__(self, client: Any, connect: Callable[[], Any]) -> None:
        self._client, self._connect = client, connect
        self._failed, self._first_error = 0, ("", None)
        self._tickets = itertools.count()
        self._unanswered: set[int] = set()
        self._polled_at, self._closed, self._topic = 0.0, False, ""
        self._lock, self._sent = threading.RLock(), threading.Event()
        self._thread = threading.Thread(target=self._collect, name="kafka-answers", daemon=True)
        self._thread.start()

    def send(self, record: Outgoing, on_done: OnDone | None = None) -> None:
        if self._closed:
            raise BrokerError(f"could not write to {record.topic}: the producer is closed")
        if time.monotonic() - self._polled_at > _ANSWER_SECONDS:
            self._poll()
        client, ticket = self._client, next(self._tickets)
        self._topic = record.topic
        self._unanswered.add(ticket)
        try:
            _produce(client, record, partial(self._report, ticket, on_done))
        except BaseException as raised:
            self._unanswered.discard(ticket)
            doing = f"write to {record.topic}"
            if isinstance(raised, BufferError):
                raise BrokerError(f"could not {doing}: too much is waiting for Kafka") from None
            if not isinstance(raised, KafkaException):
                raise
            if raised.args[0].code() == KafkaError._FATAL:
                self._replace(client)
            raise failure(doing, raised.args[0]) from None
        if not self._sent.is_set():
            self._sent.set()

    def flush(self) -> None:
        awaited, deadline = self._unanswered.copy(), time.monotonic() + DELIVERY_SECONDS + 2
        while awaited := awaited & self._unanswered:
            if time.monotonic() > deadline:
                raise BrokerError(f"could not write {len(awaited):,} records: no answer from Kafka")
            _hear(self._client, _ANSWER_SECONDS)
        with self._lock:
            failed, (topic, error), self._failed = self._failed, self._first_error, 0
        if failed:
            raise failure(f"write {failed:,} records, the first to {topic}", error)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._sent.set()
            self._thread.join()
            _discard(self._client)
            self._client.close()

    def _report(self, ticket: int, on_done: OnDone | None, error: Any, message: Any) -> None:
        if error is not None:
            with self._lock:
                if not self._failed:
                    self._first_error = message.topic(), error
                self._failed += 1
        if on_done:
            on_done(None if error is None else failure(f"write to {message.topic()}", error))
        self._unanswered.discard(ticket)

    def _poll(self) -> None:
        self._polled_at = time.monotonic()
        _hear(self._client)

    def _replace(self, spent: Any) -> None:
        """After a fatal error a client takes no more records. Others may still be calling it."""
        with self._lock:
            if self._client is not spent:
                return
            self._client = self._connect()
        _discard(spent)

    def _replace_if_cut_off(self) -> None:
        """In an outage no other client reaches Kafka either, and the records go on waiting."""
        client, topic = self._client, self._topic
        if reaches_kafka(client, topic) or self._closed:
            return
        # The second try is for an outage that has only just ended.
        if reaches_kafka(self._connect(), topic) and not reaches_kafka(client, topic):
            self._replace(client)

    def _collect(self) -> None:
        while not self._closed:
            self._sent.wait()
            self._sent.clear()
            silence, last = Silence(), next(self._tickets)
            while self._unanswered and not self._closed:
                time.sleep(_ANSWER_SECONDS)
                if time.monotonic() - self._polled_at > _ANSWER_SECONDS:
                    self._poll()
                if silence.is_long():
                    if min(self._unanswered.copy(), default=last) < last:
                        self._replace_if_cut_off()
                    silence, last = Silence(), next(self._tickets)


class Transactor(ClusterTransactor):
    def __init__(self, client: Any) -> None:
        self._client = client
        try:
            with translated("begin transactions"):
                client.init_transactions(DELIVERY_SECONDS)
        except BaseException:
            with suppress(KafkaException):  # it repeats a fatal error
                client.close()  # it would go on trying, and could fence the rightful owner
            raise

    def _write(self, records: Iterable[Outgoing]) -> None:
        with translated("commit"):
            self._client.begin_transaction()
            for record in records:
                try:
                    _produce(self._client, record)
                except BufferError:
                    if self._client.flush(DELIVERY_SECONDS):
                        raise BrokerError("could not commit: no answer from Kafka") from None
                    _produce(self._client, record)

    def _finish(self, offsets: Mapping[Partition, int], assignment: Assignment | None) -> None:
        with translated("commit"):
            if offsets and assignment:
                ends = [TopicPartition(*partition, at) for partition, at in offsets.items()]
                generation = assignment.generation
                self._client.send_offsets_to_transaction(ends, generation, DELIVERY_SECONDS)
            # It first waits for every record, and fails if one did.
            self._client.commit_transaction(DELIVERY_SECONDS)

    def close(self) -> None:
        if self._spent and self._client is not None:
            # Readers would otherwise wait for the open transaction to time out.
            with suppress(KafkaException):
                self._client.abort_transaction(2)
        # It stops with its last reference. Its own `close` would try to abort once more.
        self._spent, self._client = True, None
