"""Which snapshot a reader is to serve: the pinned one, else the gate's, else the newest."""

from dataclasses import replace
from typing import NamedTuple

from stream_bandit.pipeline.broker import Broker
from stream_bandit.pipeline.operators.control import ControlFollower, Orders
from stream_bandit.pipeline.topics.snapshots import SnapshotFollower
from stream_bandit.settings.topics import TopicSettings
from stream_bandit.snapshot.reader import Snapshot

# For a topic that seldom has news. A client library needs a moment to take in an answer.
_GLANCE_SECONDS = 0.005


class View(NamedTuple):
    orders: Orders
    newest: Snapshot | None  # of the learner that is followed
    served: Snapshot | None
    #: Whether `newest` may have lain in the topic for a long time.
    from_backlog: bool


class Following:
    def __init__(self, broker: Broker, topics: TopicSettings) -> None:
        self._broker, self._topics = broker, topics
        self._control = ControlFollower(broker, topics)
        self._followers: dict[str, SnapshotFollower] = {}

    def catch_up(self) -> View:
        return self._view(self._control.catch_up(), None)

    def poll(self, timeout: float) -> View:
        return self._view(self._control.poll(min(timeout, _GLANCE_SECONDS)), timeout)

    def close(self) -> None:
        self._control.close()
        for follower in self._followers.values():
            follower.close()

    def _view(self, orders: Orders, timeout: float | None) -> View:
        learner = self._topics
        if orders.promoted:
            learner = replace(learner, shadow=orders.promoted)
        from_backlog = timeout is None or learner.snapshots not in self._followers
        newest = passed = self._read(learner.snapshots, timeout)
        wanted = {learner.snapshots}
        if newest and newest.manifest.gate:
            wanted.add(learner.approved)
            passed = self._read(learner.approved, timeout and _GLANCE_SECONDS)
        for topic in self._followers.keys() - wanted:
            self._followers.pop(topic).close()
        return View(orders, newest, orders.pinned or passed, from_backlog)

    def _read(self, topic: str, timeout: float | None) -> Snapshot | None:
        if topic not in self._followers:
            # Catching up first never steps back through old versions.
            self._followers[topic], timeout = SnapshotFollower(self._broker, topic), None
        follower = self._followers[topic]
        return follower.catch_up() if timeout is None else follower.poll(timeout)
