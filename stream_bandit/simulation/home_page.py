"""A simulated home page with known truth: shelves of cards, each shelf under an explanation.

A card that is seen is clicked with the chance attention(row, position) · σ(appeal), where

    appeal = base + the item's quality + taste · the item's traits
             + the explanation's pull on the user + the fit of explanation and item.

Contexts show only a part of a user's taste, and features only a part of an item's traits and
quality. Attention multiplies the chance, where reward models add to a logit.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from stream_bandit.model.layout import Floats

Places = NDArray[np.int64]

#: The seeds of the worlds that settings may be tuned on, and of those kept for reports.
TUNING_WORLDS, REPORTING_WORLDS = range(1000), range(1000, 2000)
_TRAITS, _SHOWN_TRAITS, _SEGMENTS, _GENRES = 6, 2, 8, 10
_DEVICES = ("phone", "desktop")


@dataclass(frozen=True)
class Layout:
    items: int = 120
    shelves: int = 6
    preselected: int = 16  # items for each shelf
    rows: int = 3
    columns: int = 4
    late_share: float = 0.25  # of each shelf's items: they arrive in the course of the run


class Visitors(NamedTuple):
    contexts: list[dict[str, Any]]
    tastes: Floats  # [visitor, trait]
    pulls: Floats  # [visitor, shelf]
    seen: NDArray[np.bool_]  # [visitor, row, position]: how far each will scroll
    luck: Floats  # [visitor, row, position]: a click is luck below the chance


class Pages(NamedTuple):
    """Shelves and items are numbered from 0. An item's number is its id."""

    shelves: Places  # [visitor, row]
    items: Places  # [visitor, row, position]


