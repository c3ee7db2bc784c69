"""`stream-bandit replay`."""

import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_bandit.cli.connect import (
    catalogue_paths,
    columns_as_fields,
    columns_of,
    connect,
    open_catalogue,
    pipeline_of,
)
from stream_bandit.cli.learned import learned_by
from stream_bandit.cli.options import as_command, check_output, json_flag
from stream_bandit.cli.output import print_result
from stream_bandit.errors import InputError
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.catalogue import CatalogueSettings
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.join import JoinSettings
from stream_bandit.settings.period import PeriodSettings
from stream_bandit.settings.pipeline import RunSettings
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings

if TYPE_CHECKING:
    from stream_bandit.pipeline.broker import Broker
    from stream_bandit.pipeline.training.history import OpenHistory
    from stream_bandit.pipeline.training.replay import Replayed

_WHERE = "A file, folder or glob of events, - for stdin or, with --brokers, a topic."


@as_command(
    ConnectionSettings,
    TopicSettings,
    FieldSettings,
    SchemaSettings,
    ColumnSettings,
    CatalogueSettings,
    JoinSettings,
    BanditSettings,
    PeriodSettings,
    RunSettings,
    only={RunSettings: {"warm_start"}},
)
@click.option("--out", type=Path, required=True, metavar="FILE", help="Where to write the policy.")
@click.option("--impressions", metavar="FILE|TOPIC", help=_WHERE)
@click.option("--rewards", metavar="FILE|TOPIC", help=_WHERE)
@json_flag
def replay(
    settings: dict[str, Any], out: Path, impressions: str | None, rewards: str | None, as_json: bool
) -> None:
    """Join and learn a history of events, as `run` would have. It writes nothing to Kafka.

    Examples:
      stream-bandit replay --impressions shown.jsonl --rewards clicks.jsonl --out shop.policy
      stream-bandit replay --brokers localhost:9092 --name shop --out shop.policy
      stream-bandit replay --config shop.toml --skip 2026-03-01/2026-03-02 --out new.policy
    """
    check_output(out, *catalogue_paths(settings))
    # Brokers may come from a settings file that serves other commands too.
    are_files = all(name and _names_files(name) for name in (impressions, rewards))
    if "brokers" in settings and not are_files:
        named = {"impressions_topic": impressions, "rewards_topic": rewards}
        settings |= {name: topic for name, topic in named.items() if topic}
        bandit, counts = _replay_topics(settings)
    elif impressions and rewards:
        bandit, counts = _replay_files(settings, impressions, rewards, out)
    else:
        raise InputError("give --impressions and --rewards, or --brokers and --name")
    bandit.save(out)
    print_result(learned_by(bandit) | counts.as_dict(), as_json)


def _names_files(name: str) -> bool:
    return name == "-" or Path(name).exists() or any(mark in name for mark in "*?[/")


def _replay_files(settings: dict[str, Any], impressions: str, rewards: str, out: Path) -> Replayed:
    from stream_bandit_connectors.files.history.files import FileHistory, event_inputs

    pipeline, columns = pipeline_of(columns_as_fields(settings)), columns_of(settings)
    # A warm start reads the history twice, and a pipe gives it only once.
    shown, rewarded = event_inputs(impressions, rewards, columns).values()
    check_output(out, *shown.paths, *rewarded.paths)
    return _replay(
        settings,
        lambda _: FileHistory(
            shown,
            rewarded,
            columns,
            pipeline.fields,
            time.time(),
            candidates=pipeline.bandit.needs_candidates,
        ),
    )


def _replay_topics(settings: dict[str, Any]) -> Replayed:
    from stream_bandit.pipeline.training.topic_history import TopicHistory

    pipeline, now = pipeline_of(columns_as_fields(settings)), time.time()
    with connect(settings) as broker:
        return _replay(settings, lambda since: TopicHistory(broker, pipeline, now, since), broker)


def _replay(
    settings: dict[str, Any], open_history: OpenHistory, broker: Broker | None = None
) -> Replayed:
    from stream_bandit.pipeline.decoding.catalogue import read_catalogue_topic
    from stream_bandit.pipeline.training import replay
    from stream_bandit.pipeline.training.warm_start import WarmStart

    pipeline, period = pipeline_of(columns_as_fields(settings)), PeriodSettings.pick(settings)
    catalogue = open_catalogue(settings)
    if warm_start := WarmStart.of(pipeline):
        warm_start.compare(open_history)
        catalogue = catalogue or warm_start.catalogue
    if broker:
        catalogue = read_catalogue_topic(broker, pipeline.topics, catalogue, pipeline.schemas)
    with closing(open_history(period.since)) as history:
        return replay.replay(history, pipeline, period, warm_start, catalogue)
