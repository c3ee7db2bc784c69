import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import stream_bandit
from stream_bandit.cli.connect import open_broker
from stream_bandit.cli.options import READS_A_POLICY, as_command, check_output, json_flag
from stream_bandit.cli.output import print_result, print_table
from stream_bandit.errors import InputError
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings
from stream_bandit.times import format_time

if TYPE_CHECKING:
    from stream_bandit import Bandit

_WAY_OUT = (
    "A dropped field had too many values to model; its events were still learned.\n"
    "To keep it, learn again with --hash-features N."
)


@as_command(ConnectionSettings, TopicSettings, BanditSettings, only=READS_A_POLICY)
@click.argument(
    "policy", type=Path, required=False, help="A policy file. Without it, the newest snapshot."
)
@click.option("--out", type=Path, metavar="FILE", help="Also save the policy to this file.")
@click.option("--version", type=int, metavar="N", help="This version, in place of the newest.")
@json_flag
def inspect(
    settings: dict[str, Any],
    policy: Path | None,
    out: Path | None,
    version: int | None,
    as_json: bool,
) -> None:
    """Show what a policy, or the newest whole snapshot, has learned.

    Examples:
      stream-bandit inspect shop.policy
      stream-bandit inspect --brokers localhost:9092 --name shop --out shop.policy
    """
    if out:
        check_output(out)
    if policy and version is not None:
        raise InputError("--version is for --brokers: a policy file holds one version")
    bandit, origin = (stream_bandit.load(policy), {}) if policy else _fetch(settings, version)
    if out:
        bandit.save(out)
    summary = bandit.summary()
    own = bandit.provenance
    times = {"learned_from": own.period and str(own.period), "skipped": list(map(str, own.skipped))}
    values = asdict(summary) | {"catalogue_items": len(bandit.catalogue)} | times | origin
    if "rebuilds" not in origin:  # a copy does not record the work that made it
        del values["rank_one_updates"], values["rebuilds"]
    actions = bandit.describe_actions()
    if as_json:
        print_result({**values, "by_action": [asdict(action) for action in actions]}, as_json)
        return
    print_result(values, as_json)
    if actions:
        print()
        print_table(
            [
                (str(each.action), each.count, each.low, each.mean, each.high, dict(each.strongest))
                for each in actions
            ],
            header=("action", "count", "low", "mean reward", "high", "strongest features"),
        )
    if summary.dropped_fields:
        print(f"\n{_WAY_OUT}")


def _fetch(settings: dict[str, Any], version: int | None) -> tuple[Bandit, dict[str, Any]]:
    if "brokers" not in settings:
        raise InputError("give a policy file, or --brokers and --name")
    from stream_bandit.pipeline.operators.controller import Controller
    from stream_bandit.pipeline.topics.snapshots import read_newest
    from stream_bandit.pipeline.training.checkpoint import counts_of

    topics = TopicSettings.pick(settings)
    with open_broker(ConnectionSettings.pick(settings)) as broker:
        snapshot = read_newest(broker, topics)
        control = Controller(broker, replace(topics, shadow=None), time.time)
        standing = control.standing().as_dict()
        del standing["newest"]
        if version is not None and version != snapshot.version:
            snapshot = control.fetch(version, topics.shadow)
    origin = {"version": snapshot.version, "published_at": format_time(snapshot.published_at)}
    return snapshot.bandit(), origin | standing | (counts_of(snapshot) if snapshot.extra else {})
