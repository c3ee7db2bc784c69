"""`stream-bandit send`."""

import time
from typing import Annotated, Any

import typer

from stream_bandit.cli.connect import (
    columns_as_fields,
    connect,
    pipeline_of,
)
from stream_bandit.cli.options import JsonFlag, with_settings
from stream_bandit.cli.output import print_result
from stream_bandit.errors import InputError
from stream_bandit.settings.bandit import BanditSettings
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
    JoinSettings,
    PeriodSettings,
    BanditSettings,
    only={BanditSettings: {"delay"}},
)
def send(
    settings: dict[str, Any],
    log: Annotated[
        list[str] | None,
        typer.Argument(help="A joined log: files, folders, globs, or - for standard input."),
    ] = None,
    impressions: Annotated[str | None, _EVENTS] = None,
    rewards: Annotated[str | None, _EVENTS] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a joined log, or two event files, to the topics, stamped with the events' times.

    Give it the window, grace and delay of `run`: they say which impressions are still pending.

    Example: stream-bandit send --brokers localhost:9092 --name shop clicks.csv
    """
    from stream_bandit_connectors.files import Inputs, Log
    from stream_bandit_connectors.files.history.sending import send_events, send_log

    if (not log) != bool(impressions and rewards) or bool(impressions) != bool(rewards):
        raise InputError("give a joined LOG, or else both --impressions and --rewards")
    pipeline = pipeline_of(settings if log else columns_as_fields(settings))
    columns, period = ColumnSettings.pick(settings), PeriodSettings.pick(settings)
    if impressions == rewards == "-":
        raise InputError("standard input can give only one kind of event")
    # A missing file is found before the wait for a broker.
    inputs = [Inputs.of(where, columns.format) for where in (log, impressions, rewards) if where]
    with connect(settings) as broker:
        if log:
            sent = send_log(broker, pipeline, Log(inputs[0], columns), time.time(), period)
        else:
            sent = send_events(broker, pipeline, inputs[0], inputs[1], columns, time.time(), period)
    print_result(sent._asdict(), as_json)
