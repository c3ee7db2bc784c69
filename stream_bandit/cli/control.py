"""The commands that control what readers serve. None of them needs a running learner."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from stream_bandit.cli.connect import connect, schemas_of
from stream_bandit.cli.options import as_command, json_flag
from stream_bandit.cli.output import print_result, print_table
from stream_bandit.ids import integer_or_text
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings
from stream_bandit.times import format_time

if TYPE_CHECKING:
    from stream_bandit.pipeline.operators.controller import Controller

_on_topics = as_command(
    ConnectionSettings, TopicSettings, only={TopicSettings: {"name", "snapshots_topic"}}
)
_version = click.argument("version", type=int, required=False, help="As in a decision.")
_actions = click.argument(
    "actions", nargs=-1, required=True, metavar="ACTION...", help="The actions' ids."
)
_shadow = click.argument("shadow", metavar="LABEL", help="As given to run --shadow.")


@contextmanager
def _controlling(settings: dict[str, Any]) -> Iterator[Controller]:
    from stream_bandit.pipeline.operators.controller import Controller

    with connect(settings) as broker:
        yield Controller(broker, TopicSettings.pick(settings), time.time)


@contextmanager
def _ordering(settings: dict[str, Any], as_json: bool) -> Iterator[Controller]:
    with _controlling(settings) as control:
        yield control
        print_result(control.standing().as_dict(), as_json)


@_on_topics
@json_flag
def versions(settings: dict[str, Any], as_json: bool) -> None:
    """List the kept versions, and say which one readers serve.

    Example: stream-bandit versions --brokers localhost:9092 --name shop
    """
    with _controlling(settings) as control:
        standing, kept = control.standing().as_dict(), control.versions()
    names = "version", "published_at", "examples", "bytes"
    rows = [
        (each.version, format_time(each.published_at), each.examples, each.size) for each in kept
    ]
    if as_json:
        listed = [dict(zip(names, row, strict=True)) for row in rows]
        print_result(standing | {"versions": listed}, as_json)
        return
    if rows:
        print_table([(str(row[0]), *row[1:]) for row in rows], names)
        print()
    print_result(standing, as_json)


@_on_topics
@_version
@json_flag
def pin(settings: dict[str, Any], version: int | None, as_json: bool) -> None:
    """Have readers serve one version until unpin: the present one, unless another is given.

    Example: stream-bandit pin 412 --brokers localhost:9092 --name shop
    """
    with _ordering(settings, as_json) as control:
        control.pin(version)


@_on_topics
@_version
@click.option("--time", "moment", metavar="TIME", help="The last version kept by this time.")
@json_flag
def rollback(
    settings: dict[str, Any], version: int | None, moment: str | None, as_json: bool
) -> None:
    """Pin the newest kept version before the one that is served. Learning goes on.

    Examples:
      stream-bandit rollback --brokers localhost:9092 --name shop
      stream-bandit rollback --time 2026-03-01T09:00 --brokers localhost:9092 --name shop
    """
    with _ordering(settings, as_json) as control:
        control.rollback(version, time=moment)


@_on_topics
@json_flag
def unpin(settings: dict[str, Any], as_json: bool) -> None:
    """End a pin or a rollback, so that readers follow the learner again.

    Example: stream-bandit unpin --brokers localhost:9092 --name shop
    """
    with _ordering(settings, as_json) as control:
        control.unpin()


@_on_topics
@_actions
@json_flag
def add(settings: dict[str, Any], actions: list[str], as_json: bool) -> None:
    """Add actions, or bring retired ones back. They get a bounded trial.

    Example: stream-bandit add sandals --brokers localhost:9092 --name shop
    """
    with _ordering(settings, as_json) as control:
        control.add(map(integer_or_text, actions))


@_on_topics
@_actions
@json_flag
def retire(settings: dict[str, Any], actions: list[str], as_json: bool) -> None:
    """Never choose these actions again, and forget what was learned of them.

    Example: stream-bandit retire boots coat --brokers localhost:9092 --name shop
    """
    with _ordering(settings, as_json) as control:
        control.retire(map(integer_or_text, actions))


@as_command(
    ConnectionSettings,
    TopicSettings,
    SchemaSettings,
    only={TopicSettings: {"name", "snapshots_topic"}},
)
@_shadow
@click.option(
    "--over", default="1h", metavar="DURATION", help="Compare the versions of this long ago."
)
@json_flag
def compare(settings: dict[str, Any], shadow: str, over: str, as_json: bool) -> None:
    """Estimate whether a shadow learner would earn more than the live one.

    Example: stream-bandit compare fm --brokers localhost:9092 --name shop --over 6h
    """
    with _controlling(settings) as control:
        shadow_version, live_version, since, found = control.compare(
            shadow, over, schemas_of(settings)
        )
    versions = {"shadow_version": shadow_version, "live_version": live_version}
    head = {"verdict": found.verdict, "rows": found.rows, "since": format_time(since)}
    estimates = {"shadow": found.challenger, "live": found.holder, "difference": found.difference}
    rows = [(name, each.value, each.low, each.high) for name, each in estimates.items()]
    if as_json:
        bounds = {
            name: {"value": value, "low": low, "high": high} for name, value, low, high in rows
        }
        print_result(head | versions | bounds, as_json)
        return
    print_result(head | versions, as_json)
    print()
    print_table(rows, ("reward an impression", "estimate", "low", "high"))


@_on_topics
@_shadow
@json_flag
def promote(settings: dict[str, Any], shadow: str, as_json: bool) -> None:
    """Have readers follow a shadow learner in place of the live one.

    Example: stream-bandit promote fm --brokers localhost:9092 --name shop
    """
    with _ordering(settings, as_json) as control:
        control.promote(shadow)


@_on_topics
@json_flag
def demote(settings: dict[str, Any], as_json: bool) -> None:
    """Undo promote, so that readers follow the live learner again.

    Example: stream-bandit demote --brokers localhost:9092 --name shop
    """
    with _ordering(settings, as_json) as control:
        control.demote()


@_on_topics
@click.argument("share", type=float, help="The bandit's, from 0 to 1. 1 ends the test.")
@click.option(
    "--baseline",
    metavar="random|own|VERSION|FILE",
    help="What the other units get. Unless given, the last one, or else random.",
)
@click.option("--restart", is_flag=True, help="Begin a new test, as another baseline does.")
@json_flag
def split(
    settings: dict[str, Any], share: float, baseline: str | None, restart: bool, as_json: bool
) -> None:
    """Give a share of the units the bandit, and the others a baseline. status shows the lift.

    Examples:
      stream-bandit split 0.1 --baseline own --brokers localhost:9092 --name shop
      stream-bandit split 0.5 --brokers localhost:9092 --name shop
    """
    with _controlling(settings) as control:
        given = None if baseline is None else integer_or_text(baseline)
        order = control.split(share, given, restart=restart)
    values = {name: getattr(order, name) for name in ("test", "share", "baseline", "version")}
    if order.version is None and not as_json:  # only a baseline that is a policy has one
        del values["version"]
    print_result(values, as_json)
