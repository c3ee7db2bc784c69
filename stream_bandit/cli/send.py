"""`stream-bandit send`."""

import time
from typing import Annotated, Any

import typer

from stream_bandit.cli.connect import (
    columns_as_fields,
    columns_of,
    connect,
    open_catalogue,
    pipeline_of,
)
from stream_bandit.cli.options import JsonFlag, with_settings
from stream_bandit.cli.output import print_result
from stream_bandit.errors import InputError
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.catalogue import CatalogueSettings
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.join import JoinSettings
from stream_bandit.settings.period import PeriodSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings

_EVENTS = typer.Option(metavar="FILE", help="A file, folder or glob of events, or -.")


@with_settings(
    ConnectionSettings,
    TopicSettings,
    FieldSettings,
    ColumnSettings,
    CatalogueSettings,
    JoinSettings,
    PeriodSettings,
    BanditSettings,
    only={BanditSettings: {"delay", "model"}},
)
def send(
    settings: dict[str, Any],
    log: Annotated[
        list[str] | None,
        typer.Argument(help="A joined log: files, folders, globs, or - for standard input."),
    ] = None,
    impressions: Annotated[str | None, _EVENTS] = None,
    rewards: Annotated[str | None, _EVENTS] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the topic's items that --catalogue lacks.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a joined log, or two event files, to the topics, stamped with the events' times.

    Give it the window, grace and delay of `run`: they say which impressions are still pending.
    A catalogue is written first, or alone.

    Example: stream-bandit send --brokers localhost:9092 --name shop clicks.csv

    Example: stream-bandit send --brokers localhost:9092 --name shop --catalogue items.csv
    """
    from stream_bandit_connectors.files import Inputs, Log
    from stream_bandit_connectors.files.history.sending import send_catalogue, send_events, send_log

    nothing = not (log or impressions or "catalogue" in settings)
    if nothing or (log and impressions) or bool(impressions) != bool(rewards):
        raise InputError(
            "give a joined LOG, or else both --impressions and --rewards, or a --catalogue"
        )
    if prune and "catalogue" not in settings:
        raise InputError("--prune needs --catalogue")
    pipeline = pipeline_of(settings if log else columns_as_fields(settings))
    columns, period = columns_of(settings), PeriodSettings.pick(settings)
    if impressions == rewards == "-":
        raise InputError("standard input can give only one kind of event")
    # A missing file is found before the wait for a broker.
    inputs = [Inputs.of(where, columns.format) for where in (log, impressions, rewards) if where]
    catalogue, sent = open_catalogue(settings, whole=prune), {}
    with connect(settings) as broker:
        if catalogue:
            sent = send_catalogue(broker, pipeline.topics, catalogue, prune=prune)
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
