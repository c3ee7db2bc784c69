"""The pipeline's `Broker` on a Kafka cluster."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.protocol.consumer import OffsetSpec

from stream_bandit.pipeline.acl import AccessError, Acl, lacking, needing, on_topics
from stream_bandit.pipeline.broker import BrokerError, Partition
from stream_bandit.settings.topics import ConnectionSettings
from stream_bandit_connectors.cluster.broker import ClusterBroker, Description
from stream_bandit_connectors.cluster.limits import CALL_SECONDS, DELIVERY_SECONDS, QUEUED_MS
from stream_bandit_connectors.kafka.consumer import Consumer, close_consumer
from stream_bandit_connectors.kafka.contact import first_contact
from stream_bandit_connectors.kafka.guard import translated, within
from stream_bandit_connectors.kafka.membership import Membership
from stream_bandit_connectors.kafka.partitioner import KeyPartitioner
from stream_bandit_connectors.kafka.producer import Producer, Transactor
from stream_bandit_connectors.kafka.properties import resolve
from stream_bandit_connectors.kafka.secrecy import hide_credentials

_COMMON = {
    "client_id": "stream-bandit",
    "bootstrap_timeout_ms": 10_000,
    "request_timeout_ms": 15_000,
    "retry_backoff_ms": 15,  # the default of 100 slows every transaction
    "reconnect_backoff_max_ms": 1_000,
    "metrics_enabled": False,
    "allow_auto_create_topics": False,
}
_READING = {
    "isolation_level": "read_committed",
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "heartbeat_interval_ms": 1_000,  # unused here, but checked against a user's session timeout
    "max_poll_records": 10_000,
    "fetch_max_wait_ms": 100,  # a resumed partition waits for the fetch that is under way
    "fetch_max_bytes": 2 * 2**20,
}
# A lone partition waits for no other's fetch, and each empty one takes a client's processor time.
_READING_ALONE = {"fetch_max_wait_ms": 500}
_MEMBER = {
    "enable_auto_commit": False,
    "partition_assignment_strategy": [RoundRobinPartitionAssignor],
    "session_timeout_ms": 10_000,
    "heartbeat_interval_ms": 1_000,
    "max_poll_interval_ms": 30_000,
    "metadata_max_age_ms": 5_000,  # how soon a new partition is noticed
    "retry_backoff_ms": 100,
}
_WRITING = {
    "batch_size": 256 * 2**10,
    "linger_ms": 5,
    "max_request_size": 9 * 2**20,
    "max_block_ms": CALL_SECONDS * 1000,
}
_QUEUEING = {
    "delivery_timeout_ms": QUEUED_MS,
    "linger_ms": 20,  # a request costs kafka-python as much as dozens of records
}


class KafkaBroker(ClusterBroker):
    def __init__(self, connection: ConnectionSettings) -> None:
        super().__init__(connection)
        self._properties = resolve(connection.kafka)
        hide_credentials()
        self._admin = first_contact(self._connect, self._brokers)

    def config(self, topic: str) -> Mapping[str, str]:
        def describe() -> dict[str, str]:
            found = self._admin.describe_configs([ConfigResource("TOPIC", topic)], False, "all")
            return {name: entry["value"] for name, entry in found["topic"][topic].items()}

        # kafka-python drops the error of this reply, and leaves the configuration empty.
        if not (config := self._call(f"read the configuration of {topic}", describe)):
            if missing := self.denied(topic, on_topics([topic], "DescribeConfigs")):
                raise AccessError(lacking(missing))
            raise BrokerError(f"could not read the configuration of {topic}: is that allowed?")
        return config

    def create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        def create() -> None:
            with suppress(errors.TopicAlreadyExistsError):
                self._admin.create_topics(
                    {topic: {"num_partitions": partitions, "configs": config}}
                )
            self._admin.wait_for_topics([topic])

        self._call(f"create the topic {topic}", create)

    def grow(self, topic: str, partitions: int) -> None:
        def grow() -> None:
            with suppress(errors.InvalidPartitionsError):  # somebody just did
                self._admin.create_partitions({topic: partitions})
            if self.partitions(topic) < partitions:
                raise errors.StaleMetadata

        self._call(f"add partitions to {topic}", grow)

    def trim(self, offsets: Mapping[Partition, int]) -> None:
        before = {TopicPartition(*each): offset for each, offset in offsets.items() if offset}
        if before:
            self._call("delete internal records", lambda: self._admin.delete_records(before))

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        # With read_committed the request waits for open transactions; the admin's does not.
        client = self._connect(KafkaConsumer, _READING, group_id=group)
        try:
            with translated(f"read the offsets of {group}"):
                offsets = {
                    partition: client.committed(TopicPartition(*partition), timeout_ms=40_000)
                    for partition in partitions
                }
        finally:
            close_consumer(client)
        return {partition: offset for partition, offset in offsets.items() if offset is not None}

    def consumer(self, offsets: Mapping[Partition, int]) -> Consumer:
        defaults = _READING | (_READING_ALONE if len(offsets) == 1 else {})
        return Consumer(self._connect(KafkaConsumer, defaults), offsets)

    def join(self, group: str, topics: Collection[str]) -> Membership:
        return Membership(
            lambda: self._connect(KafkaConsumer, _MEMBER, group_id=group), group, topics
        )

    def producer(self, topics: Collection[str]) -> Producer:
        defaults = {**_WRITING, **_QUEUEING, "partitioner": KeyPartitioner()}
        connect = partial(self._connect, KafkaProducer, defaults)
        client = connect()
        for topic in topics:
            with needing(Acl("Write", "topic", topic)), translated(f"find the leaders of {topic}"):
                client.partitions_for(topic)
        return Producer(client, connect)

    def transactor(self, transactional_id: str, timeout: float) -> Transactor:
        defaults = {**_WRITING, "transaction_timeout_ms": round(timeout * 1000)}
        # The library refuses a time for delivery that is shorter than a user's for one request.
        given = {**_COMMON, **_WRITING, **self._properties}
        one_try = given["request_timeout_ms"] + given["linger_ms"]
        defaults["delivery_timeout_ms"] = max(DELIVERY_SECONDS * 1000, one_try)
        client = self._connect(KafkaProducer, defaults, transactional_id=transactional_id)
        transactor = Transactor(client)
        with needing(Acl("Write", "transactional-id", transactional_id)):
            transactor.start()
        return transactor

    def close(self) -> None:
        with suppress(BrokerError):
            within(5, "close", self._admin.close)

    def _connect(self, client: Any, defaults: Mapping[str, Any], **fixed: Any) -> Any:
        config = {**_COMMON, **defaults, **self._properties}
        known = {name: value for name, value in config.items() if name in client.DEFAULT_CONFIG}
        with translated(f"reach Kafka at {self._brokers}"):
            return client(bootstrap_servers=self._brokers, **known, **fixed)

    def _describe(self, topic: str) -> Description:
        def describe() -> Description:
            (found,) = self._admin.describe_topics([topic])
            error = errors.for_code(found["error_code"])
            if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
                raise error(topic)
            return Description(len(found["partitions"]), found.get("authorized_operations") or ())

        return self._call(f"describe {topic}", describe)

    def _offsets(self, topic: str, timestamp: int, *, stable: bool = False) -> list[int]:
        isolation = "read_committed" if stable else "read_uncommitted"
        partitions = [TopicPartition(topic, number) for number in range(self.partitions(topic))]
        specs = dict.fromkeys(partitions, OffsetSpec(timestamp) if timestamp < 0 else timestamp)
        found = self._call(
            f"read the offsets of {topic}",
            lambda: self._admin.list_partition_offsets(specs, isolation),
        )
        if not partitions:
            raise BrokerError(f"the topic {topic} does not exist")
        return [found[partition].offset for partition in partitions]

    def _call[T](self, doing: str, call: Callable[[], T]) -> T:
        """The admin client does not retry, although a new topic takes a moment to settle."""
        deadline = time.monotonic() + CALL_SECONDS

        def retrying() -> T:
            while True:
                try:
                    return call()
                except errors.RetriableError:
                    if time.monotonic() > deadline - CALL_SECONDS / 2:
                        raise
                    time.sleep(0.1)

        return within(CALL_SECONDS, doing, retrying)
