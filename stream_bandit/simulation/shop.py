"""The simulated shop: items, users with a hidden taste, and the logs that they leave.

It follows the laws of RecoGym (Rohde et al., 2018), which docs/results.md states.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from stream_bandit.simulation.walk import (
    DIMENSIONS,
    Floats,
    Ints,
    Trail,
    click_law,
    view_table,
    walk,
)

Seed = int | Sequence[int]
#: What the logging policy weighs an item by: its share of the user's views, or being viewed at all.
Logger = Literal["share", "viewed"]

_BIAS_DEVIATION = 3.0


@dataclass(frozen=True)
class Visits:
    """Moments at which users are shown items: their shares of views, and their hidden tastes."""

    contexts: csr_array
    tastes: Floats
    users: Ints

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: NDArray[np.integer]) -> Visits:
        return Visits(self.contexts[rows], self.tastes[rows], self.users[rows])


@dataclass(frozen=True)
class Log:
    """Impressions in order of user and time. Those between two views share a row of `visits`."""

    visits: Visits
    visit: Ints
    actions: Ints
    clicks: NDArray[np.uint8]
    propensities: Floats

    def __len__(self) -> int:
        return len(self.visit)

    def __getitem__(self, rows: slice | NDArray[np.integer | np.bool_]) -> Log:
        columns = self.visit[rows], self.actions[rows], self.clicks[rows], self.propensities[rows]
        return Log(self.visits, *columns)

    @property
    def contexts(self) -> csr_array:
        return self.visits.contexts[self.visit]

    @property
    def users(self) -> Ints:
        return self.visits.users[self.visit]

    def in_hindsight(self) -> Log:
        """The same impressions, each with its user's final views in place of those at the time."""
        last = np.flatnonzero(np.diff(self.visits.users, append=-1))
        return Log(self.visits.take(last), self.users, self.actions, self.clicks, self.propensities)


@dataclass(frozen=True)
class Shop:
    """The items: Γ and μ say what users view, β and m what they click.

    >>> shop = Shop.draw(items=10, seed=0)
    >>> log = shop.log(users=100, seed=1, epsilon=0.01)
    >>> log.contexts.shape == (len(log.actions), 10)
    True
    >>> shop.click_rates(shop.visits(3, seed=2).tastes).shape
    (3, 10)
    """

    view_factors: Floats
    view_bias: Floats
    click_factors: Floats
    click_bias: Floats

    @classmethod
    def draw(cls, items: int, seed: Seed) -> Shop:
        return cls._drawn_by(np.random.default_rng(seed), items)

    @classmethod
    def published(cls, items: int) -> Shop:
        """The very items that RecoGym draws with its usual seed."""
        return cls._drawn_by(np.random.RandomState(42), items)

    @classmethod
    def _drawn_by(cls, rng: np.random.Generator | np.random.RandomState, items: int) -> Shop:
        factors = rng.standard_normal((items, DIMENSIONS))
        return cls.viewed_by(factors, _BIAS_DEVIATION * rng.standard_normal(items))

    @classmethod
    def viewed_by(cls, factors: Floats, bias: Floats) -> Shop:
        """The shop with these Γ and μ, where an item is clicked as its partner is viewed."""
        partners = _pair_alike(factors)
        return cls(factors, bias, factors[partners], bias[partners])

    @property
    def items(self) -> int:
        return len(self.view_bias)

    def click_rates(self, tastes: Floats) -> Floats:
        """The true click probability for each taste (rows) and item (columns)."""
        rates: Floats = click_law(tastes @ self.click_factors.T + self.click_bias)
        return rates

    def log(self, users: int, seed: Seed, epsilon: float = 0.0, logger: Logger = "share") -> Log:
        """About 80 impressions for each user. More users with the same seed extend the log."""
        laws = view_table(self.view_factors, self.view_bias), self.click_factors, self.click_bias
        room, shown = users + 100, -1
        while shown < 0:
            trail, rng = _empty_trail(room), np.random.default_rng(seed)
            shown, visits = walk(rng, users, *laws, float(epsilon), logger == "share", trail)
            room *= 2
        starts = trail.start[: visits + 1]
        entries = trail.share[: starts[-1]], trail.item[: starts[-1]], starts
        contexts = csr_array(entries, shape=(visits, self.items))
        seen = Visits(contexts, trail.taste[:visits], trail.user[:visits])
        return Log(seen, trail.visit, trail.action, trail.click, trail.propensity)[:shown]

    def visits(self, count: int, seed: Seed) -> Visits:
        """The moments of `count` impressions, drawn at random from those of many new users."""
        log = self.log(count + 100, seed)
        rows = np.random.default_rng(seed).spawn(1)[0].integers(len(log), size=count)
        return log.visits.take(log.visit[rows])


def logging_chances(contexts: csr_array, epsilon: float, logger: Logger = "share") -> Floats:
    """The logging policy's probability of each item (columns) in each context (rows)."""
    shares = contexts.toarray()
    if logger == "share":
        weights = (1 - epsilon) * shares + epsilon / shares.shape[1]
    else:
        weights = (1 - epsilon) * (shares > 0) + epsilon
    chances: Floats = weights / weights.sum(axis=1, keepdims=True)
    return chances


def _pair_alike(factors: Floats) -> NDArray[np.intp]:
    """Pair items greedily by Γᵢ·Γⱼ. An item that is like none of those left stays alone."""
    likeness = np.triu(factors @ factors.T, 1)
    first, second = np.nonzero(likeness > 0)
    order = np.argsort(-likeness[first, second])
    partners = list(range(len(factors)))
    for i, j in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if partners[i] == i and partners[j] == j:
            partners[i], partners[j] = j, i
    return np.array(partners)


def _empty_trail(users: int) -> Trail:
    impressions, visits, entries = 100 * users, 8 * users, 80 * users
    return Trail(
        visit=np.empty(impressions, np.int32),
        action=np.empty(impressions, np.int32),
        click=np.empty(impressions, np.uint8),
        propensity=np.empty(impressions),
        user=np.empty(visits, np.int32),
        taste=np.empty((visits, DIMENSIONS)),
        start=np.empty(visits + 1, np.int32),
        item=np.empty(entries, np.int32),
        share=np.empty(entries),
    )
