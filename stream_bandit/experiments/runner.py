"""Run a study's jobs on several cores, keeping each result so that a run can be resumed."""

import json
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import NamedTuple

from stream_bandit.errors import OperationError
from stream_bandit.experiments.study import Job, Row

_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class Result(NamedTuple):
    rows: list[Row]
    cpu_seconds: float


def stored_result(job: Job, folder: Path) -> Result | None:
    """The job's result, unless it is missing, damaged, or from other arguments."""
    try:
        stored = json.loads(_path(job, folder).read_bytes())
        if stored["arguments"] != json.loads(json.dumps(dict(job.arguments))):
            return None
        return Result([{**job.arguments, **row} for row in stored["rows"]], stored["cpu_seconds"])
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return None


def forget_result(job: Job, folder: Path) -> None:
    _path(job, folder).unlink(missing_ok=True)


def run_jobs(jobs: Sequence[Job], folder: Path, workers: int) -> Iterator[Job]:
    """Yield each job once its result is stored."""
    folder.mkdir(parents=True, exist_ok=True)
    if (workers := min(workers, len(jobs))) <= 1:
        for job in jobs:
            yield _run(job, folder)
        return
    for variable in _BLAS_THREADS:  # the workers inherit these, and each has but one core
        os.environ.setdefault(variable, "1")
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _end_with_parent)
    try:
        for future in as_completed([pool.submit(_run, job, folder) for job in jobs]):
            yield future.result()
    except BrokenProcessPool:
        raise OperationError(
            "a worker was killed, perhaps for lack of memory; run again with fewer --workers"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _path(job: Job, folder: Path) -> Path:
    return folder / f"{job.name}.json"


def _run(job: Job, folder: Path) -> Job:
    start = time.process_time()
    rows = job.function(**job.arguments)
    spent = time.process_time() - start
    stored = {"arguments": dict(job.arguments), "cpu_seconds": spent, "rows": rows}
    _path(job, folder).write_text(json.dumps(stored), encoding="utf-8")
    return job


def _end_with_parent() -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker without a traceback
    threading.Thread(target=wait, daemon=True).start()
