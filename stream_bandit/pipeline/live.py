"""The newest policy, kept fresh by a thread that follows the snapshot topic."""

import logging
import threading
from typing import NamedTuple

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError, OperationError
from stream_bandit.pipeline.broker import Broker
from stream_bandit.pipeline.snapshots import SnapshotFollower
from stream_bandit.snapshot.reader import Snapshot

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 2.0
log = logging.getLogger(__name__)


class Policy(NamedTuple):
    bandit: Bandit
    version: int | None  # None before the first snapshot


class LivePolicy:
    def __init__(self, broker: Broker, topic: str) -> None:
        self._broker, self._topic = broker, topic
        # It knows nothing, so it chooses evenly.
        self.current = Policy(Bandit(), None)
        self._closing = threading.Event()
        self._follower: SnapshotFollower | None = SnapshotFollower(broker, topic)
        try:
            self._adopt(self._follower.catch_up())
        except BaseException:
            self._follower.close()
            raise
        self._thread = threading.Thread(target=self._follow, name=topic, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(10)

    def _adopt(self, snapshot: Snapshot | None) -> None:
        bandit, version = self.current
        if snapshot and snapshot.version != version:
            self.current = Policy(snapshot.bandit(bandit), snapshot.version)

    def _follow(self) -> None:
        while not self._closing.is_set():
            try:
                if self._follower is None:
                    self._follower = SnapshotFollower(self._broker, self._topic)
                    self._adopt(self._follower.catch_up())  # never step back through old versions
                self._adopt(self._follower.poll(_POLL_SECONDS))
            except (OperationError, InputError) as error:
                log.warning("still choosing with policy %s: %s", self.current.version, error)
                self._disconnect()
                self._closing.wait(_RETRY_SECONDS)
        self._disconnect()

    def _disconnect(self) -> None:
        if self._follower:
            self._follower.close()
        self._follower = None
