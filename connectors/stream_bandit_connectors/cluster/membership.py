"""A place in a consumer group, kept by a thread of its own."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any

from stream_bandit.pipeline.acl import Acl, needing
from stream_bandit.pipeline.broker import Assignment, BrokerError

# A stage that has not asked for this long is stuck, and must not keep its partitions.
_STUCK_SECONDS = 300
# A rejoin can hang on stale metadata; a new consumer has none.
_LONGEST_REJOIN_SECONDS = 45
log = logging.getLogger(__name__)


class KeptMembership(ABC):
    def __init__(self, connect: Callable[[], Any], group: str, topics: Collection[str]) -> None:
        self._connect, self._group, self._topics = connect, group, list(topics)
        self._assignment: Assignment | None = None
        self._failure: Exception | None = None
        self._asked_at = self._assigned_at = time.monotonic()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep, name=group, daemon=True)
        self._thread.start()

    def assignment(self) -> Assignment | None:
        if self._failure:
            raise self._failure
        self._asked_at = time.monotonic()
        return self._assignment

    def close(self) -> None:
        self._closing.set()
        self._thread.join(8)

    @abstractmethod
    def _be_member(self) -> None:
        """Join, keep `_assignment` true for as long as `_stays`, and leave."""

    def _stays(self) -> bool:
        now = time.monotonic()
        if self._assignment:
            self._assigned_at = now
        if now - self._assigned_at > _LONGEST_REJOIN_SECONDS:
            raise BrokerError(f"the group {self._group} has not answered; joining anew")
        return not self._closing.is_set() and now - self._asked_at <= _STUCK_SECONDS

    def _keep(self) -> None:
        while not self._closing.is_set():
            self._assigned_at = time.monotonic()
            try:
                if self._stays():
                    with needing(Acl("Read", "group", self._group)):
                        self._be_member()
            except BrokerError as error:
                log.warning("%s", error)
            except Exception as error:
                self._failure = error
                return
            self._closing.wait(1)
