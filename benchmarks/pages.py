"""Time a 10 × 10 grid from 1,000 candidates: `python -m benchmarks.pages [MODEL ...]`."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from stream_bandit import Bandit

ITEMS, SHELVES, EXAMPLES, CALLS = 1_000, 10, 50_000, 100


def milliseconds(call: Callable[[Any], object], contexts: list[Any]) -> float:
    """The median CPU time of a call."""
    call(contexts[0])
    times = []
    for context in contexts:
        start = time.thread_time()
        call(context)
        times.append(time.thread_time() - start)
    return 1000 * statistics.median(times)


def main(models: list[str]) -> None:
    rng = np.random.default_rng(0)
    ids = [f"item-{item}" for item in range(ITEMS)]
    features = {item: {"genre": f"genre-{rng.integers(20)}", "buzz": rng.normal()} for item in ids}
    contexts = [
        {"segment": f"segment-{rng.integers(8)}", "a": rng.normal(), "b": rng.normal()}
        for _ in range(EXAMPLES)
    ]
    shown = rng.integers(ITEMS, size=EXAMPLES)
    clicks = rng.random(EXAMPLES) < rng.beta(2, 18, ITEMS)[shown]
    shelves = {f"shelf-{shelf}": ids[shelf::SHELVES] for shelf in range(SHELVES)}
    described = {shelf: {item: features[item] for item in own} for shelf, own in shelves.items()}
    print("| model | strategy | request | ms |\n|---|---|---|--:|")
    for model in models:
        for strategy in ("auto", "thompson"):
            bandit = Bandit(model=model, strategy=strategy, seed=0)
            bandit.stock(features)
            bandit.learn_many(
                contexts,
                [ids[item] for item in shown],
                clicks,
                shelves=[f"shelf-{item % SHELVES}" for item in shown],
                positions=rng.integers(10, size=EXAMPLES),
            )
            grid = partial(bandit.grid, rows=10, columns=10)
            calls = {"grid of ids": partial(grid, shelves=shelves)}
            if strategy == "auto":
                calls["with `unique`"] = partial(grid, shelves=shelves, unique=True)
                calls["with features in the request"] = partial(grid, shelves=described)
                calls["all 1,000 on each shelf"] = partial(
                    grid, shelves=dict.fromkeys(shelves, ids)
                )
                calls["list of 10"] = partial(bandit.rank, k=10, candidates=ids)
            for name, call in calls.items():
                taken = milliseconds(call, contexts[:CALLS])
                print(f"| {model} | {strategy} | {name} | {taken:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["ridge", "fm"])
