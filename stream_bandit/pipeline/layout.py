"""A bandit's topics: their names, their configuration, and what makes one unfit."""

import math
from collections.abc import Mapping

import msgspec
from xxhash import xxh32_hexdigest

from stream_bandit.errors import InputError
from stream_bandit.events.records import KINDS, EventKind, Source
from stream_bandit.pipeline.broker import Broker, Partition
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.settings.topics import TopicSettings
from stream_bandit.times import format_duration

_SEGMENT_BYTES = str(64 * 2**20)
# The learner deletes what it is done with, so that no outage can outlast a retention time.
_TRIMMED = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "segment.bytes": _SEGMENT_BYTES,
    "segment.ms": "3600000",
}
# A new reader reads the whole topic, and the open segment is never compacted: keep it small.
_SNAPSHOTS = {"cleanup.policy": "compact", "segment.bytes": _SEGMENT_BYTES, "segment.ms": "600000"}
# A learner that is stopped for longer than tombstones are kept would miss removals.
_CATALOGUE = {"cleanup.policy": "compact", "delete.retention.ms": str(365 * 86_400_000)}
_CONTROL = _SNAPSHOTS | _CATALOGUE
_DEAD_LETTERS = {"retention.ms": str(30 * 86_400_000), "max.message.bytes": str(8 * 2**20)}


class Layout:
    def __init__(self, settings: PipelineSettings) -> None:
        self.topics = topics = settings.topics
        self._due_age, self._run = settings.due_age, settings.run
        # Other inputs, or another reading of them, must be decoded afresh.
        usual = PipelineSettings.of(name=topics.name).inputs()
        digest = xxh32_hexdigest(msgspec.json.encode(settings.inputs()))
        variant = "" if settings.inputs() == usual else f"-{digest}"
        self.decoded = {kind: topics.own(f"decoded-{kind}s{variant}") for kind in KINDS}
        self.decoders = topics.own(f"decoders{variant}")
        self.learner = topics.own("learner")
        self.journal = Partition(topics.own("join-journal"), 0)
        self.snapshots = Partition(topics.snapshots, 0)
        written = [*self.decoded.values(), self.journal.topic, topics.snapshots]
        written += [topics.history, topics.versions, topics.approved, topics.control]
        names = [*written, topics.dead_letters, topics.catalogue, *self.inputs]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"the topic {name} is given two jobs; each needs its own")

    @property
    def inputs(self) -> list[str]:
        return sorted({self.topics.source(kind) for kind in KINDS})

    def kinds_in(self, topic: str) -> list[EventKind]:
        return [kind for kind in KINDS if self.topics.source(kind) == topic]

    def decoded_partition(self, source: Source) -> Partition:
        return Partition(self.decoded[source.kind], source.partition)

    def prepare(self, broker: Broker) -> None:
        """Create what is missing, and refuse what would lose data."""
        prepare_inputs(broker, self.topics)
        for topic in self.inputs:
            require_retention(broker, topic, self._due_age, "before they are due")
        prepare_snapshots(broker, self.topics)
        prepare_catalogue(broker, self.topics)
        self._prepare_history(broker)
        if self._run.gate:
            _prepare_compacted(broker, self.topics.approved, _SNAPSHOTS, "parts of the policy")
        _create(broker, self.topics.dead_letters, 1, _DEAD_LETTERS)
        _create(broker, self.journal.topic, 1, _TRIMMED)
        for kind, topic in self.decoded.items():
            _create(broker, topic, broker.partitions(self.topics.source(kind)), _TRIMMED)
        for topic in (self.journal.topic, *self.decoded.values()):
            config = broker.config(topic)
            if any(config[key] != _TRIMMED[key] for key in ("cleanup.policy", "retention.ms")):
                raise InputError(f"the topic {topic} needs cleanup.policy=delete, retention.ms=-1")

    def _prepare_history(self, broker: Broker) -> None:
        config = _TRIMMED | {"retention.ms": str(math.ceil(self._run.history * 1000) + 1)}
        for topic in (self.topics.history, self.topics.versions):
            _create(broker, topic, 1, config)
            require_retention(broker, topic, self._run.history, "sooner than --history says")

    def mirror_partitions(self, broker: Broker) -> dict[EventKind, int]:
        """Give each decoded topic as many partitions as its input has now, and return that."""
        counts = {kind: broker.partitions(self.topics.source(kind)) for kind in KINDS}
        for kind, count in counts.items():
            if not count:
                raise InputError(f"the topic {self.topics.source(kind)} has been deleted")
            if broker.partitions(self.decoded[kind]) < count:
                broker.grow(self.decoded[kind], count)
        return counts


def input_partition(topics: TopicSettings, source: Source) -> Partition:
    return Partition(topics.source(source.kind), source.partition)


def prepare_inputs(broker: Broker, topics: TopicSettings) -> None:
    retention = -1 if math.isinf(topics.retention) else math.ceil(topics.retention * 1000)
    for kind in KINDS:
        _create(broker, topics.source(kind), topics.partitions, {"retention.ms": str(retention)})


def prepare_snapshots(broker: Broker, topics: TopicSettings) -> None:
    """The topics that every reader follows."""
    _prepare_compacted(broker, topics.snapshots, _SNAPSHOTS, "parts of the policy")
    _prepare_compacted(broker, topics.control, _CONTROL, "orders")


def prepare_catalogue(broker: Broker, topics: TopicSettings) -> None:
    _prepare_compacted(broker, topics.catalogue, _CATALOGUE, "items")


def _prepare_compacted(broker: Broker, topic: str, config: Mapping[str, str], what: str) -> None:
    _create(broker, topic, 1, config)
    if math.isfinite(_retention(broker, topic)):
        raise InputError(
            f"the topic {topic} would delete {what} that have not changed: "
            "set its cleanup.policy to compact"
        )


def require_retention(broker: Broker, topic: str, age: float, when: str) -> None:
    """Refuse a topic that deletes records by the time they are this old."""
    if (retention := _retention(broker, topic)) <= age:
        raise InputError(
            f"the topic {topic} deletes records after {format_duration(retention)}, {when}: "
            f"set its retention.ms above {math.ceil(age * 1000)}, or to -1"
        )


def youngest_expired(broker: Broker, topic: str, now: float) -> float:
    """The latest time that a record which the broker has deleted by itself can have had."""
    by_size = int(broker.config(topic).get("retention.bytes", -1)) >= 0
    return now if by_size or math.isinf(age := _retention(broker, topic)) else now - age


def _retention(broker: Broker, topic: str) -> float:
    config = broker.config(topic)
    deletes = "delete" in config["cleanup.policy"] and int(config["retention.ms"]) >= 0
    return int(config["retention.ms"]) / 1000 if deletes else math.inf


def _create(broker: Broker, topic: str, partitions: int, config: Mapping[str, str]) -> None:
    # Asking first needs no right to create topics where they all exist.
    if not broker.partitions(topic):
        broker.create(topic, partitions, config)
