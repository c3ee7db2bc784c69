"""Telling a client that has lost the cluster for good from one that has nothing to hear.

After all brokers have been down, librdkafka 2.17 can be left with none to connect to. It then
reports no error and never recovers, whatever its `metadata.recovery.strategy`.
"""

import time
from typing import Any

from confluent_kafka import KafkaException

_CHECK_EVERY, _ANSWER_WITHIN = 10.0, 3.0  # seconds


class Silence:
    def __init__(self) -> None:
        self._since = time.monotonic()

    def end(self) -> None:
        self._since = time.monotonic()

    def is_long(self) -> bool:
        return time.monotonic() - self._since > _CHECK_EVERY


def reaches_kafka(client: Any, topic: str) -> bool:
    try:
        client.list_topics(topic, _ANSWER_WITHIN)
    except KafkaException:
        return False
    return True
