"""The loop of the demo: show a product, let the click come late, and count against others."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from stream_bandit.simulation.demo_visitors import PRODUCTS, Visitor

# Time passes in ticks. The slowest click leaves room for a late tick within the window.
WINDOW_TICKS = 10
SLOWEST_CLICK_TICKS = 6
VISITORS_PER_TICK = 100
TICKS_PER_PERIOD = 15


class Storefront(Protocol):
    """Where the shop meets a learner."""

    def show(self, context: dict[str, Any], products: Sequence[str]) -> tuple[Any, str]:
        """Return the impression's id and the product."""

    def click(self, impression: Any) -> None: ...

    def tick(self) -> None: ...


@dataclass(frozen=True)
class Period:
    """The click rates of a period's visitors, and how many have come since the start."""

    visitors: int
    bandit: float
    random: float
    best: float


def run_demo(storefront: Storefront, periods: int, seed: int) -> Iterator[Period]:
    rng = random.Random(seed)
    clicks_due: dict[int, list[Any]] = defaultdict(list)
    size = TICKS_PER_PERIOD * VISITORS_PER_TICK
    for period in range(periods):
        by_bandit = by_random = by_best = 0
        for now in range(period * TICKS_PER_PERIOD, (period + 1) * TICKS_PER_PERIOD):
            for impression in clicks_due.pop(now, []):
                storefront.click(impression)
            for visitor in [Visitor.arriving(rng) for _ in range(VISITORS_PER_TICK)]:
                impression, product = storefront.show(visitor.context, PRODUCTS)
                if visitor.clicks(product):
                    by_bandit += 1
                    delay = 1 + int(visitor.slowness * SLOWEST_CLICK_TICKS)
                    clicks_due[now + delay].append(impression)
                by_random += visitor.clicks(rng.choice(PRODUCTS))
                by_best += visitor.clicks(max(PRODUCTS, key=visitor.click_chance))
            storefront.tick()
        yield Period((period + 1) * size, by_bandit / size, by_random / size, by_best / size)
