"""How a bandit's learner joins its events, so that other readers and writers need not be told."""

import logging
from collections.abc import Mapping
from typing import Any

from stream_bandit.pipeline.acl import on_topics
from stream_bandit.pipeline.broker import Broker
from stream_bandit.pipeline.topics.snapshots import newest_snapshot
from stream_bandit.pipeline.training.checkpoint import checkpoint_of
from stream_bandit.settings.fields import ROLES, FieldSettings
from stream_bandit.settings.join import JoinSettings
from stream_bandit.settings.topics import TopicSettings
from stream_bandit.times import format_duration

log = logging.getLogger(__name__)


def with_live_join(
    broker: Broker, settings: Mapping[str, Any], *, only_window: bool = False
) -> dict[str, Any]:
    """The settings, with the learner's in place of the defaults of the join and the fields.

    A caller who names fields reads other rewards than the learner, so takes only its window.
    """
    fields = FieldSettings.pick(settings).meaning()
    usual = JoinSettings().meaning() | fields
    names = ["window"] if only_window or any(fields.values()) else list(usual)
    if not (missing := [name for name in names if name not in settings]):
        return dict(settings)
    live = _meaning(broker, TopicSettings.pick(settings))
    taken = {name: live[name] for name in missing if live and live[name] != usual[name]}
    for name, value in taken.items():
        shown = format_duration(value) if name == "window" else value
        log.info("taking the learner's %s: %s", name, shown)
    return {**settings, **taken}


def _meaning(broker: Broker, topics: TopicSettings) -> dict[str, Any] | None:
    """None unless a learner of these inputs has a snapshot that this login may read."""
    if topics.name is None:
        return None
    topic = topics.snapshots
    if broker.denied(topic, on_topics([topic], "Read")) or not broker.partitions(topic):
        return None
    if (snapshot := newest_snapshot(broker, topic)) is None:
        return None
    meaning = checkpoint_of(snapshot).meaning
    same_inputs = all(meaning[f"{kind}s_topic"] == topics.source(kind) for kind in ROLES)
    return meaning if same_inputs else None
