"""The client on a Kafka cluster."""

import time
from typing import Any

from stream_bandit.pipeline.client import BrokerClient
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings
from stream_bandit_connectors.kafka.broker import KafkaBroker


class Client(BrokerClient):
    """Follows a bandit's snapshots in the background, chooses locally, and logs to its topics.

    `settings` are those of the connection, the topics and the fields, as `run` takes them.
    """

    def __init__(self, brokers: str, name: str, **settings: Any) -> None:
        refuse_unknown(settings, ConnectionSettings, TopicSettings, FieldSettings)
        settings |= {"brokers": brokers, "name": name}
        topics, fields = TopicSettings.pick(settings), FieldSettings.pick(settings)
        self._broker = KafkaBroker(ConnectionSettings.pick(settings))
        try:
            super().__init__(self._broker, topics, fields, time.time)
        except BaseException:
            self._broker.close()
            raise

    def close(self) -> None:
        with self._broker:
            super().close()
