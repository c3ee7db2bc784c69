"""From a command's settings to a broker and a pipeline."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_bandit.errors import InputError
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.catalogue import CatalogueSettings
from stream_bandit.settings.columns import FIELD_COLUMNS, ColumnSettings
from stream_bandit.settings.declare import Group
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.join import JoinSettings
from stream_bandit.settings.period import PeriodSettings
from stream_bandit.settings.pipeline import PIPELINE_GROUPS, PipelineSettings
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings

if TYPE_CHECKING:
    from stream_bandit.features.catalogue import Catalogue
    from stream_bandit.pipeline.training.logs import JoinedLog
    from stream_bandit_connectors.confluent import ConfluentBroker
    from stream_bandit_connectors.kafka import KafkaBroker

# The settings that `open_joined` and `open_catalogue` read.
LOG_SETTINGS = (
    ColumnSettings,
    CatalogueSettings,
    PeriodSettings,
    ConnectionSettings,
    TopicSettings,
    FieldSettings,
    JoinSettings,
    SchemaSettings,
)


def pipeline_of(settings: dict[str, Any]) -> PipelineSettings:
    return PipelineSettings.of(**_only(settings, *PIPELINE_GROUPS) | vars(schemas_of(settings)))


def schemas_of(settings: dict[str, Any]) -> SchemaSettings:
    """With a client in place of the registry's URL."""
    schemas = SchemaSettings.pick(settings)
    if not isinstance(url := schemas.schema_registry, str):
        return schemas
    from stream_bandit_connectors.schemas import SchemaRegistry

    return replace(schemas, schema_registry=SchemaRegistry(url, schemas.registry))


def _only(settings: dict[str, Any], *groups: type[Group]) -> dict[str, Any]:
    names = {each.name for group in groups for each in group.declared()}
    return {name: value for name, value in settings.items() if name in names}


def columns_as_fields(settings: dict[str, Any]) -> dict[str, Any]:
    """Let `--reward price` and its like name a field of JSON events, as they name a column."""
    named = {role: settings[role] for role in FIELD_COLUMNS if settings.get(role, "none") != "none"}
    return settings | {"fields": dict(FieldSettings.pick(settings).fields) | named}


def connect(settings: dict[str, Any]) -> KafkaBroker | ConfluentBroker:
    topics = TopicSettings.pick(settings)
    for kind in ("impression", "reward"):
        topics.source(kind)  # a missing name is found before the wait for a broker
    return open_broker(ConnectionSettings.pick(settings))


def open_broker(connection: ConnectionSettings) -> KafkaBroker | ConfluentBroker:
    if connection.client == "confluent":
        from stream_bandit_connectors.confluent import ConfluentBroker

        return ConfluentBroker(connection)
    from stream_bandit_connectors.kafka import KafkaBroker

    return KafkaBroker(connection)


def as_the_learner_joins(settings: dict[str, Any]) -> dict[str, Any]:
    """For a command that reads the topics as a joined log."""
    if "brokers" not in settings:
        raise InputError("give a LOG, or --brokers and --name")
    from stream_bandit.pipeline.training.live_join import with_live_join

    given = {name: value for name, value in columns_as_fields(settings).items() if value != {}}
    with connect(settings) as broker:
        return with_live_join(broker, given)


def open_catalogue(
    settings: dict[str, Any], *, with_topic: bool = False, whole: bool = False
) -> Catalogue | None:
    """The items of `--catalogue`, if any, and `with_topic` those of the topic over them."""
    catalogue = None
    if _only(settings, CatalogueSettings):
        from stream_bandit_connectors.files.catalogue import catalogue_of

        catalogue = catalogue_of(CatalogueSettings.pick(settings), whole=whole)
    if not (with_topic and "brokers" in settings):
        return catalogue
    from stream_bandit.pipeline.decoding.catalogue import read_catalogue_topic

    with connect(settings) as broker:
        topics = TopicSettings.pick(settings)
        return read_catalogue_topic(broker, topics, catalogue, schemas_of(settings))


def columns_of(settings: dict[str, Any], policy: Any = None) -> ColumnSettings:
    """For a `policy` that is a bandit, columns are read as they were when it was learned."""
    columns = ColumnSettings.pick(settings)
    if hasattr(policy, "catalogue"):
        return columns.for_model(policy.settings.model, stocked=bool(policy.catalogue))
    return columns.for_model(BanditSettings.pick(settings).model, stocked="catalogue" in settings)


def catalogue_paths(settings: dict[str, Any]) -> list[Path]:
    return [Path(settings["catalogue"])] if "catalogue" in settings else []


def open_joined(
    log: str | Path | Sequence[str | Path] | None,
    settings: dict[str, Any],
    *,
    all_details: bool = True,
    policy: Any = None,
) -> JoinedLog:
    """The rows of files or, without any, of the topics. `all_details` is for evaluation."""
    from stream_bandit.pipeline.training.logs import Dropped, TopicLog, Trimmed

    period = PeriodSettings.pick(settings)
    if log:
        from stream_bandit_connectors import files

        rows = Trimmed(
            files.Log(log, columns_of(settings, policy), all_details=all_details), period
        )
        dropped = FieldSettings.pick(settings).drop_context
        return Dropped(rows, dropped) if dropped else rows
    # Here a delay sets only the optimism: every closed window is taken.
    pipeline = pipeline_of(_only(columns_as_fields(settings), *LOG_SETTINGS))
    broker = click.get_current_context().with_resource(connect(settings))
    return TopicLog(broker, pipeline, period, time.time(), all_details=all_details)
