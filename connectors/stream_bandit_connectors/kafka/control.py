"""An operator's orders on a Kafka cluster."""

import time
from typing import Any, Self

from stream_bandit.errors import InputError
from stream_bandit.pipeline.operators.controller import Controller
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings
from stream_bandit_connectors.kafka.broker import KafkaBroker


class Control(Controller):
    """`settings` are those of the connection and the topics, as `run` takes them."""

    def __init__(self, brokers: str, name: str, **settings: Any) -> None:
        refuse_unknown(settings, ConnectionSettings, TopicSettings)
        if settings.get("client", "kafka-python") != "kafka-python":
            raise InputError("Control uses kafka-python; leave out client")
        topics = TopicSettings.pick(settings | {"name": name})
        self._kafka = KafkaBroker(ConnectionSettings.pick(settings | {"brokers": brokers}))
        try:
            super().__init__(self._kafka, topics, time.time)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._kafka.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
