"""Work in a process of its own, so that its peak memory is its own."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def run_alone[T](work: Callable[..., T], *arguments: Any) -> tuple[T, float | None]:
    """The result, and the process's peak in megabytes, which is known on Linux only."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result(), process.submit(_peak).result()


def _peak() -> float | None:
    # getrusage would report the peak of the parent, which this process was forked from.
    if not (status := Path("/proc/self/status")).exists():
        return None
    return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
