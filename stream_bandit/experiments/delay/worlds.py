"""Worlds with known expected rewards. Every policy meets the same visitors with the same luck."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from stream_bandit.errors import InputError
from stream_bandit.features.batch import ContextBatch
from stream_bandit.model.layout import Floats
from stream_bandit.simulation.shop import Shop, logging_chances

Actions = NDArray[np.int64]
Rows = slice | NDArray[np.int64]
Random = np.random.Generator

# The length of the warm-start log, as a share of the horizon.
WARM_SHARE = 0.25


class Visitors(NamedTuple):
    """A row for each visitor; `rates` and `habits` have a column for each action."""

    contexts: Any  # a dense or sparse matrix
    rates: Floats  # the chance of a click
    habits: Floats  # the chances under the skewed policy that wrote the warm-start log


class Log(NamedTuple):
    contexts: Any
    actions: Actions
    rewards: Floats


@dataclass(frozen=True)
class World:
    """One horizon of visitors. A visitor clicks on any action whose rate is above their luck."""

    contexts: Any
    rates: Floats
    luck: Floats
    warm_log: Log | None

    @property
    def actions(self) -> int:
        return int(self.rates.shape[1])

    def __len__(self) -> int:
        return len(self.luck)

    def cold(self) -> Self:
        return replace(self, warm_log=None)

    def expected(self, rows: Rows, actions: Actions) -> Floats:
        rates: Floats = self.rates[rows][np.arange(len(actions)), actions]
        return rates

    def rewards(self, rows: Rows, actions: Actions) -> Floats:
        return (self.luck[rows] < self.expected(rows, actions)).astype(np.float64)

    def ticks(self, count: int) -> list[Tick]:
        """The visitors in `count` groups that arrive one after the other."""
        edges = np.linspace(0, len(self), count + 1).astype(int).tolist()
        groups = map(slice, edges[:-1], edges[1:], strict=True)
        return [Tick(rows, ContextBatch.build(self.contexts[rows])[0]) for rows in groups]


class Tick(NamedTuple):
    rows: slice
    contexts: ContextBatch


class Recipe(NamedTuple):
    name: str
    horizon: int  # in visitors
    visitors: Callable[[int, Random], Visitors]

    @property
    def slug(self) -> str:
        return self.name.replace(",", "").replace(" ", "-")

    def draw(self, seed: int | Sequence[int]) -> World:
        random, warm = np.random.default_rng(seed), round(WARM_SHARE * self.horizon)
        contexts, rates, habits = self.visitors(warm + self.horizon, random)
        luck = random.random(len(rates))
        shown = (habits[:warm].cumsum(axis=1)[:, :-1] < random.random((warm, 1))).sum(axis=1)
        clicks = luck[:warm] < rates[np.arange(warm), shown]
        log = Log(contexts[:warm], shown, clicks.astype(np.float64))
        return World(contexts[warm:], rates[warm:], luck[warm:], log)


def shop(items: int, count: int, random: Random) -> Visitors:
    """Clicks near 1%. The log showed users the items that they had viewed."""
    store = Shop.draw(items, int(random.integers(2**32)))
    visits = store.visits(count, int(random.integers(2**32)))
    habits = logging_chances(visits.contexts, epsilon=0.01)
    return Visitors(visits.contexts, store.click_rates(visits.tastes), habits)


def news(articles: int, traits: int, count: int, random: Random) -> Visitors:
    """Clicks near 10%, logistic in an article's appeal and in the reader's numeric traits."""
    contexts = random.normal(size=(count, traits))
    slopes = random.normal(0, 0.6 / np.sqrt(traits), (traits, articles))
    rates = expit(random.normal(-2.5, 0.5, articles) + contexts @ slopes)
    return Visitors(contexts, rates, _favouritism(rates, random))


def adverts(banners: int, count: int, random: Random) -> Visitors:
    """Clicks near 3%. Three categories matter much for all banners alike, and less for each."""
    fields = [np.eye(size)[random.choice(size, count, p=_zipf(size, 1))] for size in (3, 4, 6)]
    contexts = np.hstack(fields)
    slopes = random.normal(0, 0.4, (13, 1)) + random.normal(0, 0.15, (13, banners))
    rates = expit(random.normal(-3.7, 0.5, banners) + contexts @ slopes)
    return Visitors(contexts, rates, _favouritism(rates, random))


def labelling(load: Callable[[], tuple[Any, Any]], count: int, random: Random) -> Visitors:
    """Rows of a data set, drawn with replacement and unscaled. The right label earns 1."""
    features, labels = load()
    classes, codes = np.unique(labels, return_inverse=True)
    rows = random.integers(len(codes), size=count)
    rates = np.eye(len(classes))[codes[rows]]
    return Visitors(np.asarray(features, np.float64)[rows], rates, _favouritism(rates, random))


def _digits() -> tuple[Any, Any]:
    """UCI's Optical Recognition of Handwritten Digits (Alpaydin and Kaynak), from scikit-learn."""
    digits = _data_sets("sklearn").load_digits()
    return digits.data, digits.target


def _segments() -> tuple[Any, Any]:
    """UCI's Statlog Image Segmentation, from River."""
    rows = list(_data_sets("river").ImageSegments())
    return [list(features.values()) for features, _ in rows], [label for _, label in rows]


def _data_sets(package: str) -> Any:
    try:
        return importlib.import_module(f"{package}.datasets")
    except ImportError:
        raise InputError(
            f"a world's data set comes with {package}: run pip install '.[datasets]' in a clone, "
            "or give --quick"
        ) from None


def _zipf(count: int, exponent: float) -> Floats:
    weights: Floats = np.arange(1.0, count + 1) ** -exponent
    return weights / float(weights.sum())


def _favouritism(rates: Floats, random: Random) -> Floats:
    """A few actions, picked with no regard to merit, get most of the traffic."""
    return np.broadcast_to(random.permutation(_zipf(rates.shape[1], 2)), rates.shape)


# The defaults were set on these worlds…
TUNING = (
    Recipe("shop, 10 items", 100_000, partial(shop, 10)),
    Recipe("news, 30 articles", 30_000, partial(news, 30, 6)),
    Recipe("adverts, 12 banners", 30_000, partial(adverts, 12)),
    Recipe("image segments", 3_000, partial(labelling, _segments)),
)
# …and these played no part.
CONFIRMING = (
    Recipe("shop, 25 items", 100_000, partial(shop, 25)),
    Recipe("news, 15 articles", 20_000, partial(news, 15, 10)),
    Recipe("adverts, 40 banners", 50_000, partial(adverts, 40)),
    Recipe("digits", 4_000, partial(labelling, _digits)),
)
RECIPES = {recipe.name: recipe for recipe in (*TUNING, *CONFIRMING)}