class HomePage:
    """The seed also draws how much each effect matters, so that worlds differ in kind.

    >>> world, rng = HomePage(0), np.random.default_rng(0)
    >>> visitors = world.visitors(100, rng)
    >>> world.clicks(visitors, world.editors_pages(100, progress=0)).shape
    (100, 3, 4)
    """

    def __init__(self, seed: int, layout: Layout | None = None) -> None:
        self.layout = layout = layout or Layout()
        rng = np.random.default_rng([seed, *b"home page"])
        self.titles = [f"shelf-{shelf}" for shelf in range(layout.shelves)]
        self._base = rng.uniform(-3.6, -2.4)
        genres = self._draw_items(rng)
        self._draw_shelves(rng, genres)
        self._segment_tastes = rng.normal(size=(_SEGMENTS, _TRAITS))
        self._segment_shares = rng.dirichlet(np.full(_SEGMENTS, 4.0))
        rows, positions = np.ogrid[: layout.rows, : layout.columns]
        self._attention = (1.0 + rows) ** -rng.uniform(0.2, 0.7)
        self._attention = self._attention * (1.0 + positions) ** -rng.uniform(0.3, 0.9)
        self._scrolls_down, self._scrolls_right = rng.uniform(0.65, 0.9, 2)
        #: What editors think of each item's quality.
        self.editors_view = self._quality + rng.normal(0, 0.7, layout.items)

    def _draw_items(self, rng: np.random.Generator) -> Places:
        count = self.layout.items
        genres, buzz = rng.integers(_GENRES, size=count), rng.normal(size=count)
        visible = rng.uniform(0.3, 0.7)  # the share of the variance that features can explain

        def blend(shown: Floats) -> Floats:
            hidden = rng.normal(size=shown.shape)
            mixed: Floats = visible**0.5 * shown + (1 - visible) ** 0.5 * hidden
            return mixed

        traits = blend(rng.normal(size=(_GENRES, _TRAITS))[genres])
        self._traits = traits * rng.uniform(0.5, 1.1) / _TRAITS**0.5
        self._quality = blend((rng.normal(size=_GENRES)[genres] + buzz) / 2**0.5)
        self._quality *= rng.uniform(0.3, 0.7)
        #: Each item's features, by its id.
        self.features: dict[int, dict[str, Any]] = {
            item: {"genre": f"genre-{genres[item]}", "buzz": round(float(buzz[item]), 2)}
            for item in range(count)
        }
        return genres

    def _draw_shelves(self, rng: np.random.Generator, genres: Places) -> None:
        layout = self.layout
        leanings = rng.normal(size=(layout.shelves, _GENRES))[:, genres]
        keys = leanings + rng.gumbel(size=leanings.shape)
        self._preselected = np.sort(np.argsort(-keys, axis=1)[:, : layout.preselected], axis=1)
        self._arrivals = np.zeros(layout.items)
        for item in rng.permutation(layout.items)[: round(layout.late_share * layout.items)]:
            holders = self._preselected[(self._preselected == item).any(axis=1)]
            if ((self._arrivals[holders] == 0).sum(axis=1) > layout.columns).all():
                self._arrivals[item] = rng.uniform(0.1, 0.8)
        self._fits = rng.normal(0, 0.2, (layout.shelves, layout.items))
        self._pulls = rng.normal(0, rng.uniform(0.3, 0.8), (_SEGMENTS, layout.shelves))
        self._pulls += rng.normal(0, 0.25, layout.shelves)

    def shelves(self, progress: float) -> dict[str, list[int]]:
        """What `Bandit.grid` takes, when `progress` (0 to 1) of the run has passed."""
        return {
            title: items[self._arrivals[items] <= progress].tolist()
            for title, items in zip(self.titles, self._preselected, strict=True)
        }

    def visitors(self, count: int, rng: np.random.Generator) -> Visitors:
        layout = self.layout
        segments = rng.choice(_SEGMENTS, count, p=self._segment_shares)
        devices, own = rng.integers(2, size=count), rng.normal(size=(count, _TRAITS))
        hints = np.round(0.8 * own + 0.6 * rng.normal(size=own.shape), 2)[:, :_SHOWN_TRAITS]
        contexts = [
            {"segment": f"segment-{segment}", "device": _DEVICES[device]}
            | {f"taste_{trait}": value for trait, value in enumerate(hint)}
            for segment, device, hint in zip(segments, devices, hints.tolist(), strict=True)
        ]
        pulls = self._pulls[segments] + rng.normal(0, 0.3, (count, layout.shelves))
        depths = rng.geometric(1 - self._scrolls_down, (count, 1, 1))
        # A phone shows two cards of a shelf without scrolling, and a desktop three.
        reaches = rng.geometric(1 - self._scrolls_right, (count, layout.rows, 1))
        reaches += 1 + devices[:, None, None]
        seen = (np.arange(layout.rows)[:, None] < depths) & (np.arange(layout.columns) < reaches)
        tastes = 0.8 * self._segment_tastes[segments] + 0.6 * own
        return Visitors(contexts, tastes, pulls, seen, rng.random(seen.shape))

    def chances(self, visitors: Visitors, pages: Pages) -> Floats:
        """The truth: each slot's chance of a click, which is 0 where it goes unseen."""
        appeal = self._base + self._quality[pages.items]
        appeal += np.einsum("vt,vrpt->vrp", visitors.tastes, self._traits[pages.items])
        appeal += np.take_along_axis(visitors.pulls, pages.shelves, axis=1)[:, :, None]
        appeal += self._fits[pages.shelves[:, :, None], pages.items]
        chances: Floats = expit(appeal) * self._attention * visitors.seen
        return chances

    def clicks(self, visitors: Visitors, pages: Pages) -> Floats:
        return (visitors.luck < self.chances(visitors, pages)).astype(np.float64)

    def editors_pages(self, count: int, progress: float) -> Pages:
        """One fixed order for all, by editors who have a rough idea of each item's quality."""
        view = np.where(self._arrivals <= progress, self.editors_view, -np.inf)
        order = np.argsort(-view[self._preselected], axis=1)[:, : self.layout.columns]
        cards = np.take_along_axis(self._preselected, order, axis=1)
        shelves = np.argsort(-view[cards].sum(axis=1))[: self.layout.rows]
        return Pages(np.tile(shelves, (count, 1)), np.tile(cards[shelves], (count, 1, 1)))
