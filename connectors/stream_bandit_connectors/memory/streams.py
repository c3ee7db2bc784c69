"""The pipeline for a unit test: no broker, no threads, no sleeps."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError
from stream_bandit.events.encode import encode_event
from stream_bandit.events.parse import EventParser, ImpressionParser
from stream_bandit.events.records import IMPRESSION, KINDS, REWARD, EventKind
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.pipeline.broker import Outgoing, Partition
from stream_bandit.pipeline.clients.chooser import Chooser, at_once
from stream_bandit.pipeline.clients.live import Policy, ServedPolicy
from stream_bandit.pipeline.decoding.catalogue import item_record
from stream_bandit.pipeline.decoding.dead_letters import DeadLetter, read_dead_letters
from stream_bandit.pipeline.operators.controller import Controller
from stream_bandit.pipeline.operators.following import Following
from stream_bandit.pipeline.topics.layout import Layout
from stream_bandit.pipeline.topics.snapshots import SnapshotFollower
from stream_bandit.pipeline.training.checkpoint import checkpoint_of, counts_of
from stream_bandit.pipeline.training.warm_start import WarmStart
from stream_bandit.pipeline.workers.stage import decoder_stage, learner_stage
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.snapshot.reader import Snapshot
from stream_bandit.telemetry.lift import Lift, lift_of
from stream_bandit.times import Duration, parse_duration, parse_time
from stream_bandit_connectors.memory.broker import MemoryBroker

Event = Mapping[str, Any] | bytes | str
# A reward is an orphan only once the join has held it for a while, so a long step is two.
_SETTLING_SECONDS = 12


class _Worker:
    def __init__(self, broker: MemoryBroker, settings: PipelineSettings) -> None:
        self._broker, self._settings = broker, settings
        Layout(settings).prepare(broker)
        self._decoder = decoder_stage(broker, settings, broker.clock)
        warm_start = WarmStart.of(settings)
        self._learner = learner_stage(broker, settings, broker.clock, warm_start=warm_start)

    def run(self) -> None:
        while self._decoder.step(0):
            pass
        learner = self._learner.current()
        assert learner  # it is its group's only member
        learner.flush()
        broker, topics = self._broker, self._settings.topics
        expired = math.floor((broker.clock() - self._settings.run.history) * 1000)
        for topic in (topics.history, topics.versions):
            broker.trim({Partition(topic, 0): broker.offsets_at(topic, expired)[0]})


class MemoryStreams:
    """Runs the code of `stream-bandit run`, with its settings as keywords.

    >>> streams = MemoryStreams(window="10m")
    >>> streams.send({"id": "e1", "action": "boots", "context": {"device": "ios"}})
    >>> streams.advance("7s")
    >>> streams.send({"id": "e1", "reward": 1})
    >>> streams.counts["pending"]
    1
    >>> streams.advance("11m")
    >>> streams.policy.summary().reward_sum
    1.0
    """

    def __init__(self, **settings: Any) -> None:
        if isinstance(url := settings.get("schema_registry"), str):
            from stream_bandit_connectors.schemas import SchemaRegistry  # an extra

            settings["schema_registry"] = SchemaRegistry(url, settings.get("registry"))
        self._keywords = {"name": "test", "partitions": 1, **settings}
        self._settings = PipelineSettings.of(**self._keywords)
        self.now = 0.0
        self._broker = MemoryBroker(lambda: self._pipeline_time)
        self._pipeline_time = self.now
        self._layout = Layout(self._settings)
        self._workers = [_Worker(self._broker, self._settings)]
        self._follower = SnapshotFollower(self._broker, self._layout.snapshots.topic)
        self._parser = ImpressionParser(self._settings.fields)
        self._parsers = {kind: EventParser(kind, self._settings.fields) for kind in KINDS}
        self._policy: tuple[int, Bandit] | None = None
        self._following = Following(self._broker, self._settings.topics)
        self._served = ServedPolicy(self._broker.clock, self._settings.bandit.seed)
        self._advanced = True
        #: While this is true the learners do nothing, as if they were down.
        self.stalled = False
        #: Pins, rolls back, adds and retires. The client obeys after the next `advance`.
        self.control = Controller(self._broker, self._settings.topics, self._broker.clock)
        #: Has the calls of a Kafka client. It takes up the newest policy after each `advance`.
        self.client = Chooser(
            self._settings.fields,
            self._follow,
            at_once(lambda kind, event: self.send(event, kind=kind)),
        )
        self._stale = True
        self._run(self.now)

    def send(self, *events: Event, kind: EventKind | None = None) -> None:
        """Send events: one with an action or a context is an impression, unless `kind` says.

        An event is stamped with its `time`, which the clock moves forward to, or else with `now`.
        """
        fields = self._settings.fields
        # A typed or attributed reward may well name its action.
        names, may_echo = fields.names, bool(fields.event_types or fields.join_on)
        for event in events:
            if isinstance(event, Mapping):
                value = encode_event(event)
                shown = any(names(IMPRESSION)[role] in event for role in ("action", "context"))
            else:
                value, shown = event.encode() if isinstance(event, str) else event, False
            is_impression = (shown and not may_echo) or self._parser.recognises(value)
            event_kind, stamp = kind or (IMPRESSION if is_impression else REWARD), self.now
            with contextlib.suppress(InputError):  # the pipeline refuses it, with the reason
                stamp = parse_time(self._parsers[event_kind].read(value).time)
            self.now, self._stale = max(self.now, stamp), True
            topic = self._settings.topics.source(event_kind)
            self._broker.append(Outgoing(topic, value, timestamp=math.floor(stamp * 1000)))

    def stock(self, items: Mapping[Any, Any]) -> None:
        """Write items' features to the catalogue topic. `None` removes an item."""
        catalogue, self._stale = Catalogue().stocked(items), True
        for item in items:
            self._broker.append(item_record(self._settings.topics, catalogue, item))

    def shadow(self, label: str, **settings: Any) -> None:
        """Start a shadow learner, with these settings in place of the live one's."""
        own = PipelineSettings.of(**self._keywords | settings | {"shadow": label})
        self._workers.append(_Worker(self._broker, own))
        self._run(self._pipeline_time)

    def advance(self, duration: Duration) -> None:
        """Move the clock, and let the pipeline do all that is due."""
        if math.isinf(seconds := parse_duration(duration)):
            raise InputError("the clock cannot advance by inf")
        self.now += seconds
        if seconds > _SETTLING_SECONDS:
            self._run(self.now - _SETTLING_SECONDS)
        # An event may still be sent at this very instant, at the end of a window.
        self._run(self.now - 0.001)
        self._stale = self._advanced = True

    @property
    def policy(self) -> Bandit:
        """The policy in the live learner's newest snapshot, whatever is pinned."""
        snapshot = self._newest()
        if not self._policy or self._policy[0] != snapshot.version:
            self._policy = snapshot.version, snapshot.bandit()
        return self._policy[1]

    @property
    def counts(self) -> dict[str, float]:
        """Where every record went, under the names that `replay` reports."""
        return counts_of(self._newest())

    @property
    def lift(self) -> Lift | None:
        """Of the latest split test, once both of its arms have examples."""
        return lift_of(checkpoint_of(self._newest()).telemetry.tests)

    @property
    def dead_letters(self) -> list[DeadLetter]:
        self._newest()
        return list(read_dead_letters(self._broker, self._settings.topics))

    def _follow(self) -> Policy:
        if self._advanced:
            self._newest()
            self._served.adopt(self._following.catch_up())
            self._advanced = False
        return self._served.current

    def _newest(self) -> Snapshot:
        if self._stale:
            self._run(self.now)
        snapshot = self._follower.catch_up()
        assert snapshot  # the first run published one
        self._broker.log(self._layout.snapshots).compact()
        return snapshot

    def _run(self, time: float) -> None:
        self._pipeline_time, self._stale = max(time, self._pipeline_time), False
        for worker in () if self.stalled else self._workers:
            worker.run()
