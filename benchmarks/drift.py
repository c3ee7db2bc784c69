"""False alarms and detection delays of the learner's drift watch, on a bandit's closed loop.

python -m benchmarks.drift [FIRST_SEED] [SEEDS] [EXAMPLES]
"""

import sys
from dataclasses import replace

import numpy as np

from stream_bandit import Bandit
from stream_bandit.join.counts import Counts
from stream_bandit.model.examples import many_examples
from stream_bandit.telemetry.record import Pulse
from stream_bandit.telemetry.recorder import Recorder

BATCH, ACTIONS, FEATURES = 500, 5, 4
# The usual chance of a reward, and its size.
WORLDS = {
    "clicks, 20%": (0.2, lambda random, n: 1.0),
    "clicks, 1%": (0.01, lambda random, n: 1.0),
    "revenue, 5% lognormal": (0.05, lambda random, n: random.lognormal(4, 1, n)),
}


def alarms(world, model, seed, examples, factor):
    """Detections over `examples` steady ones; then the examples until the change is found."""
    (usual, size), random = world, np.random.default_rng(seed)
    tastes = random.uniform(-0.4, 0.4, (ACTIONS, FEATURES))
    bandit = Bandit(actions=range(ACTIONS), model=model, seed=seed)
    recorder, false_alarms = Recorder(None, 60, lambda: 0.0), 0
    for done in range(BATCH, 2 * examples, BATCH):
        contexts = random.uniform(-1, 1, (BATCH, FEATURES))
        actions = np.array(bandit.choose_many(contexts).actions, int)
        chances = usual * (1 + 0.6 * (tastes[actions] * contexts).sum(axis=1))
        chances *= factor if done > examples else 1
        rewards = (random.random(BATCH) < chances) * size(random, BATCH)
        joined = many_examples(contexts, actions, rewards, None, None, {})
        recorder.learn(bandit, replace(joined, times=np.zeros(BATCH)))
        found = recorder.read(bandit, Counts(), Pulse(at=100)).drift.detections
        if done <= examples:
            false_alarms = found
        elif found > false_alarms:
            return false_alarms, done - examples
    return false_alarms, np.inf


def main(first_seed=100, seeds=5, examples=100_000):
    print(f"{seeds} runs of {examples:,} steady examples, after which rewards halve")
    for model in ("ridge", "fm"):
        for name, world in WORLDS.items():
            runs = [alarms(world, model, first_seed + n, examples, 0.5) for n in range(seeds)]
            false_alarms, delays = zip(*runs, strict=True)
            print(
                f"{model:6}{name:24}false alarms {sum(false_alarms)}, "
                f"found {np.isfinite(delays).sum()}, median after {np.median(delays):,.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
