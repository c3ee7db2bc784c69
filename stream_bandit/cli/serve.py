"""`stream-bandit serve`."""

import gc
import signal
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_bandit.cli.connect import connect
from stream_bandit.cli.options import READS_A_POLICY, as_command
from stream_bandit.errors import InputError
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.serving import ServingSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings

if TYPE_CHECKING:
    from stream_bandit.serving.source import Source


@as_command(
    ServingSettings,
    ConnectionSettings,
    TopicSettings,
    FieldSettings,
    BanditSettings,
    only=READS_A_POLICY,
    displaced={"brokers": "policy"},
)
@click.option("--policy", type=Path, metavar="FILE", help="Serve this policy file, without Kafka.")
@click.option(
    "--events",
    type=Path,
    metavar="FOLDER",
    help="With --policy: append to impressions.jsonl and rewards.jsonl there. "
    "Without it, nothing is stored.",
)
def serve(settings: dict[str, Any], policy: Path | None, events: Path | None) -> None:
    """Choose and take rewards over HTTP, until stopped. /docs describes the calls.

    It follows the learner's snapshots and logs each decision. SIGTERM lets the calls under way
    finish, and waits until Kafka has every event.

    Examples:
      stream-bandit serve --brokers localhost:9092 --name shop --port 8000
      stream-bandit serve --policy shop.policy --events logs
    """
    if (policy is None) == ("brokers" not in settings):
        raise InputError("give either --brokers and --name, or --policy")
    if events and not policy:
        raise InputError("--events goes with --policy; with --brokers, events go to the topics")
    from stream_bandit.serving.server import Server

    with ExitStack() as resources:
        server = resources.enter_context(closing(Server(ServingSettings.pick(settings))))
        source = _open_source(settings, policy, events, resources)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: server.stop())
        # A search for cycles, or a long turn of another thread, holds up every waiting request.
        gc.freeze()
        sys.setswitchinterval(0.001)
        server.run(resources.enter_context(closing(source)))


def _open_source(
    settings: dict[str, Any], policy: Path | None, events: Path | None, resources: ExitStack
) -> Source:
    from stream_bandit.serving.from_file import FileSource
    from stream_bandit.serving.from_topics import TopicSource

    fields = FieldSettings.pick(settings)
    if policy:
        return FileSource(policy, events, fields, time.time)
    broker = resources.enter_context(connect(settings))
    return TopicSource(broker, TopicSettings.pick(settings), fields, time.time)
