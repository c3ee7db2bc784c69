"""A policy's distribution over the pages that one request could get."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from stream_bandit.errors import InputError, quote
from stream_bandit.ids import Id
from stream_bandit.model.layout import Floats, Offsets
from stream_bandit.policy.decision import Decision, Shelf
from stream_bandit.policy.outlook import Outlook
from stream_bandit.policy.request import fit_page
from stream_bandit.policy.slots import OPEN, fill_pages


class Pages:
    """A page is drawn in reading order: the top row's shelf, its cards, the next row's shelf, …

    Each propensity is given all that came before, which is all on the page. So their product is
    the page's probability, and a card's is what `choose` would give it among the candidates that
    its shelf had left. A shelf is rated by its best cards, not by those that are drawn for it.

    In arrays, `[row, 0]` is about a row's shelf and `[row, 1 + position]` about a card. A shelf is
    its place in `shelves`, a card its entry in `actions`, and an empty slot −1. Shelf s has the
    entries from `starts[s]` up to `starts[s + 1]`.
    """

    def __init__(
        self, outlook: Outlook, shelves: list[Any], rows: int, columns: int, unique: bool
    ) -> None:
        self.shelves, self.actions = shelves, outlook.forecast.actions
        self.starts, self._unique = outlook.forecast.starts, unique
        self._scores, runs = outlook.scores(), list(pairwise(self.starts.tolist()))
        self.rows, self.columns = fit_page([stop - start for start, stop in runs], rows, columns)
        items = by_score = np.arange(len(self.actions))
        if unique:
            first_entry: dict[Id, int] = {}
            firsts = map(first_entry.setdefault, self.actions, range(len(items)), strict=True)
            items = np.fromiter(firsts, np.int64, len(items))
        if len(runs) > 1:  # a shelf with no rival needs no rating
            losses = -self._scores
            by_score = np.concatenate([at + losses[at:stop].argsort() for at, stop in runs])
        self._arguments = *outlook.arguments, items, by_score

    def draw(self, position: int, titles: Mapping[str, Id]) -> tuple[list[Shelf[Decision]], int]:
        """One page, and the place in the random sequence after it."""
        picks = self._blank(1)
        chances, position = fill_pages(*self._arguments, picks, position)
        page, scores = [], self._scores[picks[0, :, 1:]].tolist()
        for slots, odds, bounds in zip(picks[0].tolist(), chances[0].tolist(), scores, strict=True):
            if slots[0] != OPEN:
                actions = [self.actions[entry] for entry in slots[1:] if entry != OPEN]
                shelf, cards = (
                    self.shelves[slots[0]],
                    list(map(Decision, actions, odds[1:], bounds, strict=False)),
                )
                page.append(Shelf(shelf, titles.get(str(shelf), shelf), odds[0], cards))
        return page, position

    def sample(self, pages: int, position: int = 0) -> tuple[Offsets, Floats]:
        """The picks and propensities of many pages, each of shape (pages, rows, 1 + columns).

        Their averages estimate any slot's marginals, which have no closed form.
        """
        picks = self._blank(pages)
        return picks, fill_pages(*self._arguments, picks, position)[0]

    def propensities(self, page: Sequence[tuple[Id | None, Sequence[Id]]]) -> Floats:
        """The exact propensities that this policy gives a page of (shelf, cards), or its top rows.

        The shape is (rows given, 1 + columns), with 0 for an empty slot.
        """
        if len(page) > self.rows or any(len(cards) > self.columns for _, cards in page):
            raise InputError(f"the page does not fit in {self.rows} rows of {self.columns}")
        picks = self._blank(1)[:, : len(page)].copy()
        shelves, names = list(map(str, self.shelves)), list(map(str, self.actions))
        for row, (shelf, cards) in enumerate(page):
            try:
                at = shelves.index(str(shelf))
                entries = [names.index(str(card), *self.starts[at : at + 2]) for card in cards]
            except ValueError:
                raise InputError(f"{quote(cards)} were not offered on {quote(shelf)}") from None
            picks[0, row, : 1 + len(cards)] = at, *entries
        asked = picks[0] != OPEN
        chances = fill_pages(*self._arguments, picks, 0)[0][0]
        if self._unique and (asked != (picks[0] != OPEN))[:-1].any():
            raise InputError("with unique, a row depends on every card above it, so give them all")
        return np.where(asked, chances, 0.0)

    def _blank(self, pages: int) -> Offsets:
        picks = np.empty((pages, self.rows, 1 + self.columns), np.int64)
        picks.fill(OPEN)
        return picks
