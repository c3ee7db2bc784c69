"""The closed loop: `Bandit.grid` fills each page, and the slots that were seen are learned."""

from typing import Any, NamedTuple

import numpy as np

from stream_bandit.bandit import Bandit
from stream_bandit.model.layout import Floats
from stream_bandit.simulation.home_page import HomePage, Pages, Visitors

#: The visits between two updates of the model.
EPISODE = 200


class Served(NamedTuple):
    pages: Pages
    propensities: Floats  # [visitor, row, position]


def bart(epsilon: float, weighting: str = "ncis") -> dict[str, Any]:
    """The published method: ε-greedy on a factorization machine that knows no position."""
    greedy = {"strategy": "greedy", "floor": epsilon, "weight_cap": 10}
    return {"model": "fm", "weighting": weighting, "position_terms": False} | greedy


def stocked(world: HomePage, **settings: Any) -> Bandit:
    bandit = Bandit(**settings)
    bandit.stock(world.features)
    return bandit


def episodes(world: HomePage, count: int, seed: int) -> list[Visitors]:
    """Every policy meets the same visitors."""
    rng = np.random.default_rng([seed, *b"visits"])
    return [world.visitors(EPISODE, rng) for _ in range(count)]


def serve(
    bandit: Bandit, world: HomePage, visitors: Visitors, progress: float, rows: int | None = None
) -> Served:
    offers, size = world.shelves(progress), (rows or world.layout.rows, world.layout.columns)
    grids = [bandit.grid(context, offers, *size) for context in visitors.contexts]
    numbers: dict[Any, int] = {title: number for number, title in enumerate(world.titles)}
    shelves = np.array([[numbers[shelf.id] for shelf in grid] for grid in grids])
    cards = [card for grid in grids for shelf in grid for card in shelf.cards]
    items = np.array([card.action for card in cards]).reshape(-1, *size)
    propensities = np.array([card.propensity for card in cards]).reshape(-1, *size)
    return Served(Pages(shelves, items), propensities)


def serve_at_random(
    world: HomePage, count: int, progress: float, rng: np.random.Generator
) -> Served:
    layout, offers = world.layout, list(world.shelves(progress).values())
    shelves = rng.random((count, layout.shelves)).argsort()[:, : layout.rows]
    cards = [
        rng.permuted(np.tile(offer, (count, 1)), axis=1)[:, : layout.columns] for offer in offers
    ]
    left = np.array(list(map(len, offers)))[shelves, None] - np.arange(layout.columns)
    return Served(Pages(shelves, np.array(cards)[shelves, np.arange(count)[:, None]]), 1 / left)


def seen_slots(world: HomePage, visitors: Visitors, served: Served, progress: float) -> Any:
    """As keywords of `learn_many` and `as_log`. A slot's candidates are those left for it."""
    pages, offers = served.pages, list(world.shelves(progress).values())
    seen = visits, rows, positions = np.nonzero(visitors.seen)
    shelves, lists = pages.shelves[visits, rows].tolist(), pages.items[visits, rows].tolist()
    before = (cards[:position] for cards, position in zip(lists, positions.tolist(), strict=True))
    return {
        "contexts": [visitors.contexts[visit] for visit in visits.tolist()],
        "actions": pages.items[seen],
        "rewards": world.clicks(visitors, pages)[seen],
        "propensities": served.propensities[seen],
        "candidates": [
            [item for item in offers[shelf] if item not in placed]
            for shelf, placed in zip(shelves, before, strict=True)
        ],
        "shelves": [world.titles[shelf] for shelf in shelves],
        "pages": visits,
        "rows": rows,
        "positions": positions,
    }


def clicks_a_page(world: HomePage, visitors: Visitors, pages: Pages) -> float:
    """The expected number, by the truth."""
    return float(world.chances(visitors, pages).sum()) / len(visitors.contexts)


def run(bandit: Bandit, world: HomePage, visits: list[Visitors]) -> list[float]:
    """Each episode's clicks a page."""
    earned = []
    for number, visitors in enumerate(visits):
        served = serve(bandit, world, visitors, progress := number / len(visits))
        earned.append(clicks_a_page(world, visitors, served.pages))
        bandit.learn_many(**seen_slots(world, visitors, served, progress))
    return earned
