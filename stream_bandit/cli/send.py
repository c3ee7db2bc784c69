"""`stream-bandit send`."""

import time
from typing import Any

import click

from stream_bandit.cli.connect import (
    columns_as_fields,
    columns_of,
    connect,
    open_catalogue,
    pipeline_of,
)
from stream_bandit.cli.options import as_command, json_flag
from stream_bandit.cli.output import print_result
from stream_bandit.errors import InputError
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.catalogue import CatalogueSettings
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.join import JoinSettings
from stream_bandit.settings.period import PeriodSettings
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings

_EVENTS = "A file, folder or glob of events, or - for stdin."


@as_command(
    ConnectionSettings,
    TopicSettings,
    FieldSettings,
    SchemaSettings,
    ColumnSettings,
    CatalogueSettings,
    JoinSettings,
    PeriodSettings,
    BanditSettings,
    only={BanditSettings: {"delay", "model"}},
)
@click.argument("log", nargs=-1, help="Files, folders or globs with rewards, or - for stdin.")
@click.option("--impressions", metavar="FILE", help=_EVENTS)
@click.option("--rewards", metavar="FILE", help=_EVENTS)
@click.option("--prune", is_flag=True, help="Remove the topic's items that --catalogue lacks.")
@json_flag
def send(
    settings: dict[str, Any],
    log: list[str],
    impressions: str | None,
    rewards: str | None,
    prune: bool,
    as_json: bool,
) -> None:
    """Write a joined log, or two event files, to the topics, stamped with the events' times.

    Impressions that are still pending are held back. Unless --window is given, it is that of the
    bandit's learner, if one has run. A catalogue is written first, or alone.

    Examples:
      stream-bandit send --brokers localhost:9092 --name shop clicks.csv
      stream-bandit send --config shop.toml --impressions shown.jsonl --rewards clicks.jsonl
      stream-bandit send --brokers localhost:9092 --name shop --catalogue items.csv
    """
    from stream_bandit.pipeline.training.live_join import with_live_join
    from stream_bandit_connectors.files import Inputs, Log
    from stream_bandit_connectors.files.history.sending import send_catalogue, send_events, send_log

    nothing = not (log or impressions or "catalogue" in settings)
    if nothing or (log and impressions) or bool(impressions) != bool(rewards):
        raise InputError(
            "give a joined LOG, or else both --impressions and --rewards, or a --catalogue"
        )
    if prune and "catalogue" not in settings:
        raise InputError("--prune needs --catalogue")
    for_events = settings if log else columns_as_fields(settings)
    pipeline = pipeline_of(for_events)
    columns, period = columns_of(settings), PeriodSettings.pick(settings)
    if impressions == rewards == "-":
        raise InputError("standard input can give only one kind of event")
    # A missing file is found before the wait for a broker.
    inputs = [Inputs.of(where, columns.format) for where in (log, impressions, rewards) if where]
    catalogue, sent = open_catalogue(settings, whole=prune), {}
    with connect(settings) as broker:
        if catalogue:
            sent = send_catalogue(broker, pipeline, catalogue, prune=prune)
        if inputs:
            pipeline = pipeline_of(with_live_join(broker, for_events, only_window=True))
        if log:
            sent |= send_log(
                broker, pipeline, Log(inputs[0], columns), time.time(), period
            )._asdict()
        elif inputs:
            events = send_events(
                broker, pipeline, inputs[0], inputs[1], columns, time.time(), period
            )
            sent |= events._asdict()
    print_result(sent, as_json)
