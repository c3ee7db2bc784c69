"""From a command's settings to a broker and a pipeline."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_bandit.errors import InputError
from stream_bandit.settings.columns import FIELD_COLUMNS, ColumnSettings
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings
from stream_bandit.times import parse_time

if TYPE_CHECKING:
    from stream_bandit_connectors.kafka import KafkaBroker

UntilFlag = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Stop the clock here: ISO 8601, or Unix time."),
]


def parse_until(until: str | None) -> float | None:
    try:
        return None if until is None else parse_time(until)
    except InputError as error:
        raise InputError(f"--until {error}") from None


def pipeline_of(settings: dict[str, Any]) -> PipelineSettings:
    others = {
        each.name for group in (ConnectionSettings, ColumnSettings) for each in group.declared()
    }
    return PipelineSettings.of(**{k: v for k, v in settings.items() if k not in others})


def columns_as_fields(settings: dict[str, Any]) -> dict[str, Any]:
    """Let `--reward price` and its like name a field of JSON events, as they name a column."""
    named = {role: settings[role] for role in FIELD_COLUMNS if settings.get(role, "none") != "none"}
    return settings | {"fields": dict(FieldSettings.pick(settings).fields) | named}


def connect(settings: dict[str, Any]) -> "KafkaBroker":
    from stream_bandit_connectors.kafka import KafkaBroker

    topics = TopicSettings.pick(settings)
    for kind in ("impression", "reward"):
        topics.source(kind)  # a missing name is found before the wait for a broker
    return KafkaBroker(ConnectionSettings.pick(settings))
