"""The loop of the page demo: fill a grid, report the cards that are seen, let clicks come late."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from stream_bandit.simulation.demo_loop import SLOWEST_CLICK_TICKS, TICKS_PER_PERIOD
from stream_bandit.simulation.home_page import HomePage, Pages

VISITORS_PER_TICK = 20


class PageFront(Protocol):
    """Where the home page meets a learner."""

    client: Any

    def tick(self) -> None: ...


@dataclass(frozen=True)
class PagePeriod:
    """The expected clicks on a page for a period's visitors, and how many have come in all."""

    visitors: int
    bandit: float
    random: float
    fixed: float


def run_page_demo(front: PageFront, periods: int, seed: int) -> Iterator[PagePeriod]:
    world, rng = HomePage(seed), np.random.default_rng(seed)
    clicks_due: dict[int, list[Any]] = defaultdict(list)
    size = TICKS_PER_PERIOD * VISITORS_PER_TICK
    for period in range(periods):
        clicks = np.zeros(3)
        for now in range(period * TICKS_PER_PERIOD, (period + 1) * TICKS_PER_PERIOD):
            for slot in clicks_due.pop(now, []):
                front.client.reward(slot)
            progress = now / (periods * TICKS_PER_PERIOD)
            visitors = world.visitors(VISITORS_PER_TICK, rng)
            pages, slots = _serve(front.client, world, visitors.contexts, progress, now)
            for slot in slots[visitors.seen]:
                front.client.shown(slot)
            for slot in slots[world.clicks(visitors, pages) > 0]:
                clicks_due[now + 1 + int(rng.integers(SLOWEST_CLICK_TICKS))].append(slot)
            rivals = _shuffled(world, progress, rng), world.editors_pages(len(slots), progress)
            clicks += [world.chances(visitors, each).sum() for each in (pages, *rivals)]
            front.tick()
        yield PagePeriod((period + 1) * size, *(clicks / size).tolist())


def _serve(
    client: Any, world: HomePage, contexts: list[Any], progress: float, now: int
) -> tuple[Pages, Any]:
    """The visitors' pages, and the id of each slot."""
    shelves = {
        title: {item: world.features[item] for item in items}
        for title, items in world.shelves(progress).items()
    }
    size = world.layout.rows, world.layout.columns
    grids = [
        client.grid(context, shelves, *size, id=f"{now}-{visitor}", shown=False)
        for visitor, context in enumerate(contexts)
    ]
    pages = Pages(
        np.array([[world.titles.index(shelf.id) for shelf in grid] for grid in grids]),
        np.array([[[card.action for card in shelf.cards] for shelf in grid] for grid in grids]),
    )
    return pages, np.array([[[card.id for card in row.cards] for row in grid] for grid in grids])


def _shuffled(world: HomePage, progress: float, rng: np.random.Generator) -> Pages:
    offers, layout = list(world.shelves(progress).values()), world.layout
    shelves = [rng.permutation(len(offers))[: layout.rows] for _ in range(VISITORS_PER_TICK)]
    items = [[rng.permutation(offers[at])[: layout.columns] for at in page] for page in shelves]
    return Pages(np.array(shelves), np.array(items))
