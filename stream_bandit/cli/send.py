"""`stream-bandit send`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_bandit.cli.connect import (
    UntilFlag,
    columns_as_fields,
    connect,
    parse_until,
    pipeline_of,
)
from stream_bandit.cli.options import JsonFlag, with_settings
from stream_bandit.cli.output import print_result
from stream_bandit.errors import InputError
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.join import JoinSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings

_EVENTS = typer.Option(metavar="FILE", help="A file of events.")


@with_settings(
    ConnectionSettings,
    TopicSettings,
    FieldSettings,
    ColumnSettings,
    JoinSettings,
    BanditSettings,
    only={BanditSettings: {"delay"}},
)
def send(
    settings: dict[str, Any],
    log: Annotated[
        Path | None, typer.Argument(help="A joined log: one row for each decision.")
    ] = None,
    impressions: Annotated[Path | None, _EVENTS] = None,
    rewards: Annotated[Path | None, _EVENTS] = None,
    until: UntilFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a joined log, or two event files, to the topics, stamped with the events' times.

    Give it the window, grace and delay of `run`: they say which impressions are still pending.

    Example: stream-bandit send --brokers localhost:9092 --name shop clicks.csv
    """
    from stream_bandit_connectors.files.history.sending import send_events, send_log

    if (log is None) != bool(impressions and rewards) or bool(impressions) != bool(rewards):
        raise InputError("give a joined LOG, or else both --impressions and --rewards")
    if log and until:
        raise InputError("--until is for event files: a joined log's rewards are final")
    for path in filter(None, (log, impressions, rewards)):
        path.stat()  # a missing file is found before the wait for a broker
    pipeline = pipeline_of(settings if log else columns_as_fields(settings))
    columns, stop = ColumnSettings.pick(settings), parse_until(until)
    with connect(settings) as broker:
        if log:
            sent = send_log(broker, pipeline, log, columns, time.time())
        elif impressions and rewards:
            sent = send_events(broker, pipeline, impressions, rewards, columns, time.time(), stop)
    print_result(sent._asdict(), as_json)
