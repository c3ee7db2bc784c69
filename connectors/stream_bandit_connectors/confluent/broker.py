"""The pipeline's `Broker` on a Kafka cluster."""

import time
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import confluent_kafka
from confluent_kafka import IsolationLevel, KafkaError, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec
from confluent_kafka.cimpl import NewPartitions, NewTopic

from stream_bandit.pipeline.acl import Acl, needing
from stream_bandit.pipeline.broker import BrokerError, Partition
from stream_bandit.settings.topics import ConnectionSettings
from stream_bandit_connectors.cluster import limits
from stream_bandit_connectors.cluster.broker import ClusterBroker, Description
from stream_bandit_connectors.confluent.consumer import Consumer, close_consumer
from stream_bandit_connectors.confluent.contact import first_contact
from stream_bandit_connectors.confluent.guard import failure, translated
from stream_bandit_connectors.confluent.membership import Membership
from stream_bandit_connectors.confluent.producer import Producer, Transactor
from stream_bandit_connectors.confluent.properties import make, resolve

_REQUEST_SECONDS = limits.CALL_SECONDS / 2
_POLL_INTERVAL_MS = 30_000
_COMMON = {
    "client.id": "stream-bandit",
    "retry.backoff.ms": 15,  # the default of 100 slows every transaction
    "reconnect.backoff.max.ms": 1_000,
    "socket.nagle.disable": True,
    "enable.metrics.push": False,
    "allow.auto.create.topics": False,
}
_READING = {
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
    "check.crcs": True,
    "fetch.wait.max.ms": 50,  # a partition's end is known only after an empty fetch
    "fetch.max.bytes": 2 * 2**20,
    "fetch.queue.backoff.ms": 5,  # by default a full queue stops fetching for a second
    "queued.max.messages.kbytes": 4 * 2**10,
    "queued.min.messages": 20_000,  # a small record takes several times its size
}
_MEMBER = {
    "enable.auto.commit": False,
    "partition.assignment.strategy": "roundrobin",
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1_000,
    "topic.metadata.refresh.interval.ms": 5_000,  # how soon a new partition is noticed
    "retry.backoff.ms": 100,
}
_WRITING = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",  # as Java and kafka-python; the default is CRC32
    "batch.size": 256 * 2**10,
    "linger.ms": 5,
    "message.max.bytes": 9 * 2**20,
    "queue.buffering.max.kbytes": limits.MOST_QUEUED_BYTES // 2**10,
    "queue.buffering.max.messages": limits.MOST_QUEUED_BYTES // limits.BYTES_FOR_EACH_RECORD,
}


