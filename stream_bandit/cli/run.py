"""`stream-bandit run`."""

import signal
import threading
import time
from contextlib import ExitStack
from typing import Any

from stream_bandit.cli.connect import connect, open_catalogue, pipeline_of
from stream_bandit.cli.heap import keep_heap_small
from stream_bandit.cli.options import as_command
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.catalogue import CatalogueSettings
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.join import JoinSettings
from stream_bandit.settings.monitoring import MonitoringSettings
from stream_bandit.settings.pipeline import RunSettings
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings


@as_command(
    ConnectionSettings,
    TopicSettings,
    FieldSettings,
    SchemaSettings,
    JoinSettings,
    BanditSettings,
    RunSettings,
    CatalogueSettings,
    MonitoringSettings,
)
def run(settings: dict[str, Any]) -> None:
    """Join impressions with rewards, learn, and publish snapshots, until stopped.

    Workers with the same name share the work. SIGTERM stops one cleanly, and the next start
    resumes from the topics alone.

    Examples:
      stream-bandit run --brokers localhost:9092 --name shop --window 10m
      stream-bandit run --brokers localhost:9092 --name shop --warm-start shop.policy
    """
    keep_heap_small()
    stop, where = stop_on_signal(), MonitoringSettings.pick(settings)
    pipeline, catalogue = pipeline_of(settings), open_catalogue(settings)
    with connect(settings) as broker, ExitStack() as port:
        from stream_bandit.pipeline.workers.worker import WorkerView, run_worker

        view = WorkerView()
        if where.metrics_port is not None:
            from stream_bandit.monitoring.report import label_of
            from stream_bandit.monitoring.server import serve_monitor
            from stream_bandit.monitoring.subjects import WorkerMonitor

            monitor = WorkerMonitor(label_of(pipeline.topics), view, time.time)
            port.enter_context(serve_monitor(monitor, where.metrics_host, where.metrics_port))
        run_worker(broker, pipeline, time.time, stop, catalogue, view)


def stop_on_signal() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # The interrupted thread may hold the event's lock, so another one has to set it.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
