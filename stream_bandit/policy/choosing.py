"""The part of `Bandit` that chooses: an action, a list or a grid."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.menus import Menus
from stream_bandit.ids import Id
from stream_bandit.model import arguments
from stream_bandit.model.layout import Floats
from stream_bandit.policy import forecast, request
from stream_bandit.policy.decision import Decision, Decisions, Shelf
from stream_bandit.policy.forecaster import Candidates
from stream_bandit.policy.offered import Offered
from stream_bandit.policy.outlook import Outlook
from stream_bandit.policy.page import Pages
from stream_bandit.policy.turnover import Turnover

Values = Mapping[Any, float] | None


class Choosing(Turnover):
    position: int
    _offered: Offered
    _rule: Floats

    def choose(
        self, context: Any, candidates: Candidates = None, *, values: Values = None
    ) -> Decision:
        """Draw an action from `probabilities`. With `values`, act on value × score."""
        with self._lock:
            outlook = self._outlook(context, {None: self.available(candidates)}, values)
            decision = outlook.decide(self.position)
            self.position += 1
            self._offered.note([decision.action], candidates)
            self._note_offered(None if candidates is None else outlook.forecast.actions)
        return decision

    def choose_many(
        self, contexts: Any, candidates: Candidates = None, *, values: Values = None
    ) -> Decisions:
        """What `choose` would give for each context in turn.

        >>> from stream_bandit import Bandit
        >>> Bandit(actions=[1, 2]).choose_many(np.ones((3, 4))).propensities
        array([0.5, 0.5, 0.5])
        """
        batch = request.contexts(contexts)
        with self._lock:
            offer = self.available(candidates)
            first = self._outlook({}, {None: offer}, values)
            ids = first.forecast.actions
            self._note_offered(offer)
            parts = []
            for rows in forecast.chunks(len(batch), len(ids)):
                rated = self._forecast_all(batch.take(rows), ids if offer is None else offer)
                outlook = Outlook(rated, self._rule, np.tile(first.worth, len(rows)))
                chances, drawn = outlook.draw(self.position)
                self.position += len(rows)
                parts.append((drawn % len(ids), chances[drawn], outlook.scores(drawn)))
        return Decisions.of(ids, *map(np.concatenate, zip(*parts, strict=True)))

    def probabilities(
        self, context: Any, candidates: Candidates = None, *, values: Values = None
    ) -> dict[Id, float]:
        """The very distribution that `choose` draws from."""
        with self._lock:
            outlook = self._outlook(context, {None: self.available(candidates)}, values)
        return dict(zip(outlook.forecast.actions, outlook.draw(0)[0].tolist(), strict=True))

    def rank(
        self, context: Any, k: int, candidates: Candidates = None, *, values: Values = None
    ) -> list[Decision]:
        """Up to `k` distinct actions, top first. Each propensity is given the slots above it.

        >>> from stream_bandit import Bandit
        >>> [card.propensity for card in Bandit().rank({}, 2, ["boots", "coat", "hat", "tent"])]
        [0.25, 0.3333333333333333]
        """
        k = request.check_count(k, "k")
        with self._lock:
            shelves = {None: self.available(candidates)}
            (shelf,), self.position = self._pages(context, shelves, 1, k, values).draw(
                self.position, {}
            )
            self._offered.note((card.action for card in shelf.cards), candidates)
            self._note_offered(shelves[None])
        return shelf.cards

    def grid(
        self,
        context: Any,
        shelves: Mapping[Any, Iterable[Id]],
        rows: int,
        columns: int,
        *,
        values: Values = None,
        unique: bool = False,
        titles: Mapping[Any, str] | None = None,
    ) -> list[Shelf[Decision]]:
        """Up to `rows` shelves of up to `columns` cards, drawn as `Pages` tells.

        A shelf's key is its stable id, and its title unless `titles` has another. With `unique`,
        no item is on the page twice. A shelf with no candidates left is passed over.

        >>> from stream_bandit import Bandit
        >>> page = Bandit().grid({}, {"new": ["hat"], "sale": ["coat"], "gifts": []}, 3, 5)
        >>> [(shelf.propensity, len(shelf.cards)) for shelf in page]
        [(0.5, 1), (1.0, 1)]
        """
        named = request.check_titles(titles)
        with self._lock:
            offers = self.available_shelves(shelves)
            size = request.check_count(rows, "rows"), request.check_count(columns, "columns")
            pages = self._pages(context, offers, *size, values, unique)
            self._note_offered(action for offer in offers.values() for action in offer)
            page, self.position = pages.draw(self.position, named)
            for shelf in page:
                self._offered.note((card.action for card in shelf.cards), shelves.get(shelf.id))
        return page

    def pages(
        self,
        context: Any,
        shelves: Mapping[Any, Iterable[Id]],
        rows: int,
        columns: int,
        *,
        values: Values = None,
        unique: bool = False,
    ) -> Pages:
        """The very distribution that `grid` draws from, to sample or to ask for propensities."""
        size = request.check_count(rows, "rows"), request.check_count(columns, "columns")
        with self._lock:
            return self._pages(context, self.available_shelves(shelves), *size, values, unique)

    def chances_of(
        self, contexts: ContextBatch, menus: Menus, position: int = 0
    ) -> tuple[Floats, Floats]:
        """`probabilities` for each cell of `menus`, and each row's score of one drawn action.

        The draws begin at `position`, and leave the bandit's own random sequence alone.
        """
        with self._lock:
            outlook = Outlook(self._forecast_rows(contexts, menus), self._rule)
        chances, drawn = outlook.draw(position)
        return chances, outlook.scores(drawn)

    def _outlook(self, context: Any, shelves: request.Offers, values: Values) -> Outlook:
        """`values` is checked first, since a forecast may admit new actions."""
        worth = None
        if values is not None:
            offers = (
                self._forecast_known({}).actions if each is None else each
                for each in shelves.values()
            )
            worth = arguments.check_values(values, [action for each in offers for action in each])
        rated = self._forecast(context, list(shelves.items()))
        return Outlook(rated, self._rule, worth)

    def _pages(
        self,
        context: Any,
        shelves: request.Offers,
        rows: int,
        columns: int,
        values: Values,
        unique: bool = False,
    ) -> Pages:
        if None not in shelves.values():
            request.fit_page([len(each or ()) for each in shelves.values()], rows, columns)
        return Pages(self._outlook(context, shelves, values), list(shelves), rows, columns, unique)
