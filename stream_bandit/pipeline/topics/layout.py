"""A bandit's topics: their names, their configuration and their ACLs."""

import logging
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec
from xxhash import xxh32_hexdigest

from stream_bandit.errors import InputError
from stream_bandit.events.records import IMPRESSION, KINDS, EventKind, Source
from stream_bandit.pipeline.acl import AccessError, Acl, lacking, needing, on_topics
from stream_bandit.pipeline.broker import Broker, Partition
from stream_bandit.pipeline.topics.retention import (
    kept_for,
    require_compaction,
    require_retention,
    retention_of,
)
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.settings.topics import TopicSettings

_SEGMENT_BYTES = str(64 * 2**20)
# Kafka deletes only whole segments, so a record outlives its retention by up to an hour.
_DELETING = {
    "cleanup.policy": "delete",
    "retention.bytes": "-1",
    "segment.bytes": _SEGMENT_BYTES,
    "segment.ms": "3600000",
}
# A new reader reads the whole topic, and the open segment is never compacted: keep it small.
_SNAPSHOTS = {"cleanup.policy": "compact", "segment.bytes": _SEGMENT_BYTES, "segment.ms": "600000"}
# A learner that is stopped for longer than tombstones are kept would miss removals.
_CATALOGUE = {"cleanup.policy": "compact", "delete.retention.ms": str(365 * 86_400_000)}
_CONTROL = _SNAPSHOTS | _CATALOGUE
_DEAD_LETTERS = _DELETING | {"max.message.bytes": str(8 * 2**20)}
log = logging.getLogger(__name__)


class Topic(NamedTuple):
    """A topic as it is created."""

    name: str
    config: Mapping[str, str]
    partitions: int = 1
    mirrors: str | None = None  # the input whose number of partitions it takes


class Layout:
    def __init__(self, settings: PipelineSettings) -> None:
        self.topics = topics = settings.topics
        self._due_age, self._run = settings.due_age, settings.run
        self.gated = settings.run.gate
        # Other inputs, or another reading of them, must be decoded afresh.
        usual = PipelineSettings.of(name=topics.name).inputs()
        digest = xxh32_hexdigest(msgspec.json.encode(settings.inputs()))
        variant = "" if settings.inputs() == usual else f"-{digest}"
        self.decoded = {kind: topics.own(f"decoded-{kind}s{variant}") for kind in KINDS}
        self.decoders = topics.own(f"decoders{variant}")
        self.decoder_id_prefix = f"{self.decoders}."  # of their transactional ids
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
        return [topic.name for topic in _inputs(self.topics)]

    def kinds_in(self, topic: str) -> list[EventKind]:
        return [kind for kind in KINDS if self.topics.source(kind) == topic]

    def decoded_partition(self, source: Source) -> Partition:
        return Partition(self.decoded[source.kind], source.partition)

    def plan(self) -> list[Topic]:
        """Every topic, the inputs first."""
        topics, history = self.topics, _DELETING | kept_for(self._run.history + 0.001)
        # The learner deletes what it is done with, so only an outage lets decoded contexts expire.
        # Rewards have none, and must stay: a lost one would be learned as a zero.
        decoded = [
            Topic(
                name,
                _DELETING | kept_for(self._contexts_kept if kind == IMPRESSION else math.inf),
                topics.partitions,
                topics.source(kind),
            )
            for kind, name in self.decoded.items()
        ]
        return [
            *_inputs(topics),
            Topic(topics.catalogue, _CATALOGUE),
            *_followed(topics),
            *([Topic(topics.approved, _SNAPSHOTS)] if self.gated else []),
            Topic(topics.history, history),
            Topic(topics.versions, history),
            Topic(topics.dead_letters, _DEAD_LETTERS | kept_for(topics.keep_copies)),
            *decoded,
            Topic(self.journal.topic, _DELETING | kept_for(math.inf)),
        ]

    def worker_acls(self) -> list[Acl]:
        topics, decoded = self.topics, list(self.decoded.values())
        trimmed = [*decoded, self.journal.topic]
        restored = [topics.snapshots, *([topics.approved] if self.gated else []), topics.versions]
        return [
            *on_topics([*self.inputs, topics.catalogue, topics.control], "Read"),
            *on_topics([*restored, *trimmed], "Read", "Write"),
            *on_topics([topics.history, topics.dead_letters], "Write"),
            *on_topics(trimmed, "Delete"),
            *on_topics(decoded, "Alter"),  # when an input gains partitions
            *on_topics([topic.name for topic in self.plan()], "DescribeConfigs"),
            Acl("Read", "group", self.decoders),
            Acl("Read", "group", self.learner),
            Acl("Write", "transactional-id", self.decoder_id_prefix, prefixed=True),
            Acl("Write", "transactional-id", self.learner),
        ]

    def prepare(self, broker: Broker) -> None:
        """A worker's start: create what is missing, and refuse what would fail or lose data."""
        require_access(broker, self.worker_acls())
        _create_missing(broker, self.plan())
        self._check(broker)

    def create(self, broker: Broker) -> list[str]:
        """Create the missing topics for others to use, and name them."""
        require_access(broker, on_topics([topic.name for topic in self.plan()], "Describe"))
        created = _create_missing(broker, self.plan())
        self._check(broker)
        return created

    @property
    def _contexts_kept(self) -> float:
        return self._due_age + self.topics.keep_copies

    def _check(self, broker: Broker) -> None:
        topics, contexts = self.topics, self.decoded[IMPRESSION]
        for topic in (*self.inputs, contexts):
            require_retention(broker, topic, self._due_age, "before they are due")
        for topic in (topics.snapshots, *([topics.approved] if self.gated else [])):
            require_compaction(broker, topic, "parts of the policy")
        require_compaction(broker, topics.control, "orders")
        require_compaction(broker, topics.catalogue, "items")
        for topic in (topics.history, topics.versions):
            require_retention(broker, topic, self._run.history, "sooner than --history says")
        for topic in (self.journal.topic, *self.decoded.values()):
            needed = {"cleanup.policy": "delete"} | (
                {} if topic == contexts else kept_for(math.inf)
            )
            if not needed.items() <= broker.config(topic).items():
                raise InputError(
                    f"the topic {topic} needs {', '.join(map('='.join, needed.items()))}"
                )
        limits = {contexts: self._contexts_kept, topics.dead_letters: topics.keep_copies}
        for topic, limit in limits.items():
            if retention_of(broker, topic) > limit + 0.001:
                log.warning(
                    "the topic %s keeps contexts for longer than --keep-copies says: "
                    "set its retention.ms to %s",
                    topic,
                    kept_for(limit)["retention.ms"],
                )

    def mirror_partitions(self, broker: Broker) -> dict[EventKind, int]:
        """Give each decoded topic as many partitions as its input has now, and return that."""
        counts = {kind: broker.partitions(self.topics.source(kind)) for kind in KINDS}
        for kind, count in counts.items():
            if not count:
                raise InputError(f"the topic {self.topics.source(kind)} has been deleted")
            if broker.partitions(self.decoded[kind]) < count:
                with needing(Acl("Alter", "topic", self.decoded[kind])):
                    broker.grow(self.decoded[kind], count)
        return counts


