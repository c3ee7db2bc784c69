"""The factorization machine beside River's and Vowpal Wabbit, and pages from a large catalogue."""

import argparse
import json
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from stream_bandit import Bandit

ROWS, RIVER_ROWS, WABBIT_ROWS = 50_000, 300, 500
MENU, SLOTS, CATALOGUE = 20, 4, 100_000


class Log:
    """Contexts of 5 categories and 5 numbers, and items with 2 categories and a number."""

    def __init__(self, rows: int, items: int) -> None:
        rng = np.random.default_rng(0)
        categories, numbers = rng.integers(10, size=(rows, 5)), rng.normal(size=(rows, 5))
        self.contexts = [
            {f"c{at}": f"v{value}" for at, value in enumerate(chosen)}
            | {f"x{at}": value for at, value in enumerate(drawn)}
            for chosen, drawn in zip(categories.tolist(), numbers.tolist(), strict=True)
        ]
        self.features = {
            item: {"genre": f"g{item % 7}", "maker": f"m{item % 997}", "price": item % 83 / 83}
            for item in range(items)
        }
        self.items = (np.arange(rows) % items).tolist()
        self.clicks = (rng.random(rows) < 0.1).astype(float).tolist()
        self.rows = list(zip(self.contexts, self.items, self.clicks, strict=True))

    def bandit(self) -> Bandit:
        bandit = Bandit(model="fm", seed=0)
        bandit.stock(self.features)
        return bandit


def ours(log: Log) -> dict[str, Callable[[], int]]:
    bandit, menu = log.bandit(), list(range(MENU))

    def learn_many() -> int:
        bandit.learn_many(log.contexts, log.items, log.clicks)
        bandit.refit()
        return ROWS

    def learn() -> int:
        for row in log.rows[:2_048]:
            bandit.learn(*row)
        bandit.refit()
        return 2_048

    def choose() -> int:
        return len([bandit.choose(each, menu) for each in log.contexts[:500]])

    def rank() -> int:
        return len([bandit.rank(each, SLOTS, menu) for each in log.contexts[:500]])

    return {"learn_many": learn_many, "learn": learn, "choose": choose, "rank": rank}


def river(log: Log) -> dict[str, Callable[[], int]]:
    from river.facto import FMClassifier

    model = FMClassifier(n_factors=15, seed=0)
    rows = [
        (context | log.features[item] | {"item": str(item)}, bool(click))
        for context, item, click in log.rows[:RIVER_ROWS]
    ]
    return {"learn": lambda: len([model.learn_one(*row) for row in rows])}


def _text(features: dict) -> str:
    pairs = features.items()
    return " ".join(f"{key}{'=' if type(value) is str else ':'}{value}" for key, value in pairs)


def wabbit(log: Log) -> dict[str, Callable[[], int]]:
    """Its examples are written beforehand. A page of `--ccb_explore_adf` counts as SLOTS rows."""
    from vowpalwabbit import Workspace

    single = Workspace("--cb_explore_adf -q UA --quiet")
    paged = Workspace("--ccb_explore_adf -q UA --quiet")
    menu = [f"|Action a{item} {_text(log.features[item])}" for item in range(MENU)]
    asks, lessons, page_asks, page_lessons = [], [], [], []
    for context, item, click in log.rows[:WABBIT_ROWS]:
        asks.append([f"shared |User {_text(context)}", *menu])
        lessons.append(list(asks[-1]))
        lessons[-1][1 + item] = f"0:{-click}:{1 / MENU} {menu[item]}"
        page = [f"ccb {asks[-1][0]}", *(f"ccb action {line}" for line in menu)]
        page_asks.append(page + ["ccb slot |"] * SLOTS)
        slots = (f"ccb slot {(item + at) % MENU}:{-click}:{1 / MENU} |" for at in range(SLOTS))
        page_lessons.append([*page, *slots])
    return {
        "cb learn": lambda: len([single.learn(each) for each in lessons]),
        "cb choose": lambda: len([single.predict(each) for each in asks]),
        "ccb learn": lambda: SLOTS * len([paged.learn(each) for each in page_lessons]),
        "ccb rank": lambda: len([paged.predict(each) for each in page_asks]),
    }


def rates(rounds: int) -> dict[str, float]:
    """Rows or decisions for each second of CPU, interleaved. The first round only warms up."""
    log = Log(ROWS, MENU)
    calls = {
        f"{make.__name__} {name}": call
        for make in (ours, river, wabbit)
        for name, call in make(log).items()
    }
    found: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds + 1):
        for name, call in calls.items():
            start = time.process_time()
            found[name].append(call() / (time.process_time() - start))
    return {name: statistics.median(each[1:]) for name, each in found.items()}


def catalogue() -> dict[str, float]:
    """Every item is stocked, learned and offered. The memory is the whole process's peak."""
    log, rng = Log(1_000, CATALOGUE), np.random.default_rng(0)
    bandit = log.bandit()
    log.features.clear()
    for items in np.arange(CATALOGUE).reshape(-1, 1_000).tolist():
        bandit.learn_many(log.contexts, items, log.clicks)
        bandit.choose({}, items)
    draws = [rng.choice(CATALOGUE, (10, 100), replace=False) for _ in range(200)]
    figures, context = {}, log.contexts[0]
    for name, offers in ("recurring", draws[:1] * 200), ("ever other", draws):
        grids = _milliseconds(
            lambda shelves: bandit.grid(context, shelves, 10, 10),
            (dict(enumerate(each.tolist())) for each in offers),
        )
        menus = (each.ravel().tolist() for each in offers)
        figures[f"ms for a 10 × 10 grid, 1,000 {name} items"] = grids
        figures[f"ms to choose, 1,000 {name} items"] = _milliseconds(
            lambda menu: bandit.choose(context, menu), menus
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return figures | {"MB with 100,000 items": peak}


def _milliseconds(call: Callable[..., object], arguments: Iterable[object]) -> float:
    times = []
    for argument in arguments:
        start = time.process_time()
        call(argument)
        times.append(time.process_time() - start)
    return 1e3 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    # Twice, each in a fresh process, so that the compiler's memory is not counted.
    for _ in range(2):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            figures = pool.submit(catalogue).result()
    speeds = rates(options.rounds)
    figures |= {f"{name}, a second": rate for name, rate in speeds.items()}
    for call in ("learn_many", "learn"):
        figures[f"{call} over River"] = speeds[f"ours {call}"] / speeds["river learn"]
    lines = (f"{name:<50}{value:>14,.2f}" for name, value in figures.items())
    print(json.dumps(figures) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()
