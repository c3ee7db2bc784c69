"""`stream-bandit topics`."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import click

from stream_bandit.cli.connect import connect, pipeline_of
from stream_bandit.cli.options import as_command, json_flag
from stream_bandit.cli.output import print_result, print_table
from stream_bandit.cli.run import run
from stream_bandit.errors import InputError, quote
from stream_bandit.settings.monitoring import LogSettings
from stream_bandit.settings.topics import ConnectionSettings

if TYPE_CHECKING:
    from stream_bandit.pipeline.acl import Acl
    from stream_bandit.pipeline.topics.layout import Layout, Topic

_Needs = Mapping[str, list["Acl"]]  # by command
_BROKERS = '"${BROKERS:?}"'
_RUN_SETTINGS = [each for each in run.setting_groups if each is not LogSettings]


@as_command(*_RUN_SETTINGS)
@click.option(
    "--for",
    "commands",
    multiple=True,
    metavar="COMMAND",
    help="Give only this command's ACLs. Repeatable.",
)
@click.option(
    "--grant",
    "principal",
    metavar="PRINCIPAL",
    help="Print kafka-acls.sh commands that give the ACLs of --for to, say, User:shop.",
)
@click.option("--create", is_flag=True, help="Create the missing topics, and check the others.")
@json_flag
def topics(
    settings: dict[str, Any],
    commands: list[str],
    principal: str | None,
    create: bool,
    as_json: bool,
) -> None:
    """List a bandit's topics, groups, transactional ids and least ACLs, or create the topics.

    Give it the settings of `run`, since some names depend on them. Only --create needs a broker.

    Examples:
      stream-bandit topics --name shop
      stream-bandit topics --name shop --for serve --grant User:shop-web
      stream-bandit topics --brokers localhost:9092 --name shop --create
    """
    from stream_bandit.pipeline.topics.access import acls_by_command
    from stream_bandit.pipeline.topics.layout import Layout

    layout = Layout(pipeline_of(settings))
    needs = _chosen(acls_by_command(layout), commands)
    if create:
        if commands or principal is not None:
            raise InputError("--create makes no ACLs, so leave out --for and --grant")
        with connect(settings) as broker:
            print_result({"created": layout.create(broker)}, as_json)
    elif principal is not None:
        if not commands:
            raise InputError("--grant needs the commands that it is for, as in --for run")
        lines = list(_grants(needs, principal, settings))
        if as_json:
            print_result({"commands": lines}, as_json)
        else:
            print(*lines, sep="\n")
    elif as_json:
        print_result(_as_dict(layout, needs), as_json)
    else:
        _print_tables(layout, needs)


def _chosen(needs: _Needs, commands: list[str]) -> _Needs:
    for command in commands:
        if command not in needs:
            raise InputError(f"--for is {quote(command)}, expected one of: {', '.join(needs)}")
    return {command: needs[command] for command in commands or needs}


def _by_resource(acls: Iterable[Acl]) -> dict[tuple[str, str, bool], list[str]]:
    operations: dict[tuple[str, str, bool], list[str]] = {}
    for acl in dict.fromkeys(acls):
        operations.setdefault((acl.resource, acl.name, acl.prefixed), []).append(acl.operation)
    return operations


def _grants(needs: _Needs, principal: str, settings: dict[str, Any]) -> Iterator[str]:
    kind, _, who = principal.partition(":")
    if not (kind and who and principal.isprintable()):
        raise InputError(f"--grant is {quote(principal)}, expected a principal such as User:shop")
    brokers = ConnectionSettings.pick(settings).brokers
    # Further arguments of the script, such as --command-config, go to every command.
    start = f'kafka-acls.sh --bootstrap-server {shlex.quote(brokers) if brokers else _BROKERS} "$@"'
    resources = _by_resource(acl for acls in needs.values() for acl in acls)
    for (resource, name, prefixed), operations in resources.items():
        words = ["--add", f"--allow-principal={principal}", f"--{resource}={name}"]
        words += ["--resource-pattern-type=prefixed"] if prefixed else []
        yield f"{start} {shlex.join([*words, *(f'--operation={each}' for each in operations)])}"


def _as_dict(layout: Layout, needs: _Needs) -> dict[str, Any]:
    return {
        "topics": [
            topic._asdict() | ({"partitions": None} if topic.mirrors else {})
            for topic in layout.plan()
        ],
        "groups": [layout.decoders, layout.learner],
        "transactional_ids": _transactional_ids(layout),
        "acls": {command: [acl._asdict() for acl in acls] for command, acls in needs.items()},
    }


def _transactional_ids(layout: Layout) -> list[str]:
    return [f"{layout.decoder_id_prefix}*", layout.learner, layout.topics.control]


def _print_tables(layout: Layout, needs: _Needs) -> None:
    print_table([_row(topic) for topic in layout.plan()], ("topic", "partitions", "configuration"))
    print()
    groups = [layout.decoders, layout.learner]
    print_result({"groups": groups, "transactional_ids": _transactional_ids(layout)}, False)
    alike: dict[tuple[Acl, ...], list[str]] = {}
    for command, acls in needs.items():
        alike.setdefault(tuple(acls), []).append(command)
    for shared, commands in alike.items():
        print(f"\nACLs for {', '.join(commands)}")
        print_table(
            [
                (f"  {resource}", name + "*" * prefixed, operations)
                for (resource, name, prefixed), operations in _by_resource(shared).items()
            ]
        )


def _row(topic: Topic) -> tuple[str, str, str]:
    partitions = f"as {topic.mirrors}" if topic.mirrors else str(topic.partitions)
    return topic.name, partitions, " ".join(map("=".join, topic.config.items()))
