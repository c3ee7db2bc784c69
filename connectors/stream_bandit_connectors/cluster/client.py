"""The client on a Kafka cluster."""

import atexit
import logging
import os
import time
from typing import Any

from stream_bandit.errors import InputError, OperationError
from stream_bandit.features.steps import allow
from stream_bandit.ids import Id
from stream_bandit.pipeline.clients.client import BrokerClient
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings

log = logging.getLogger(__name__)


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
        self._process = os.getpid()
        # At an exit librdkafka drops what is queued, and kafka-python waits for only a second.
        atexit.register(self._flush_at_exit)

    def flush(self) -> None:
        self._refuse_a_fork()
        super().flush()

    def close(self) -> None:
        atexit.unregister(self._flush_at_exit)
        if os.getpid() == self._process:
            with self._broker:
                super().close()

    def _id(self, given: Id | None) -> Id:
        self._refuse_a_fork()
        return super()._id(given)

    def _refuse_a_fork(self) -> None:
        """A child has none of the threads, so it would log nothing and never get a new policy."""
        if os.getpid() != self._process:
            raise OperationError(
                "this Client was made before the process forked: make one in each worker, "
                "as in gunicorn's post_fork"
            )

    def _flush_at_exit(self) -> None:
        if os.getpid() == self._process:
            try:
                self.flush()
            except OperationError as error:
                log.warning("%s", error)
