"""The client on a Kafka cluster."""

import time
from typing import Any

from stream_bandit.errors import InputError
from stream_bandit.features.steps import allow
from stream_bandit.pipeline.clients.client import BrokerClient
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings


class ClusterClient(BrokerClient):
    """Follows a bandit's snapshots in the background, chooses locally, and logs to its topics.

    `settings` are those of the connection, the topics and the fields, as `run` takes them.
    """

    _library: str
    _open_broker: Any

    def __init__(
        self, brokers: str, name: str, *, transform: str | None = None, **settings: Any
    ) -> None:
        refuse_unknown(settings, ConnectionSettings, TopicSettings, FieldSettings)
        if settings.setdefault("client", self._library) != self._library:
            raise InputError(f"this Client uses {self._library}; import the other connector's")
        if transform is not None:
            allow(transform)
        settings |= {"brokers": brokers, "name": name}
        topics, fields = TopicSettings.pick(settings), FieldSettings.pick(settings)
        self._broker = self._open_broker(ConnectionSettings.pick(settings))
        try:
            super().__init__(self._broker, topics, fields, time.time)
        except BaseException:
            self._broker.close()
            raise

    def close(self) -> None:
        with self._broker:
            super().close()
