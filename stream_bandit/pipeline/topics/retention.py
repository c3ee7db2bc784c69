"""How long a topic keeps its records, and the refusal of one that would lose any too soon."""

import math

from stream_bandit.errors import InputError
from stream_bandit.pipeline.broker import Broker
from stream_bandit.times import format_duration


def kept_for(seconds: float) -> dict[str, str]:
    return {"retention.ms": str(-1 if math.isinf(seconds) else max(round(seconds * 1000), 1))}


def require_compaction(broker: Broker, topic: str, what: str) -> None:
    if math.isfinite(retention_of(broker, topic)):
        raise InputError(
            f"the topic {topic} would delete {what} that have not changed: "
            "set its cleanup.policy to compact"
        )


def require_retention(broker: Broker, topic: str, age: float, when: str) -> None:
    """Refuse a topic that deletes records by the time they are this old."""
    if (retention := retention_of(broker, topic)) <= age:
        raise InputError(
            f"the topic {topic} deletes records after {format_duration(retention)}, {when}: "
            f"set its retention.ms above {math.ceil(age * 1000)}, or to -1"
        )
    config = broker.config(topic)
    lag = int(config.get("min.compaction.lag.ms", 0)) / 1000
    if "compact" in config["cleanup.policy"] and lag <= age:
        raise InputError(
            f"the topic {topic} is compacted, so an event may erase another with its key, {when}: "
            f"set its min.compaction.lag.ms above {math.ceil(age * 1000)}, or its cleanup.policy "
            "to delete"
        )


def youngest_expired(broker: Broker, topic: str, now: float) -> float:
    """The latest time that a record which the broker has deleted by itself can have had."""
    by_size = int(broker.config(topic).get("retention.bytes", -1)) >= 0
    return now if by_size or math.isinf(age := retention_of(broker, topic)) else now - age


def retention_of(broker: Broker, topic: str) -> float:
    config = broker.config(topic)
    deletes = "delete" in config["cleanup.policy"] and int(config["retention.ms"]) >= 0
    return int(config["retention.ms"]) / 1000 if deletes else math.inf
