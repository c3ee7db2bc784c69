"""Start-up time and peak memory, each from a process of its own."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.world import Size

_FIRST_DECISION = """
from stream_bandit import Bandit
bandit = Bandit()
bandit.learn({"x": 1}, "a", 1)
bandit.learn({"x": 2}, "a", 0)
bandit.choose({"x": 1})
"""
_FULL_MODEL = """
import sys, numpy as np
from stream_bandit import Bandit
actions, features = map(int, sys.argv[1:])
bandit, random = Bandit(), np.random.default_rng(0)
for _ in range(10):
    contexts = random.normal(size=(actions, features))
    bandit.learn_many(contexts, range(actions), random.normal(size=actions))
bandit.choose(contexts[0])
try:
    # getrusage would report the peak of the parent, which this process was forked from.
    print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
except OSError:
    pass
"""


def first_decision_seconds() -> dict[str, float]:
    """From launching Python to a decision after learning: with an empty cache, then again."""
    seconds = {}
    with tempfile.TemporaryDirectory() as cache:
        for run in ("compiling", "compiled"):
            start = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", _FIRST_DECISION], env=environment, check=True)
            seconds[run] = time.perf_counter() - start
    return seconds


def peak_megabytes(size: Size) -> float | None:
    """Of a whole process with a full model of this size. Known on Linux only."""
    command = [sys.executable, "-c", _FULL_MODEL, str(size.actions), str(size.features)]
    kibibytes = subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
    return int(kibibytes) * 1024 / 1e6 if kibibytes else None
