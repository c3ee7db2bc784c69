"""The time from launching a process to its help, or to its first decision."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping

from benchmarks.rows import Plan, Row

_FIRST_DECISION = """
from stream_bandit import Bandit
bandit = Bandit(seed=0)
for _ in range(20):
    bandit.learn({"x": 1}, "good", 1)
    bandit.learn({"x": 1}, "bad", 0)
print(bandit.choose({"x": 1}).action)
"""


def measure(plan: Plan) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        seconds, done = _launch(["-c", _FIRST_DECISION], 1, environment)
        yield _row("first decision, compiling", seconds, 60, "compiling" in done.stderr)
        seconds, done = _launch(["-c", _FIRST_DECISION], plan.rounds, environment)
        yield _row("first decision", seconds, 1, (done.stdout, done.stderr) == ("good\n", ""))
        seconds, done = _launch(["-m", "stream_bandit.cli", "--help"], plan.rounds, environment)
        yield _row("--help", seconds, 0.3, "replay" in done.stdout)


def _row(work: str, seconds: float, target: float, valid: bool) -> Row:
    return Row(work, "", seconds, valid, target=target, unit=" s", less_is_better=True)


def _launch(
    arguments: list[str], rounds: int, environment: Mapping[str, str]
) -> tuple[float, subprocess.CompletedProcess[str]]:
    """The median seconds, and the last run."""
    seconds, command = [], [sys.executable, *arguments]
    for _ in range(rounds):
        start = time.perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), done
