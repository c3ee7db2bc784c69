"""The part of `Bandit` that tells what its reward model expects."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from stream_bandit.errors import InputError
from stream_bandit.features.batch import ContextBatch, entries_of
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.features.context import flatten
from stream_bandit.features.joined import Joined
from stream_bandit.features.menus import Menus
from stream_bandit.ids import Id
from stream_bandit.model.layout import Floats, Offsets
from stream_bandit.policy import dial, forecast, request
from stream_bandit.policy.forecast import Forecast, Shelves
from stream_bandit.settings.bandit import BanditSettings

Candidates = Iterable[Id] | None


class Forecaster:
    """A reward model supplies `_forecast`, and may override any call that it can do faster."""

    settings: BanditSettings
    catalogue: Catalogue
    retired: frozenset[str]
    _lock: threading.RLock

    def available(self, candidates: Candidates) -> request.Offer | None:
        """The distinct candidates that are not retired. It is an error if all of them are."""
        offer = request.offer(candidates)
        if offer is None or not self.retired:
            return offer
        return request.without(self.retired, {None: offer})[None]

    def available_shelves(self, shelves: Any) -> dict[Id, request.Offer]:
        """The shelves that have such candidates, each with its own."""
        offers = request.check_shelves(shelves)
        return request.without(self.retired, offers) if self.retired else offers

    def estimate(self, context: Any) -> dict[Id, tuple[float, float]]:
        """Each action's mean xᵀθ and width √(xᵀA⁻¹x).

        >>> from stream_bandit import Bandit
        >>> Bandit(actions=["boots"], ridge=4).estimate({})
        {'boots': (0.0, 0.5)}
        """
        with self._lock:
            return forecast.estimates(self._forecast_known(context))

    def estimate_many(self, contexts: Any) -> tuple[list[Id], Floats, Floats]:
        """The actions, and their means and widths with a row for each context.

        >>> from stream_bandit import Bandit
        >>> Bandit(actions=["boots", "coat"], ridge=4).estimate_many([{}])
        (['boots', 'coat'], array([[0., 0.]]), array([[0.5, 0.5]]))
        """
        batch = request.contexts(contexts)
        with self._lock:
            ids = self._forecast_known({}).actions
            rated = self._forecast_all(batch, ids) if ids else forecast.concat([])
        shape = len(batch), len(ids)
        return ids, rated.means.reshape(shape), rated.widths.reshape(shape)

    def bounds(
        self, context: Any, candidates: Candidates = None
    ) -> dict[Id, tuple[float, float, float]]:
        """Each action's (low, mean, high): the mean ∓ alpha · noise · width.

        >>> from stream_bandit import Bandit
        >>> Bandit(actions=["boots"], ridge=4, noise=1, alpha=2).bounds({})
        {'boots': (-1.0, 0.0, 1.0)}
        """
        with self._lock:
            offer = self.available(candidates)
            rated = (
                self._forecast_known(context)
                if offer is None
                else self._forecast(context, [(None, offer)])
            )
            below, above = (alpha * rated.noise for alpha in dial.alphas(self.settings))
        return {
            action: (mean - below * width, mean, mean + above * width)
            for action, (mean, width) in forecast.estimates(rated).items()
        }

    def expect_rows(
        self, contexts: ContextBatch, menus: Menus, chances: Floats, rows: Offsets
    ) -> Floats:
        """For each of `rows`, the mean reward of acting by `chances`."""
        with self._lock:
            rated = self._forecast_rows(contexts.take(rows), menus.take(rows))
        earned = rated.means * chances[entries_of(menus.cells[rows], rated.starts)]
        return np.add.reduceat(earned, rated.starts[:-1])

    def forecast_of(self, rows: Joined, menus: Menus) -> Forecast:
        """A shelf for each logged row: its menu, under its shelf's id and with its features."""
        shelves, described = rows.details.shelves, rows.details.candidate_features
        with self._lock:
            if shelves is None and described is None:
                return self._forecast_rows(rows.contexts, menus)
            offers: Iterable[Iterable[Id]] = forecast.each_menu(menus)
            if described is not None:
                features = forecast.each_context(described.of_cells(menus))
                offers = ({item: next(features) or None for item in menu} for menu in offers)
            ids = [shelves.values[at] for at in shelves.codes] if shelves else [None] * len(rows)
            asked = zip(forecast.each_context(rows.contexts), ids, offers, strict=True)
            return forecast.concat([self._forecast(x, [(id, offer)]) for x, id, offer in asked])

    def totals(self) -> dict[Id, tuple[int, float]]:
        """Each action's number of examples and sum of rewards, neither weighted nor faded."""
        raise NotImplementedError

    def _forecast(self, context: Any, shelves: Shelves) -> Forecast:
        """What the model expects of each shelf's distinct candidates, as if in the top slot."""
        raise NotImplementedError

    def _unretired(self, actions: Iterable[Id]) -> list[Id]:
        return [action for action in actions if str(action) not in self.retired]

    def _check_menus(self, contexts: ContextBatch, menus: Menus) -> None:
        if len(contexts) != len(menus.codes):
            raise InputError("the contexts and their candidates differ in length")
        # The caller counts on a number for each cell, so it has to leave those out itself.
        if self.retired and not self.retired.isdisjoint(map(str, menus.actions)):
            raise InputError("the candidates of these rows include a retired action")

    def _forecast_known(self, context: Any) -> Forecast:
        """For all known actions, of which there may be none."""
        if self.totals() or self._unretired(self.catalogue):
            return self._forecast(context, [(None, None)])
        flatten(context)
        return forecast.concat([])

    def _forecast_all(self, contexts: ContextBatch, offer: Iterable[Id]) -> Forecast:
        """A shelf for each row, all with the same distinct candidates."""
        if isinstance(offer, Mapping):
            each = forecast.each_context(contexts)
            return forecast.concat([self._forecast(row, [(None, offer)]) for row in each])
        return self._forecast_rows(contexts, Menus.of([offer], np.zeros(len(contexts), int)))

    def _forecast_rows(self, contexts: ContextBatch, menus: Menus) -> Forecast:
        """A shelf for each row, with its menu. A model may have a quicker way."""
        self._check_menus(contexts, menus)
        rows = zip(forecast.each_context(contexts), forecast.each_menu(menus), strict=True)
        return forecast.concat([self._forecast(context, [(None, menu)]) for context, menu in rows])
