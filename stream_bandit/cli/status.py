"""`stream-bandit status`."""

import textwrap
import time
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from stream_bandit.cli.connect import connect
from stream_bandit.cli.options import as_command, json_flag
from stream_bandit.cli.output import print_result, print_table, printable
from stream_bandit.cli.run import stop_on_signal
from stream_bandit.settings.monitoring import MonitoringSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings

if TYPE_CHECKING:
    from stream_bandit.monitoring import Report
    from stream_bandit.telemetry.lift import Lift

_ACTIONS_SHOWN = 5
_WIDTH = 100


@as_command(ConnectionSettings, TopicSettings, MonitoringSettings)
@click.option("--check", is_flag=True, help="Exit 1 if there is a problem or a warning.")
@click.option(
    "--page", is_flag=True, help="Then serve the live page on --metrics-port, until stopped."
)
@json_flag
def status(settings: dict[str, Any], check: bool, page: bool, as_json: bool) -> None:
    """Say whether a running bandit is well and, if not, what to do.

    Examples:
      stream-bandit status --brokers localhost:9092 --name shop
      stream-bandit status --brokers localhost:9092 --name shop --page
    """
    with connect(settings) as broker:
        from stream_bandit.monitoring.server import serve_monitor
        from stream_bandit.monitoring.subjects import TopicMonitor

        with closing(TopicMonitor(broker, TopicSettings.pick(settings), time.time)) as monitor:
            report = monitor.report()
            if as_json:
                print_result(report.as_dict(), as_json)
            else:
                _print_report(report)
            if page:
                stop, where = stop_on_signal(), MonitoringSettings.pick(settings)
                with serve_monitor(monitor, where.metrics_host, where.metrics_port or 0):
                    while not stop.wait(0.2):  # a signal to another thread does not end a wait
                        pass
    if check and report.status != "ok":
        raise click.exceptions.Exit(1)


def print_lift(lift: Lift) -> None:
    print(lift.summary)
    print_table(lift.rows())


def _print_report(report: Report) -> None:
    from stream_bandit.charts.scales import percent
    from stream_bandit.monitoring.summary import HEADLINES, summary_of

    print(f"{printable(report.name)}: {HEADLINES[report.status].lower()}")
    for finding in report.findings:
        print()
        for lead, text in ((f"{finding.level}:", finding.what), ("", finding.advice)):
            indents: dict[str, Any] = {
                "initial_indent": lead.ljust(9),
                "subsequent_indent": " " * 9,
            }
            print(textwrap.fill(printable(text), _WIDTH, break_on_hyphens=False, **indents))
    if report.figures is None:
        return
    print()
    print_table(summary_of(report.figures))
    if report.figures.lift:
        print()
        print_lift(report.figures.lift)
    if shares := report.figures.telemetry.shares[:_ACTIONS_SHOWN]:
        print()
        print_table(
            [(each.action, percent(each.share), *(each.bounds or "–––")) for each in shares],
            header=("most shown", "share", "low", "expected", "high"),
        )
