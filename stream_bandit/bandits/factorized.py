"""The bandit with one factorization machine for all actions."""

import copy
import math
from collections.abc import Mapping
from functools import lru_cache, reduce
from itertools import accumulate, chain
from typing import Any, NamedTuple, Self

import numpy as np

from stream_bandit.bandit import Bandit, with_catalogue
from stream_bandit.errors import InputError
from stream_bandit.factors import layout, terms
from stream_bandit.factors.episodes import Rows
from stream_bandit.factors.items import ItemTerms, Ledger
from stream_bandit.factors.layout import CONTEXT_CATEGORY, ITEM_CATEGORY, Floats, Keys, Terms
from stream_bandit.factors.machine import Machine
from stream_bandit.factors.names import Names
from stream_bandit.factors.predict import predict
from stream_bandit.factors.report import strongest
from stream_bandit.factors.score import PRIORS
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import Catalogue, offered_rows
from stream_bandit.features.context import flatten
from stream_bandit.features.joined import Joined
from stream_bandit.features.menus import Menus
from stream_bandit.ids import Id
from stream_bandit.model import arguments, report
from stream_bandit.model.examples import Example, as_batch
from stream_bandit.model.weighting import propensity_weights
from stream_bandit.policy.forecast import Forecast, Shelves, look_up
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.times import Moment

_INBOX = 512
_LIGHTEST = 1e-100  # a weight below this teaches nothing, and its products would underflow


class _Menu(NamedTuple):
    """A list of known candidates with their ids and terms, and what those depend on."""

    offers: list[list[Id]]
    ledger: Ledger
    catalogue: Catalogue
    ids: list[Id]
    items: Terms


@lru_cache(64)
def _titles(shelves: tuple[Id | None, ...]) -> Terms:
    return terms.of_ids(shelves, layout.SHELF)


@lru_cache(256)
def _starts(*lengths: int) -> Keys:
    return np.array([0, *accumulate(lengths)])