def input_partition(topics: TopicSettings, source: Source) -> Partition:
    return Partition(topics.source(source.kind), source.partition)


def prepare_inputs(broker: Broker, topics: TopicSettings) -> None:
    """For whoever writes events."""
    require_access(broker, on_topics([topic.name for topic in _inputs(topics)], "Write"))
    _create_missing(broker, _inputs(topics))


def prepare_snapshots(broker: Broker, topics: TopicSettings) -> None:
    """For a reader. The learner checks their configuration, so a reader need not see it."""
    require_access(broker, on_topics([topic.name for topic in _followed(topics)], "Read"))
    _create_missing(broker, _followed(topics))


def prepare_catalogue(broker: Broker, topics: TopicSettings) -> None:
    """For whoever writes items."""
    require_access(broker, on_topics([topics.catalogue], "Read", "Write"))
    _create_missing(broker, [Topic(topics.catalogue, _CATALOGUE)])
    require_compaction(broker, topics.catalogue, "items")


def require_access(broker: Broker, acls: Iterable[Acl]) -> None:
    """Refuse now what would else fail at the first decision, dead letter or deletion.

    Only topics are asked about: groups and transactional ids are used from the start.
    """
    by_topic: dict[str, list[Acl]] = {}
    for acl in acls:
        if acl.resource == "topic":
            by_topic.setdefault(acl.name, []).append(acl)
    if missing := [acl for each in by_topic.items() for acl in broker.denied(*each)]:
        raise AccessError(lacking(missing))


def _inputs(topics: TopicSettings) -> list[Topic]:
    names = sorted({topics.source(kind) for kind in KINDS})
    return [Topic(name, kept_for(topics.retention), topics.partitions) for name in names]


def _followed(topics: TopicSettings) -> list[Topic]:
    return [Topic(topics.snapshots, _SNAPSHOTS), Topic(topics.control, _CONTROL)]


def _create_missing(broker: Broker, topics: Iterable[Topic]) -> list[str]:
    # Asking first needs no right to create topics where they all exist.
    missing = [topic for topic in topics if not broker.partitions(topic.name)]
    for name, config, partitions, mirrors in missing:
        try:
            broker.create(name, broker.partitions(mirrors) if mirrors else partitions, config)
        except AccessError:
            raise AccessError(
                f"the topic {name} does not exist, and {lacking(on_topics([name], 'Create'))}",
                "an administrator can run `stream-bandit topics --create` with the settings of run",
            ) from None
    return [topic.name for topic in missing]
