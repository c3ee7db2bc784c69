"""Reading the snapshot topic."""

from contextlib import closing

from stream_bandit.errors import InputError
from stream_bandit.pipeline.broker import Broker, Partition
from stream_bandit.pipeline.topics.reading import read_until
from stream_bandit.settings.topics import TopicSettings
from stream_bandit.snapshot.reader import Snapshot, SnapshotReader


class SnapshotFollower:
    """Follows the topic from its start, and only ever shows whole versions."""

    def __init__(self, broker: Broker, topic: str) -> None:
        self._broker, self._partition = broker, Partition(topic, 0)
        self._reader = SnapshotReader()
        self._consumer = broker.consumer({self._partition: broker.starts(topic)[0]})

    def poll(self, timeout: float) -> Snapshot | None:
        for record in self._consumer.poll([self._partition], timeout).get(self._partition, ()):
            self._reader.add(record.key, record.value)
        return self._reader.latest()

    def catch_up(self) -> Snapshot | None:
        """The newest snapshot. None means that there has never been one."""
        topic, reached = self._partition.topic, None
        # Compaction may take a version's parts while it is read; a newer one then lies ahead.
        while (end := self._broker.ends(topic, stable=True)[0]) != reached:
            for record in read_until(self._consumer, self._partition, end):
                self._reader.add(record.key, record.value)
            latest, reached = self._reader.latest(), end
            if latest and latest.sequence == self._reader.newest_sequence:
                return latest
        if self._reader.newest_sequence is not None:
            raise InputError(f"the newest snapshot in {topic} lacks parts: were records deleted?")
        return None

    def close(self) -> None:
        self._consumer.close()


def newest_snapshot(broker: Broker, topic: str) -> Snapshot | None:
    with closing(SnapshotFollower(broker, topic)) as follower:
        return follower.catch_up()


def require_snapshots(broker: Broker, topics: TopicSettings) -> None:
    if not broker.partitions(topics.snapshots):
        raise InputError(f"the topic {topics.snapshots} does not exist: is the name right?")


def read_newest(broker: Broker, topics: TopicSettings) -> Snapshot:
    """The newest whole snapshot, or an error that says why there is none."""
    require_snapshots(broker, topics)
    if (snapshot := newest_snapshot(broker, topics.snapshots)) is None:
        raise InputError(f"the topic {topics.snapshots} holds no snapshot yet: start `run` first")
    return snapshot
