"""The share of CPU time that telemetry adds to learning, at 100 actions and 32 features.

python -m benchmarks.telemetry [SECONDS_FOR_EACH_CASE] [MODEL]
"""

import sys
import time
from dataclasses import replace

import numpy as np

from stream_bandit import Bandit
from stream_bandit.join.counts import Counts
from stream_bandit.model.examples import many_examples
from stream_bandit.telemetry.record import Pulse
from stream_bandit.telemetry.recorder import Recorder

PUBLISH_EVERY = 0.5


def batch_of(rows, random):
    columns = random.normal(size=(rows, 32)), random.integers(100, size=rows), random.random(rows)
    return replace(many_examples(*columns, None, None, {}), times=np.zeros(rows))


def overhead(model, rows, seconds):
    """Two bandits learn the same batches in turn. The recorder's clock is its own CPU time."""
    random, clock = np.random.default_rng(0), time.thread_time
    batches = [batch_of(rows, random) for _ in range(20)]
    plain, watched = Bandit(model=model), Bandit(model=model)
    without = with_it = read_at = 0.0
    recorder = Recorder(None, 60, lambda: clock() - without)
    warm = Recorder(None, 60, lambda: 0.0)
    for _ in range(2):  # loads the kernels and River
        plain.learn_valid(first := batch_of(20_000, random))
        warm.learn(watched, first)
        warm.read(watched, Counts(), Pulse(at=100))
    while with_it < seconds:
        for batch in batches:
            started = clock()
            plain.learn_valid(batch)
            without += (between := clock()) - started
            recorder.learn(watched, batch)
            if with_it - read_at >= PUBLISH_EVERY:
                read_at = with_it
                recorder.read(watched, Counts(), Pulse(at=1e9))
            with_it += clock() - between
    return with_it / without - 1


if __name__ == "__main__":
    for model in sys.argv[2:] or ("ridge", "fm"):
        for rows in (50, 5_000):
            share = overhead(model, rows, float(sys.argv[1]) if sys.argv[1:] else 5)
            print(f"{model:6}batches of {rows:<6,}{share:+.1%}", flush=True)