class ConfluentBroker(ClusterBroker):
    def __init__(self, connection: ConnectionSettings) -> None:
        super().__init__(connection)
        self._properties = resolve(connection.kafka)
        seconds = self._properties.pop("bootstrap.timeout.ms", 10_000) / 1000
        self._admin = first_contact(self._connect, self._brokers, seconds)

    def config(self, topic: str) -> Mapping[str, str]:
        describe = partial(self._ask, "describe_configs", [ConfigResource("topic", topic)])
        with needing(Acl("DescribeConfigs", "topic", topic)):
            (found,) = self._retry(f"read the configuration of {topic}", describe)
        return {name: entry.value for name, entry in found.items()}

    def create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        doing = f"create the topic {topic}"

        def create() -> None:
            with translated(doing, KafkaError.TOPIC_ALREADY_EXISTS):
                self._ask("create_topics", [NewTopic(topic, partitions, config=dict(config))])
            self.ends(topic)  # each partition has a leader

        self._retry(doing, create)

    def grow(self, topic: str, partitions: int) -> None:
        doing = f"add partitions to {topic}"

        def grow() -> None:
            with translated(doing, KafkaError.INVALID_PARTITIONS):  # somebody just did
                self._ask("create_partitions", [NewPartitions(topic, partitions)])
            if self.partitions(topic) < partitions:
                raise BrokerError(f"could not {doing}: they have not appeared")

        self._retry(doing, grow)

    def trim(self, offsets: Mapping[Partition, int]) -> None:
        if before := [TopicPartition(*each, offset) for each, offset in offsets.items() if offset]:
            self._retry("delete internal records", partial(self._ask, "delete_records", before))

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        # With read_committed the request waits for open transactions.
        client = self._connect(confluent_kafka.Consumer, {**_READING, "group.id": group})
        doing = f"read the offsets of {group}"
        try:
            with translated(doing):
                found = client.committed([TopicPartition(*each) for each in partitions], 40)
        finally:
            close_consumer(client)
        for each in found:
            if each.error:
                raise failure(doing, each.error)
        return {Partition(at.topic, at.partition): at.offset for at in found if at.offset >= 0}

    def consumer(self, offsets: Mapping[Partition, int]) -> Consumer:
        # librdkafka wants a group's name, although it never joins that group.
        config = {**_READING, "group.id": "stream-bandit-reader"}
        return Consumer(partial(self._connect, confluent_kafka.Consumer, config), offsets)

    def join(self, group: str, topics: Collection[str]) -> Membership:
        # librdkafka refuses an interval that is shorter than a user's session.
        interval = max(self._properties.get("session.timeout.ms", 0), _POLL_INTERVAL_MS)
        config = {**_MEMBER, "group.id": group, "max.poll.interval.ms": interval}
        return Membership(partial(self._connect, confluent_kafka.Consumer, config), group, topics)

    def producer(self, topics: Collection[str]) -> Producer:
        config = {**_WRITING, "delivery.timeout.ms": limits.QUEUED_MS}
        connect = partial(self._connect, confluent_kafka.Producer, config)
        client = connect()
        for topic in topics:
            with needing(Acl("Write", "topic", topic)), translated(f"find the leaders of {topic}"):
                error = client.list_topics(topic, limits.CALL_SECONDS).topics[topic].error
                if error and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise failure(f"write to {topic}", error)
        return Producer(client, connect)

    def transactor(self, transactional_id: str, timeout: float) -> Transactor:
        config = {
            **_WRITING,
            "transactional.id": transactional_id,
            "transaction.timeout.ms": round(timeout * 1000),
            "queue.buffering.max.kbytes": 16 * 2**10,
            "delivery.report.only.error": True,
        }
        with needing(Acl("Write", "transactional-id", transactional_id)):
            return Transactor(self._connect(confluent_kafka.Producer, config))

    def close(self) -> None:
        self._admin = None  # it has no `close`, and stops with its last reference

    def _connect(self, client: Any, defaults: Mapping[str, Any]) -> Any:
        config = {**_COMMON, **defaults, **self._properties, "bootstrap.servers": self._brokers}
        return make(client, config, self._properties)

    def _describe(self, topic: str) -> Description:
        def describe() -> Description:
            with translated(f"describe {topic}", KafkaError.UNKNOWN_TOPIC_OR_PART):
                (found,) = self._ask(
                    "describe_topics", TopicCollection([topic]), include_authorized_operations=True
                )
                allowed = [each.name for each in found.authorized_operations or ()]
                return Description(len(found.partitions), allowed)
            return Description(0, ())

        return self._retry(f"describe {topic}", describe)

    def _offsets(self, topic: str, timestamp: int, *, stable: bool = False) -> list[int]:
        if not (count := self.partitions(topic)):
            raise BrokerError(f"the topic {topic} does not exist")
        named = {self.EARLIEST: OffsetSpec.earliest(), self.LATEST: OffsetSpec.latest()}
        spec = named.get(timestamp) or OffsetSpec.for_timestamp(timestamp)
        specs = {TopicPartition(topic, number): spec for number in range(count)}
        isolation = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED

        def offsets() -> list[int]:
            futures = self._request("list_offsets", specs, isolation_level=isolation)
            return [futures[partition].result().offset for partition in specs]

        return self._retry(f"read the offsets of {topic}", offsets)

    def _request(self, call: str, subject: Any, **options: Any) -> Any:
        if (admin := self._admin) is None:
            raise BrokerError("the connection to Kafka is closed")
        admin.poll(0)  # its logs would pile up
        return getattr(admin, call)(subject, request_timeout=_REQUEST_SECONDS, **options)

    def _ask(self, call: str, subject: Any, **options: Any) -> list[Any]:
        return [future.result() for future in self._request(call, subject, **options).values()]

    def _retry[T](self, doing: str, call: Callable[[], T]) -> T:
        """The admin client does not retry, although a new topic takes a moment to settle."""
        deadline = time.monotonic() + _REQUEST_SECONDS
        while True:
            admin = self._admin  # it lives until it has answered, even if it is replaced
            try:
                with translated(doing):
                    return call()
            except BrokerError:
                if self._admin is None:
                    raise
                if time.monotonic() > deadline:
                    # One can wait for the controller for ever, while a new one finds it.
                    if self._admin is admin:
                        self._admin = self._connect(AdminClient, {})
                    raise
                time.sleep(0.1)
