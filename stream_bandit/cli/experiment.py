"""`stream-bandit experiment`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from stream_bandit.cli.options import as_command, json_flag
from stream_bandit.cli.output import print_result, print_table
from stream_bandit.experiments.study import STUDIES, find_study

logger = logging.getLogger(__name__)


@as_command()
@click.argument(
    "study", default="pessimism", help=f"One of {', '.join(STUDIES)}. [default: pessimism]"
)
@click.option("--quick", is_flag=True, help="Run a small part of it.")
@click.option(
    "--out", type=Path, metavar="FOLDER", help="Where results go. [default: results/STUDY]"
)
@click.option("--figures/--no-figures", default=True, help="Draw the figures, with matplotlib.")
@click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="Processes. [default: one for each core]"
)
@click.option("--redo", metavar="GLOB", help="Run the jobs of these names afresh.")
@json_flag
def experiment(
    study: str,
    quick: bool,
    out: Path | None,
    figures: bool,
    workers: int | None,
    redo: str | None,
    as_json: bool,
) -> None:
    """Run a study on simulated users, and write its tables and figures.

    The default is the published study of pessimism. A run that was stopped goes on where it was.

    Examples:
      stream-bandit experiment --quick
      stream-bandit experiment defaults --out results/defaults
    """
    from stream_bandit.experiments.conduct import conduct

    found = find_study(study)
    folder = out or Path("results", f"{study}-quick" if quick else study)
    with _progress_bar(study) as show:
        report = conduct(
            found,
            folder,
            quick=quick,
            figures=figures,
            workers=workers,
            redo=redo,
            on_progress=show,
        )
    values = report._asdict() | {"files": [str(path) for path in report.files]}
    if as_json:
        print_result(values, as_json)
        return
    for name, rows in report.tables.items():
        print(f"{name}:")
        print_table([list(row.values()) for row in rows], list(rows[0]))
        print()
    del values["tables"]
    print_result(values | {"files": f"{len(report.files)} in {folder}"}, as_json)


@contextmanager
def _progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, and elsewhere a line for each tenth."""
    from rich.console import Console
    from rich.progress import Progress

    console, last_tenth = Console(stderr=True), -1
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=1)

        def show(share: float) -> None:
            nonlocal last_tenth
            bar.update(task, completed=share)
            if not console.is_terminal and (tenth := int(round(10 * share, 6))) > last_tenth:
                logger.info("%s: %.0f%% done", title, 100 * share)
                last_tenth = tenth

        yield show
