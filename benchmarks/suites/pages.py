"""Grids, and the factorization machine beside River's and Vowpal Wabbit."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks import factors
from benchmarks.alone import run_alone
from benchmarks.rows import Plan, Row, rates
from stream_bandit import Bandit

SHELVES, CANDIDATES, LARGE_CATALOGUE, CALLS = 10, 1_000, 100_000, 30
MOST_MILLISECONDS, MOST_MEGABYTES = 2.0, 500
GRID = "10 × 10 of 1,000"


class Shop:
    """A bandit that has learned 50,000 slots, of items with a category and a number."""

    def __init__(self, model: str, items: int, seed: int, strategy: str = "auto") -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.ids = [f"item-{item}" for item in range(items)]
        self.bandit = Bandit(model=model, strategy=strategy, seed=seed)
        self.bandit.stock(
            {item: {"genre": f"g{rng.integers(20)}", "buzz": rng.normal()} for item in self.ids}
        )
        self.contexts = [
            {"segment": f"segment-{rng.integers(8)}", "a": rng.normal(), "b": rng.normal()}
            for _ in range(10_000)
        ]
        shown, appeal = rng.permutation(max(items, 50_000)) % items, rng.beta(2, 18, items)
        for part in shown.reshape(-1, len(self.contexts)):
            self.bandit.learn_many(
                self.contexts,
                [self.ids[item] for item in part],
                rng.random(len(part)) < appeal[part],
                shelves=[f"shelf-{item % SHELVES}" for item in part],
                positions=rng.integers(10, size=len(part)),
            )

    def shelves(self, candidates: int = CANDIDATES) -> dict[str, list[str]]:
        drawn = self.rng.choice(len(self.ids), (SHELVES, candidates // SHELVES), replace=False)
        return {f"shelf-{at}": [self.ids[item] for item in own] for at, own in enumerate(drawn)}

    def described(self) -> dict[str, dict[str, Any]]:
        features = self.bandit.catalogue
        return {key: {item: features[item] for item in own} for key, own in self.shelves().items()}

    def time_grids(self, offer: Callable[[], Any], unique: bool = False) -> tuple[float, bool]:
        """Median milliseconds, and whether a page's propensities are those of its distribution."""
        seconds = []
        for context in self.contexts[:CALLS]:
            shelves, start = offer(), time.perf_counter()
            page = self.bandit.grid(context, shelves, 10, 10, unique=unique)
            seconds.append(time.perf_counter() - start)
        plain = {shelf: list(own) for shelf, own in shelves.items()}
        exact = self.bandit.pages(context, plain, 10, 10, unique=unique).propensities(
            [(shelf.id, [card.action for card in shelf.cards]) for shelf in page]
        )
        told = [[shelf.propensity, *(card.propensity for card in shelf.cards)] for shelf in page]
        return 1e3 * statistics.median(seconds), exact.shape == (10, 11) and np.allclose(
            told, exact, 1e-4
        )


def measure(plan: Plan) -> Iterator[Row]:
    for model in ("ridge", "fm"):
        yield from _grids(model, plan.seed)
    Shop("fm", CANDIDATES, plan.seed).bandit.choose({})  # so that nothing is left to compile
    (taken, valid), peak = run_alone(_from_a_large_catalogue, plan.seed)
    yield _grid_row("fm grid, other items of 100,000 each time", taken, valid, peak)
    if peak:
        yield Row("fm catalogue", "100,000 items", peak, valid, {}, MOST_MEGABYTES, " MB", True)
    yield from _beside_peers(plan)


def _grid_row(work: str, taken: float, valid: bool, peak: float | None = None) -> Row:
    return Row(work, GRID, taken, valid, {}, MOST_MILLISECONDS, " ms", True, peak)


def _grids(model: str, seed: int) -> Iterator[Row]:
    shop = Shop(model, CANDIDATES, seed)
    usual, valid = shop.time_grids(shop.shelves)
    yield _grid_row(f"{model} grid", usual, valid)
    yield _grid_row(f"{model} grid, unique", *shop.time_grids(shop.shelves, unique=True))
    yield _grid_row(f"{model} grid, features in the request", *shop.time_grids(shop.described))
    shop = Shop(model, CANDIDATES, seed, "thompson")
    yield _grid_row(f"{model} grid, Thompson", *shop.time_grids(shop.shelves))
    shop = Shop(model, 10 * CANDIDATES, seed)
    taken, valid = shop.time_grids(partial(shop.shelves, 10 * CANDIDATES))
    work = f"×10 candidates, {model} grid"
    yield Row(work, "10 × 10 of 10,000", taken / usual / 10, valid, {}, 1.5, "x", True)


def _from_a_large_catalogue(seed: int) -> tuple[float, bool]:
    shop = Shop("fm", LARGE_CATALOGUE, seed)
    for first in range(0, LARGE_CATALOGUE, CANDIDATES):
        shop.bandit.choose({}, shop.ids[first : first + CANDIDATES])
    return shop.time_grids(shop.shelves)


def _beside_peers(plan: Plan) -> Iterator[Row]:
    log = factors.Log(plan.seed)
    for work, (target, entrants) in factors.races(log).items():
        rates(1, {name: each.work for name, each in entrants.items()})
        speeds = rates(plan.rounds, {name: each.work for name, each in entrants.items()})
        valid = all(each.has_learned() for each in entrants.values())
        ours = speeds.pop(factors.OURS)
        yield Row(work, f"{factors.MENU} items", ours, valid, speeds, target)
