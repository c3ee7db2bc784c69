"""`stream-bandit run`."""

import gc
import signal
import threading
import time
from typing import Any

from stream_bandit.cli.connect import connect, open_catalogue, pipeline_of
from stream_bandit.cli.options import with_settings
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.catalogue import CatalogueSettings
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.join import JoinSettings
from stream_bandit.settings.pipeline import RunSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings


@with_settings(
    ConnectionSettings,
    TopicSettings,
    FieldSettings,
    JoinSettings,
    BanditSettings,
    RunSettings,
    CatalogueSettings,
)
def run(settings: dict[str, Any]) -> None:
    """Join impressions with rewards, learn, and publish snapshots, until stopped.

    Workers with the same name share the work. SIGTERM stops one cleanly, and the next start
    resumes from the topics alone.

    Example: stream-bandit run --brokers localhost:9092 --name shop --window 10m

    Example: stream-bandit run --brokers localhost:9092 --name shop --warm-start shop.policy
    """
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # The interrupted thread may hold the event's lock, so another one has to set it.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    pipeline, catalogue = pipeline_of(settings), open_catalogue(settings)
    with connect(settings) as broker:
        from stream_bandit.pipeline.worker import run_worker

        # Each poll makes thousands of short-lived objects, which need no search for cycles.
        gc.set_threshold(100_000)
        run_worker(broker, pipeline, time.time, stop, catalogue)
