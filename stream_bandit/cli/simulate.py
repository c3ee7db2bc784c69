"""`stream-bandit simulate`."""

import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_bandit.cli.connect import connect, pipeline_of
from stream_bandit.cli.options import as_command, json_flag
from stream_bandit.cli.output import print_result
from stream_bandit.errors import InputError
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.period import PeriodSettings
from stream_bandit.settings.shop import ShopSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings

if TYPE_CHECKING:
    from stream_bandit.simulation.traffic import Table, Totals, Traffic


# Made-up events must not reach a live bandit because the environment happens to name it.
@as_command(ShopSettings, ConnectionSettings, TopicSettings, flags_only={"name"})
@click.option("--out", type=Path, metavar="FILE", help="A joined log: CSV, JSON Lines or Parquet.")
@click.option("--impressions", type=Path, metavar="FILE", help="A file of impression events.")
@click.option("--rewards", type=Path, metavar="FILE", help="A file of delayed clicks.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Decides who visits.")
@json_flag
def simulate(
    settings: dict[str, Any],
    out: Path | None,
    impressions: Path | None,
    rewards: Path | None,
    seed: int,
    as_json: bool,
) -> None:
    """Simulate a shop, and write a joined log, or impressions and delayed clicks.

    The events go to files or, with the flag --name, to topics. With neither it only counts them.

    Examples:
      stream-bandit simulate --items 50 --users 10000 --out clicks.parquet
      stream-bandit simulate --impressions shown.jsonl --rewards clicked.jsonl
      stream-bandit simulate --brokers localhost:9092 --name shop
    """
    from stream_bandit.simulation.traffic import Traffic

    named: dict[Table, Path | None] = {
        "joined": out,
        "impressions": impressions,
        "rewards": rewards,
    }
    files = {kind: path for kind, path in named.items() if path}
    if bool(impressions) != bool(rewards):
        raise InputError("give both --impressions and --rewards, or --out for a joined log")
    if len({path.resolve() for path in files.values()}) < len(files):
        raise InputError("--out, --impressions and --rewards must name different files")
    traffic = Traffic(ShopSettings.pick(settings), seed)
    to_topics = not files and ("brokers" in settings or "name" in settings)
    if to_topics and "name" not in settings:
        raise InputError("to send made-up events to a bandit, give it with the flag --name")
    totals = _send(traffic, settings) if to_topics else _write(traffic, files)
    print_result(totals._asdict(), as_json)


def _write(traffic: Traffic, files: Mapping[Table, Path]) -> Totals:
    from stream_bandit_connectors.files.writing import table_writer

    with ExitStack() as stack:
        return traffic.write({k: stack.enter_context(table_writer(p)) for k, p in files.items()})


def _send(traffic: Traffic, settings: dict[str, Any]) -> Totals:
    """By way of files, since `send` knows the order in which a running learner needs them."""
    from stream_bandit_connectors.files.history.sending import send_events

    own = {setting.name for setting in ShopSettings.declared()}
    pipeline = pipeline_of({name: value for name, value in settings.items() if name not in own})
    with connect(settings) as broker, tempfile.TemporaryDirectory() as folder:
        shown, clicked = Path(folder, "impressions.jsonl"), Path(folder, "rewards.jsonl")
        totals, began = (
            _write(traffic, {"impressions": shown, "rewards": clicked}),
            time.monotonic(),
        )
        period = PeriodSettings(until=time.time())
        send_events(broker, pipeline, shown, clicked, ColumnSettings(), time.time(), period)
    return totals._replace(
        written_per_second=round(totals.impressions / (time.monotonic() - began))
    )
