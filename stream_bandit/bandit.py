"""The public object: all that a bandit does, whichever reward model it has."""

import os
import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from stream_bandit.errors import InputError, quote
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.features.context import flatten
from stream_bandit.features.joined import Joined
from stream_bandit.features.menus import Menus
from stream_bandit.ids import Id
from stream_bandit.model import arguments, report
from stream_bandit.model.examples import many_examples, one_example
from stream_bandit.model.layout import Floats, Offsets
from stream_bandit.model.provenance import Provenance
from stream_bandit.policy import dial, forecast, request
from stream_bandit.policy.decision import Decision, Decisions, Shelf
from stream_bandit.policy.forecast import Forecast, Shelves
from stream_bandit.policy.outlook import Outlook, expectations
from stream_bandit.policy.page import Pages
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit.times import Moment

Candidates = Iterable[Id] | None
Values = Mapping[Any, float] | None


_KINDS = {
    "ridge": ("stream_bandit.bandits.ridge", "RidgeBandit"),
    "fm": ("stream_bandit.bandits.factorized", "FactorizedBandit"),
}


class Bandit:
    """A contextual bandit. Safe to share between threads.

    The keywords are those of `BanditSettings`. Bad input raises `InputError` and changes nothing.

    >>> bandit = Bandit(actions=["boots", "coat"], seed=0)
    >>> bandit.choose({"device": "ios"}).propensity
    0.5
    >>> for _ in range(20):
    ...     bandit.learn({"device": "ios"}, "boots", 1.0)
    ...     bandit.learn({"device": "ios"}, "coat", 0.0)
    >>> bandit.probabilities({"device": "ios"})
    {'boots': 0.995, 'coat': 0.005}
    """

    def __new__(cls, **keywords: Any) -> "Bandit":
        """The subclass for `model`. They are built on this class, so it imports them on use."""
        if cls is Bandit:
            module, name = _KINDS[BanditSettings.pick(keywords).model]
            cls = getattr(import_module(module), name)
        return object.__new__(cls)

    def __init__(self, **keywords: Any) -> None:
        refuse_unknown(keywords, BanditSettings)
        self.settings = BanditSettings(**keywords)
        #: What `fit`, `replay` and `run` have taught it: the times, and a sketch of the rows.
        self.provenance = Provenance()
        #: The place in the random sequence of the next draw.
        self.position = random_position(self.settings.seed)
        #: The features of items, as `stock` gave them.
        self.catalogue = Catalogue()
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        now = self.summary()
        return f"<Bandit: {now.examples} examples, {now.actions} actions, {now.features} features>"

    @property
    def optimism(self) -> float:
        """From +1, acting on upper bounds, through 0, greedy, to −1, acting on lower bounds."""
        return dial.optimism(self.settings)

    def choose(
        self, context: Any, candidates: Candidates = None, *, values: Values = None
    ) -> Decision:
        """Draw an action from `probabilities`. With `values`, act on value × score."""
        with self._lock:
            outlook = self._outlook(context, {None: request.offer(candidates)}, values)
            chances, (entry,) = outlook.draw(self.position)
            self.position += 1
        action = outlook.forecast.actions[entry]
        return Decision(action, float(chances[entry]), float(outlook.scores[entry]))

    def choose_many(
        self, contexts: Any, candidates: Candidates = None, *, values: Values = None
    ) -> Decisions:
        """What `choose` would give for each context in turn.

        >>> Bandit(actions=[1, 2]).choose_many(np.ones((3, 4))).propensities
        array([0.5, 0.5, 0.5])
        """
        batch, offer = request.contexts(contexts), request.offer(candidates)
        with self._lock:
            first = self._outlook({}, {None: offer}, values)
            ids = first.forecast.actions
            parts = []
            for rows in forecast.chunks(len(batch), len(ids)):
                rated = self._forecast_all(batch.take(rows), ids if offer is None else offer)
                outlook = Outlook(rated, self.settings, np.tile(first.worth, len(rows)))
                chances, drawn = outlook.draw(self.position)
                self.position += len(rows)
                parts.append((drawn % len(ids), chances[drawn], outlook.scores[drawn]))
        return Decisions.of(ids, *map(np.concatenate, zip(*parts, strict=True)))

    def rank(
        self, context: Any, k: int, candidates: Candidates = None, *, values: Values = None
    ) -> list[Decision]:
        """Up to `k` distinct actions, top first. Each propensity is given the slots above it.

        >>> [card.propensity for card in Bandit().rank({}, 2, ["boots", "coat", "hat", "tent"])]
        [0.25, 0.3333333333333333]
        """
        k, shelves = request.check_count(k, "k"), {None: request.offer(candidates)}
        with self._lock:
            (shelf,), self.position = self._pages(context, shelves, 1, k, values).draw(
                self.position, {}
            )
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

        >>> page = Bandit().grid({}, {"new": ["hat"], "sale": ["coat"], "gifts": []}, 3, 5)
        >>> [(shelf.propensity, len(shelf.cards)) for shelf in page]
        [(0.5, 1), (1.0, 1)]
        """
        named = request.check_titles(titles)
        with self._lock:
            pages = self.pages(context, shelves, rows, columns, values=values, unique=unique)
            page, self.position = pages.draw(self.position, named)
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
            return self._pages(context, request.check_shelves(shelves), *size, values, unique)

    def probabilities(
        self, context: Any, candidates: Candidates = None, *, values: Values = None
    ) -> dict[Id, float]:
        """The very distribution that `choose` draws from."""
        with self._lock:
            outlook = self._outlook(context, {None: request.offer(candidates)}, values)
        return dict(zip(outlook.forecast.actions, outlook.draw(0)[0].tolist(), strict=True))

    def estimate(self, context: Any) -> dict[Id, tuple[float, float]]:
        """Each action's mean xᵀθ and width √(xᵀA⁻¹x).

        >>> Bandit(actions=["boots"], ridge=4).estimate({})
        {'boots': (0.0, 0.5)}
        """
        with self._lock:
            return forecast.estimates(self._forecast_known(context))

    def estimate_many(self, contexts: Any) -> tuple[list[Id], Floats, Floats]:
        """The actions, and their means and widths with a row for each context.

        >>> Bandit(actions=["boots", "coat"], ridge=4).estimate_many([{}])
        (['boots', 'coat'], array([[0., 0.]]), array([[0.5, 0.5]]))
        """
        batch = request.contexts(contexts)
        with self._lock:
            ids = self._forecast_known({}).actions
            rated = self._forecast_all(batch, ids) if ids else forecast.concat([])
        shape = len(batch), len(ids)
        return ids, rated.means.reshape(shape), rated.widths.reshape(shape)

    def chances_of(
        self, contexts: ContextBatch, menus: Menus, position: int = 0
    ) -> tuple[Floats, Floats]:
        """`probabilities` for each cell of `menus`, and each row's score of one drawn action.

        The draws begin at `position`, and leave the bandit's own random sequence alone.
        """
        with self._lock:
            outlook = Outlook(self._forecast_rows(contexts, menus), self.settings)
        chances, drawn = outlook.draw(position)
        return chances, outlook.scores[drawn]

    def expect_rows(
        self,
        contexts: ContextBatch,
        menus: Menus,
        chances: Floats,
        rows: Offsets,
        draws: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        """For each of `rows`, the mean reward of acting by `chances`, and the standard error of
        the mean of the action at the quantile `draws` of those chances (0 without `draws`).
        """
        with self._lock:
            rated = self._forecast_rows(contexts.take(rows), menus.take(rows))
        shifts = np.repeat(menus.cells[rows] - rated.starts[:-1], np.diff(rated.starts))
        return expectations(rated, chances[shifts + np.arange(len(shifts))], draws)

    def totals(self) -> dict[Id, tuple[int, float]]:
        """Each action's number of examples and sum of rewards, neither weighted nor faded."""
        raise NotImplementedError

    def copy(self) -> "Bandit":
        """A bandit that chooses as this one does, and goes its own way."""
        raise NotImplementedError

    def bounds(
        self, context: Any, candidates: Candidates = None
    ) -> dict[Id, tuple[float, float, float]]:
        """Each action's (low, mean, high): the mean ∓ alpha · noise · width.

        >>> Bandit(actions=["boots"], ridge=4, noise=1, alpha=2).bounds({})
        {'boots': (-1.0, 0.0, 1.0)}
        """
        offer = request.offer(candidates)
        with self._lock:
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

    def learn(
        self,
        context: Any,
        action: Id,
        reward: float,
        *,
        weight: float = 1.0,
        time: Moment | None = None,
        **impression: Any,
    ) -> None:
        """Learn one example now. An impression's optional fields are accepted as keywords."""
        joined = one_example(context, action, reward, weight, time, impression)
        with self._lock:
            if refused := self._learn(self._with_features(joined), whole=True, refused={}):
                raise InputError(refused[0])

    def learn_many(
        self,
        contexts: Any,
        actions: Any,
        rewards: Any,
        *,
        weights: Any = None,
        times: Any = None,
        **columns: Any,
    ) -> None:
        """Learn all of the rows or, if any is refused, none.

        `columns` are the impressions' optional fields: `propensities`, `positions`, `rows`,
        `shelves`, `pages`, `candidates` and `action_features`.

        >>> bandit = Bandit()
        >>> bandit.learn_many([{"visits": 3}, {"visits": 1}], ["boots", "coat"], [1, 0])
        >>> bandit
        <Bandit: 2 examples, 2 actions, 1 features>
        """
        joined = many_examples(contexts, actions, rewards, weights, times, columns)
        with self._lock:
            arguments.refuse_rows(self._learn(self._with_features(joined), whole=True, refused={}))

    def learn_valid(self, joined: Joined, *, noted: bool = True) -> dict[int, str]:
        """Learn every row that can be learned, and return the others with their reasons.

        Unlike `learn` and `learn_many`, it notes the rows in `provenance`, if `noted`.
        """
        rewards, given = np.array(joined.rewards, np.float64), joined.details.weights
        weights = np.ones(len(rewards)) if given is None else np.where(np.isnan(given), 1.0, given)
        columns = joined.contexts, joined.actions, rewards, weights, joined.times
        if len({len(column) for column in columns if column is not None}) > 1:
            raise InputError("the columns of the examples differ in length")
        invalid = arguments.out_of_range_rows(rewards, weights)
        filled = replace(joined, rewards=rewards, details=replace(joined.details, weights=weights))
        with self._lock:
            if refused := self._learn(self._with_features(filled), whole=False, refused=invalid):
                joined = joined.take(np.delete(np.arange(len(joined)), list(refused)))
            if noted:
                self.provenance = self.provenance.extended(joined)
        return refused

    def stock(self, items: Mapping[Any, Any]) -> None:
        """Give items their features, in place of any they had. `None` removes an item.

        >>> bandit = Bandit()
        >>> bandit.stock({"boots": {"price": 80}, "coat": {"price": 120}})
        >>> bandit.catalogue["coat"]
        {'price': 120.0}
        """
        with self._lock:
            self.catalogue = self.catalogue.stocked(items)

    def note_provenance(self, **facts: Any) -> None:
        """Record what the rows alone do not tell, such as the stretches that were `skipped`."""
        with self._lock:
            self.provenance = replace(self.provenance, **facts)

    def refit(self) -> None:
        """Fit the prior to all examples so far. After this their order no longer matters."""
        raise NotImplementedError

    def reconfigure(self, settings: BanditSettings) -> None:
        """Adopt other settings, keeping what was learned."""
        with self._lock:
            old = self.settings
            for name, value in settings.meaning().items():
                if value != (learned := old.meaning()[name]):
                    raise InputError(
                        f"{name} is {quote(value)}, but this policy was learned with "
                        f"{quote(learned)}; keep that value, or learn a new policy"
                    )
            self._adopt(settings)
            self.settings = settings
            if settings.seed != old.seed:
                self.position = random_position(settings.seed)

    def summary(self) -> report.Summary:
        raise NotImplementedError

    def describe_actions(self, top: int = 3) -> list[report.ActionReport]:
        """Each action's count, mean reward and `top` strongest features."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state to a policy file, atomically. `load` reads it."""
        from stream_bandit.snapshot.file import save  # snapshots are built on this class

        save(self, path)

    def _with_features(self, joined: Joined) -> Joined:
        """The rows with their items' features, where the catalogue adds to what they give."""
        if not self.catalogue:
            return joined
        features = self.catalogue.fill(joined.actions, joined.details.action_features)
        return replace(joined, details=replace(joined.details, action_features=features))

    def _outlook(self, context: Any, shelves: request.Offers, values: Values) -> Outlook:
        """`values` is checked first, since a forecast may admit new actions."""
        worth = None
        if values is not None:
            offers = (
                self._forecast_known({}).actions if each is None else each
                for each in shelves.values()
            )
            worth = arguments.check_values(values, [action for each in offers for action in each])
        return Outlook(self._forecast(context, list(shelves.items())), self.settings, worth)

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

    def _forecast_known(self, context: Any) -> Forecast:
        """For all known actions, of which there may be none."""
        if self.catalogue or self.summary().actions:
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
        if len(contexts) != len(menus.codes):
            raise InputError("the contexts and their candidates differ in length")
        rows = zip(forecast.each_context(contexts), forecast.each_menu(menus), strict=True)
        return forecast.concat([self._forecast(context, [(None, menu)]) for context, menu in rows])

    def _forecast(self, context: Any, shelves: Shelves) -> Forecast:
        """What the model expects of each shelf's distinct candidates, as if in the top slot."""
        raise NotImplementedError

    def _learn(self, joined: Joined, *, whole: bool, refused: dict[int, str]) -> dict[int, str]:
        """Return the refused rows with reasons. Learn the others, unless `whole` asks for all."""
        raise NotImplementedError

    def _adopt(self, settings: BanditSettings) -> None:
        """Take on settings that differ from `self.settings` in nothing that changes meaning."""
        raise NotImplementedError


def random_position(seed: int | None) -> int:
    """A start in the random sequence. Those of two seeds all but surely lie far apart."""
    return int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]) >> 2
