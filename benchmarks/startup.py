"""The peak memory of a process that has started and filled a model."""

import subprocess
import sys

from benchmarks.world import Size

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


def peak_megabytes(size: Size) -> float | None:
    """Of a whole process with a full model of this size. Known on Linux only."""
    command = [sys.executable, "-c", _FULL_MODEL, str(size.actions), str(size.features)]
    kibibytes = subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
    return int(kibibytes) * 1024 / 1e6 if kibibytes else None
