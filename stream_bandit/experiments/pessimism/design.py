"""The two settings of the study, and the logs of one series of A/B tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stream_bandit.experiments.truth import Truth
from stream_bandit.simulation.shop import Log, Logger, Shop

_SEED = 20_230_201


@dataclass(frozen=True)
class Setting:
    #: The choices for λ, in rising order.
    ridges: tuple[float, ...]
    logger: Logger
    #: Whether a training row carries the user's final views, not those at the time.
    hindsight: bool
    #: Whether each run draws a shop of its own, or all use the published one.
    fresh_shops: bool


_PUBLISHED_RIDGES = (0.01, 0.1, 0.5, 1.0, 2.5, 5.0, 7.5, 10.0, 12.5, 15.0)
SETTINGS = {
    "authors": Setting(_PUBLISHED_RIDGES, "viewed", hindsight=True, fresh_shops=False),
    "honest": Setting(
        (*_PUBLISHED_RIDGES, 30, 100, 300, 1e3, 3e3, 1e4),
        "share",
        hindsight=False,
        fresh_shops=True,
    ),
}


class Series(NamedTuple):
    """One shop and one log, of which each A/B test learns the first so many users."""

    log: Log
    truth: Truth

    def additions(self, sizes: Sequence[int]) -> Iterator[tuple[int, Log]]:
        """Each number of users, and the rows that it adds to the one before."""
        ends = np.searchsorted(self.log.users, sizes).tolist()
        for users, start, end in zip(sizes, [0, *ends], ends, strict=False):
            yield users, self.log[start:end]


@lru_cache(maxsize=1)
def draw_series(setting: str, items: int, epsilon: float, run: int, users: int) -> Series:
    laws = SETTINGS[setting]
    shop = Shop.draw(items, (_SEED, items, run, 1)) if laws.fresh_shops else Shop.published(items)
    log = shop.log(users, (_SEED, items, run, 2), epsilon, laws.logger)
    truth = Truth.of(shop, (_SEED, items, run, 3))
    return Series(log.in_hindsight() if laws.hindsight else log, truth)
