"""Where the brokers are, and what the topics are called."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.declare import Group, Kind, choice, duration, integer, setting
from stream_bandit.settings.properties import PROPERTIES

_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?")


def _name(metavar: str, longest: int) -> Kind:
    def parse(value: Any) -> str:
        if not re.fullmatch(rf"(?!\.\.?$)[A-Za-z0-9._-]{{1,{longest}}}", str(value)):
            raise InputError(
                f"is {quote(value)}, expected up to {longest} letters, digits, '.', '_' or '-'"
            )
        return str(value)

    return Kind(metavar, parse)


def _parse_brokers(value: Any) -> str:
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    addresses = [str(part).strip() for part in parts]
    for address in addresses:
        match = _ADDRESS.fullmatch(address)
        if not match or int((match[2] or ":1")[1:]) > 65_535:
            shown = address.rpartition("@")[2]  # a URL may hold a password
            raise InputError(f"has {quote(shown)}, expected HOST:PORT")
    return ",".join(addresses)


@dataclass(frozen=True, kw_only=True)
class ConnectionSettings(Group):
    brokers: str | None = setting(
        Kind("HOST:PORT", _parse_brokers), None, "Kafka's bootstrap servers, with commas between."
    )
    client: str = setting(
        choice("kafka-python", "confluent"),
        "kafka-python",
        "The library that talks to Kafka. confluent takes less CPU, and is an extra.",
    )
    kafka: Mapping[str, Any] = setting(
        PROPERTIES,
        (),
        "A Kafka client property, as in security.protocol=SASL_SSL. "
        "A value of env:NAME or file:PATH is read from there.",
    )


_TOPIC = _name("TOPIC", 249)


@dataclass(frozen=True, kw_only=True)
class TopicSettings(Group):
    name: str | None = setting(
        _name("NAME", 200), None, "The bandit's name. Its topics and groups start with NAME."
    )
    shadow: str | None = setting(
        _name("LABEL", 20),
        None,
        "Be a shadow: learn from NAME's inputs, and publish under NAME.shadow-LABEL.",
    )
    impressions_topic: str | None = setting(_TOPIC, None, "In place of NAME.impressions.")
    rewards_topic: str | None = setting(
        _TOPIC, None, "In place of NAME.rewards. It may be the impressions topic."
    )
    snapshots_topic: str | None = setting(_TOPIC, None, "In place of NAME.snapshots.")
    dead_letters_topic: str | None = setting(_TOPIC, None, "In place of NAME.dead-letters.")
    catalogue_topic: str | None = setting(_TOPIC, None, "In place of NAME.catalogue.")
    partitions: int = setting(
        integer(1, 10_000), 6, "Partitions of an input topic that has to be created."
    )
    retention: float = setting(
        duration(zero=False, infinite=True),
        "inf",
        "How long an input topic that has to be created keeps its records.",
    )
    keep_copies: float = setting(
        duration(zero=False, infinite=True),
        "30d",
        "How long dead letters are kept, and decoded contexts that a stopped learner has left "
        "past their due time. It holds for topics that have to be created.",
    )

    def own(self, suffix: str) -> str:
        """The name of a topic, group or transactional id that belongs to this learner."""
        return self._common(f"shadow-{self.shadow}.{suffix}" if self.shadow else suffix)

    def _common(self, suffix: str) -> str:
        """The name of what a learner shares with its shadows."""
        if self.name is None:
            raise InputError("the bandit's name is missing: give --name")
        return f"{self.name}.{suffix}"

    def source(self, kind: str) -> str:
        """The topic that holds the events of this kind."""
        given = self.impressions_topic if kind == "impression" else self.rewards_topic
        return given or self._common(f"{kind}s")

    @property
    def shared(self) -> bool:
        """Whether one topic holds both kinds of event."""
        return self.source("impression") == self.source("reward")

    @property
    def snapshots(self) -> str:
        return (None if self.shadow else self.snapshots_topic) or self.own("snapshots")

    @property
    def dead_letters(self) -> str:
        return (None if self.shadow else self.dead_letters_topic) or self.own("dead-letters")

    @property
    def catalogue(self) -> str:
        return self.catalogue_topic or self._common("catalogue")

    @property
    def control(self) -> str:
        return self._common("control")

    @property
    def history(self) -> str:
        return self.own("history")

    @property
    def versions(self) -> str:
        return self.own("versions")

    @property
    def approved(self) -> str:
        return self.own("approved")