class FactorizedBandit(Bandit):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._machine = Machine(self.settings.loss, temper=self.settings.weight_cap is None)
        self._ledger, self.names = Ledger(), Names()
        # Single examples wait here to be learned as a batch, which gives the same model.
        self._inbox: list[Example] = []
        self._inbox_catalogue = self.catalogue
        self.item_terms = ItemTerms(self.settings.hash_features)
        self._last_menu: _Menu | None = None
        self._adopt(self.settings)

    @property
    def machine(self) -> Machine:
        self._empty_inbox()
        return self._machine

    @property
    def ledger(self) -> Ledger:
        self._empty_inbox()
        return self._ledger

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
        with self._lock:
            example = Example.checked(
                context, action, reward, weight, time, impression, self._offered
            )
            may_refuse = self.settings.loss == "logistic" and not 0 <= example.reward <= 1
            if may_refuse or self.settings.time_to_live or self._ledger.room <= _INBOX:
                self._learn_example(example)
                return
            if self.retired and str(action) in self.retired:
                return
            if len(self._inbox) == _INBOX or self.catalogue is not self._inbox_catalogue:
                self._empty_inbox()
            self._inbox.append(example)
            self._inbox_catalogue = self.catalogue

    def totals(self) -> dict[Id, tuple[int, float]]:
        with self._lock:
            pairs = zip(self.ledger.ids, self.ledger.totals.tolist(), strict=False)
            return {action: (int(count), rewards) for action, (count, rewards) in pairs}

    def copy(self) -> Self:
        with self._lock:
            machine, twin = self.machine.copy(), super().copy()  # the first empties the inbox
            twin._machine, twin._inbox, twin._last_menu = machine, [], None
            twin._ledger, twin.names = copy.deepcopy((self.ledger, self.names))
            return twin

    def summary(self) -> report.Summary:
        with self._lock:
            features, dropped = self.names.census(self.machine.current(exact=True))
            examples, reward_sum = (self.ledger.totals.sum(axis=0) + self.ledger.expired).tolist()
            actions = len(self.ledger.ids)
        return report.Summary(
            int(examples), actions, features, reward_sum, self.optimism, 0, 0, dropped
        )

    def describe_actions(self, top: int = 3) -> list[report.ActionReport]:
        with self._lock:
            if not (ids := self.ledger.ids):
                return []
            table, prior = self.machine.current(exact=True), self._forecast({}, [(None, ids)])
            items = self.item_terms.of(ids, self.catalogue)
            effects, reports = strongest(table, items, self.names.features, top), []
            for slot, (action, (count, rewards)) in enumerate(self.totals().items()):
                mean = rewards / count if count else float(prior.means[slot])
                width = 1 / math.sqrt(count) if count else float(prior.widths[slot])
                margin = report.STANDARD_ERRORS * prior.noise * width
                interval = mean - margin, mean, mean + margin
                reports.append(report.ActionReport(action, count, *interval, effects[slot]))
            return reports

    def _empty_inbox(self) -> None:
        if examples := self._inbox:
            self._inbox = []
            joined = with_catalogue(as_batch(examples), self._inbox_catalogue)
            self._learn_part(joined, np.arange(len(joined)), whole=True, refused={})

    def _adopt(self, settings: BanditSettings) -> None:
        for name, asked in (
            ("half_life", settings.meaning()["half_life"] is not None),
            ("ridge", settings.ridge is not None),
            ("intercept", not settings.intercept),
        ):
            if asked:
                raise InputError(f"{name} works only with the model ridge; leave it out for fm")
        self._admit(self._unretired(settings.actions))

    def _admit(self, actions: list[Id]) -> None:
        self.ledger.join(actions)

    def _refit(self) -> None:
        self.names.announce_drops(self.machine.current(exact=True))

    def _roster(self) -> tuple[list[Id], dict[Id, int]]:
        return self.ledger.ids, self.ledger.slots

    def _room(self) -> int:
        return self.ledger.room

    def _remove(self, slots: Keys, *, expired: bool) -> None:
        gone = [self.ledger.ids[slot] for slot in slots.tolist()]
        self._machine.remove(terms.of_ids(gone, layout.ITEM).keys, expired=expired)
        self._ledger = self._ledger.without(slots, expired=expired)
        self.item_terms = ItemTerms(self.settings.hash_features)

    def _forecast(self, context: Any, shelves: Shelves) -> Forecast:
        names, values = flatten(context)
        keys = terms.feature_keys(names, CONTEXT_CATEGORY, self.settings.hash_features)
        contexts = _starts(len(keys)), keys, np.array(values, np.float64)
        titles, offers = zip(*shelves, strict=True)
        actions, sizes, items = self._offers(list(offers))
        cells = _starts(*sizes)
        numbers = self._predict(contexts, _titles(titles), items, cells, np.arange(len(actions)))
        return Forecast(actions, cells, *numbers)

    def _forecast_rows(self, contexts: ContextBatch, menus: Menus) -> Forecast:
        self._check_menus(contexts, menus)
        ids, _, items = self._offers([menus.actions])
        cells, offered = menus.cells.copy(), menus.offered().astype(np.int64)
        rows = terms.of_features(contexts, CONTEXT_CATEGORY, self.settings.hash_features)
        titles = terms.of_ids([None] * len(contexts), layout.SHELF)
        actions = np.array(ids, object)[offered].tolist()
        return Forecast(actions, cells, *self._predict(rows, titles, items, cells, offered))

    def _predict(
        self,
        contexts: tuple[Keys, Keys, Floats],
        titles: Terms,
        items: Terms,
        cells: Keys,
        offered: Keys,
    ) -> tuple[Floats, Floats, Floats, float]:
        table = self.machine.current()
        # A slice is a plain tuple, whose type numba tells three times as fast as a named one's.
        given: Any = table[:], PRIORS, contexts[:], titles[:], items[:], cells, offered
        rated, noise = predict(*given)
        return rated[0], rated[1], rated[2], self.settings.noise or noise

    def _offers(self, offers: list[Any]) -> tuple[list[Id], list[int], Terms]:
        """All candidates, each shelf's number of them, and their terms. New ones join if valid."""
        ledger, cache, given = self.ledger, self.item_terms, None
        last, catalogue = self._last_menu, self.catalogue
        if last and last.ledger is ledger and last.catalogue is catalogue and last.offers == offers:
            return last.ids.copy(), [len(last.ids)], last.items
        known = look_up(offers, ledger.ids, ledger.slots)
        listed = offers if known else [self._checked(offer) for offer in offers]
        sizes = list(map(len, listed))
        if any(type(offer) is not list and isinstance(offer, Mapping) for offer in offers):
            given = offered_rows([own or ids for own, ids in zip(offers, listed, strict=True)])
        if known:
            ids, items = known[0], cache.of_slots(known[1], ledger, catalogue, given)
            if len(offers) == 1 and type(offers[0]) is list:
                self._last_menu = _Menu([offers[0].copy()], ledger, catalogue, ids.copy(), items)
            return ids, sizes, items
        items = cache.of(ids := list(chain.from_iterable(listed)), catalogue, given)
        self._make_room(ids)
        ledger = self.ledger
        return [ledger.ids[slot] for slot in ledger.join(ids)], sizes, items

    def _checked(self, offer: Any) -> list[Id]:
        if offer is not None:
            return arguments.check_candidates(offer)
        slots = self.ledger.slots
        if everyone := self.ledger.ids + [
            item
            for item in self.catalogue
            if str(item) not in slots and str(item) not in self.retired
        ]:
            return everyone
        raise InputError("there are no actions to choose from; give actions or candidates")

    def _learn(self, joined: Joined, *, whole: bool, refused: dict[int, str]) -> dict[int, str]:
        if refused := self._refusals(joined) | refused:
            if whole:
                return refused
            joined = joined.take(np.delete(np.arange(len(joined)), list(refused)))
        if not len(joined):
            return refused
        # The actions in use, in the order of their first rows.
        used, firsts, codes = np.unique(joined.actions.codes, True, True)
        order = np.argsort(firsts)
        ids, codes = [joined.actions.values[at] for at in used[order]], np.argsort(order)[codes]
        slots = np.array(self.ledger.join(ids))[codes]
        np.add.at(self.ledger.totals[:, 0], slots, 1.0)
        np.add.at(self.ledger.totals[:, 1], slots, joined.rewards)
        if self.machine.learn(
            self._rows(joined, terms.take(terms.of_ids(ids, layout.ITEM), codes))
        ):
            self.names.announce_drops(self.machine.settled())
        return refused

    def _refusals(self, joined: Joined) -> dict[int, str]:
        refused, rewards = {}, joined.rewards
        if self.settings.loss == "logistic":
            for row in np.flatnonzero((rewards < 0) | (rewards > 1)).tolist():
                refused[row] = f"reward is {rewards[row]:g}, but the logistic loss takes 0 to 1"
        return refused

    def _rows(self, joined: Joined, items: Terms) -> Rows:
        details, settings, size = joined.details, self.settings, len(joined)
        parts = [Terms(np.arange(size + 1), np.full(size, layout.BIAS_KEY), np.ones(size)), items]
        if (shelves := details.shelves) is not None:
            titles = terms.of_ids(shelves.values, layout.SHELF)
            parts.append(terms.take(titles, shelves.codes.astype(np.int64)))
        for numbers, axis in (details.positions, layout.POSITION), (details.rows, layout.ROW):
            if numbers is not None and settings.position_terms:
                parts.append(terms.of_slots(numbers, axis))
        sides = (details.action_features, ITEM_CATEGORY), (joined.contexts, CONTEXT_CATEGORY)
        for batch, category in sides:
            if batch is not None:
                self.names.note(batch, category, settings.hash_features)
                parts.append(terms.of_features(batch, category, settings.hash_features))
        times = np.full(size, np.nan) if joined.times is None else joined.times
        weights = np.ones(size) if details.weights is None else details.weights
        facts = times, joined.rewards, weights, propensity_weights(details, size, settings)
        rows = Rows(reduce(terms.beside, parts), np.column_stack(facts))
        return rows if weights.min() > _LIGHTEST else rows.take(np.flatnonzero(weights > _LIGHTEST))
