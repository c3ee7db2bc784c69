"""A study from start to end: the missing jobs, then the tables and the figures."""

import csv
import importlib.util
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from stream_bandit.errors import InputError, quote
from stream_bandit.experiments.runner import forget_result, run_jobs, stored_result, usable_cores
from stream_bandit.experiments.study import Row, Study


class Report(NamedTuple):
    tables: dict[str, list[Row]]
    files: list[Path]
    jobs: int
    #: How many of the jobs an earlier run had done.
    resumed: int
    #: Of all jobs, whenever they ran.
    cpu_seconds: float


def conduct(
    study: Study,
    folder: Path,
    *,
    quick: bool = False,
    figures: bool = True,
    workers: int | None = None,
    redo: str | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Report:
    """Run the jobs that have no result in `folder`, and those whose names match `redo`."""
    if figures and importlib.util.find_spec("matplotlib") is None:
        raise InputError(
            "the figures need matplotlib: run pip install '.[figures]' in a clone, "
            "or give --no-figures"
        )
    jobs, store = study.jobs(quick), folder / "jobs"
    if redo is not None:
        if not (matching := [job for job in jobs if fnmatchcase(job.name, redo)]):
            raise InputError(f"{quote(redo)} matches no job; one is named {jobs[0].name}")
        for job in matching:
            forget_result(job, store)
    missing = [job for job in jobs if stored_result(job, store) is None]
    total, left = sum(job.cost for job in jobs), sum(job.cost for job in missing)
    on_progress(1 - left / total)
    for job in run_jobs(missing, store, workers or usable_cores()):
        left -= job.cost
        on_progress(1 - left / total)

    results = [result for job in jobs if (result := stored_result(job, store))]
    rows = [row for result in results for row in result.rows]
    tables = study.tables(rows)
    files = [_write_csv(table, folder / f"{name}.csv") for name, table in tables.items()]
    files.append(_write_csv(rows, folder / "rows.csv"))
    if figures:
        files += study.draw(rows, folder)
    spent = sum(result.cpu_seconds for result in results)
    return Report(tables, files, len(jobs), len(jobs) - len(missing), spent)


def _write_csv(rows: list[Row], path: Path) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path
