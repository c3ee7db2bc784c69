"""Writing records, one by one or in transactions."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from stream_bandit.pipeline.broker import Assignment, BrokerError, OnDone, Outgoing, Partition
from stream_bandit_connectors.cluster.limits import (
    BYTES_FOR_EACH_RECORD,
    DELIVERY_SECONDS,
    MOST_QUEUED_BYTES,
)
from stream_bandit_connectors.cluster.transactor import ClusterTransactor
from stream_bandit_connectors.kafka.guard import CLIENT_ERRORS, failure, translated, within
from stream_bandit_connectors.kafka.packing import Packer, Receipt

_BYTES_BETWEEN_WAITS = 4 * 2**20
log = logging.getLogger(__name__)


class Producer:
    def __init__(self, client: KafkaProducer, connect: Callable[[], Any] | None = None) -> None:
        self._use(client)
        self._connect, self._renewing = connect, threading.Lock()
        self.queued_bytes = 0
        self._failed, self._first_error = 0, ("", KafkaError())
        self._lock = threading.Lock()  # quicker to take than its condition
        self._settled = threading.Condition(self._lock)

    def send(self, record: Outgoing, on_done: OnDone | None = None) -> None:
        size = len(record.value or b"") + BYTES_FOR_EACH_RECORD
        if self.queued_bytes > MOST_QUEUED_BYTES:  # kafka-python queues without limit
            raise BrokerError(f"could not write to {record.topic}: too much is waiting for Kafka")
        if self._connect and self._is_spent():
            with self._renewing:
                if self._is_spent():
                    self.close()
                    self._use(self._connect())
        receipt = Receipt(record.topic, size, on_done, self._settle)
        with self._lock:
            self.queued_bytes += size
        try:
            if not (self._packer and size <= self._largest and self._packer.hold(record, receipt)):
                self._send_alone(record).add_both(self._settle, [receipt])
        except BaseException:
            self._settle([Receipt(record.topic, size, None, self._settle)], None)
            raise

    def _use(self, client: KafkaProducer) -> None:
        # Only the library's `send` refuses a record for its size or for a transaction's state.
        self._largest = client.config["max_request_size"]
        self._packer = None if client.config["transactional_id"] else Packer.of(client)
        self._client = client

    def _send_alone(self, record: Outgoing) -> Any:
        if self._packer:
            self._packer.pack()  # earlier records stay ahead
        topic, value, key, partition, timestamp, headers = record
        try:
            return self._client.send(topic, value, key, list(headers), partition, timestamp)
        except (*CLIENT_ERRORS, ValueError) as error:  # the last, if the partition is too new
            raise failure(f"write to {topic}", error) from None

    def _is_spent(self) -> bool:
        """Once the broker has refused one record, kafka-python fails every later one."""
        manager = self._client._transaction_manager
        return bool(manager and manager.has_fatal_error())

    def _settle(self, receipts: Sequence[Receipt], outcome: Any) -> None:
        failed, topic, size = isinstance(outcome, BaseException), receipts[0].topic, 0
        error = failure(f"write to {topic}", outcome) if failed else None
        for receipt in receipts:
            size += receipt.size
            try:
                if receipt.on_done:
                    receipt.on_done(error)
            except Exception:  # the others must still hear
                log.exception("on_done failed")
        with self._lock:
            self.queued_bytes -= size
            if failed:
                self._first_error = self._first_error if self._failed else (topic, outcome)
                self._failed += len(receipts)
            if not self.queued_bytes:
                self._settled.notify_all()

    def flush(self) -> None:
        with translated("write"):
            self._client.flush(DELIVERY_SECONDS + 2)
        with self._settled:
            self._settled.wait_for(lambda: not self.queued_bytes, 0.5)  # the last callbacks
            failed, (topic, error), self._failed = self._failed, self._first_error, 0
        if failed:
            with translated(f"write {failed:,} records, the first to {topic}"):
                raise error

    def close(self) -> None:
        try:
            self._client.close(timeout=0)
        except KafkaError:
            # With records unsent, `close` gives up before it stops its thread. That thread could
            # later claim the transactional id again, and fence the rightful owner.
            self._client._sender.force_close()
            self._client._closed = True


class Transactor(ClusterTransactor):
    def __init__(self, client: KafkaProducer) -> None:
        self._client, self._producer = client, Producer(client)

    def start(self) -> None:
        try:
            with translated("begin transactions"):
                self._client.init_transactions()
        except BaseException:
            self.close()
            raise

    def _write(self, records: Iterable[Outgoing]) -> None:
        with translated("begin a transaction"):
            self._client.begin_transaction()
        for record in records:
            self._producer.send(record)
            if self._producer.queued_bytes > _BYTES_BETWEEN_WAITS:
                self._producer.flush()
        # `commit_transaction` can succeed although a send has failed, also under a new epoch.
        self._producer.flush()
        if self._producer.queued_bytes:
            raise BrokerError("could not commit: some records have no acknowledgement")

    def _finish(self, offsets: Mapping[Partition, int], assignment: Assignment | None) -> None:
        def finish() -> None:
            if offsets and assignment:
                self._client.send_offsets_to_transaction(
                    {
                        TopicPartition(*p): OffsetAndMetadata(at, "", -1)
                        for p, at in offsets.items()
                    },
                    assignment.generation,
                )
            self._client.commit_transaction()

        within(DELIVERY_SECONDS, "commit", finish)

    def close(self) -> None:
        if self._spent:
            # Readers would otherwise wait for the open transaction to time out.
            with suppress(Exception):
                within(2, "abort", self._client.abort_transaction)
        self._spent = True
        self._producer.close()
