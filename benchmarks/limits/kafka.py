"""confluent-kafka alone, reading a backlog. It decodes, writes and commits nothing."""

import time
from collections import deque
from contextlib import closing

from confluent_kafka import Consumer, Message, TopicPartition

from benchmarks.traffic import Traffic
from tests.support.kafka import connect

READING = "confluent-kafka reading the records"
_OPTIONS = {
    "group.id": "alone",
    "enable.auto.commit": False,
    "isolation.level": "read_committed",
    "check.crcs": True,
    "fetch.queue.backoff.ms": 5,  # by default a full queue stops fetching for a second
}
_AT_A_TIME = 2_000


class Backlog:
    """What the traffic writes from this moment on."""

    def __init__(self, address: str, traffic: Traffic) -> None:
        self._address, self._traffic = address, traffic
        self._impressions, self._clicks = traffic.impressions, traffic.clicks
        with connect(address) as broker:
            self._starts = [
                TopicPartition(topic, number, end)
                for topic in traffic.topics
                for number, end in enumerate(broker.ends(topic))
            ]

    def read(self) -> float:
        """Impressions a second, from the first record on."""
        impressions = self._traffic.impressions - self._impressions
        unread = impressions + self._traffic.clicks - self._clicks
        with closing(Consumer(_OPTIONS | {"bootstrap.servers": self._address})) as consumer:
            consumer.assign(self._starts)
            messages, started = consumer.consume(1, 30), time.perf_counter()
            while messages:
                for take in (Message.value, Message.offset, Message.timestamp):
                    deque(map(take, messages), 0)
                if not (unread := unread - len(messages)):
                    return impressions / (time.perf_counter() - started)
                messages = consumer.consume(min(unread, _AT_A_TIME), 30)
        raise TimeoutError(f"{unread:,} records did not come")
