"""What the ridge model gives `Bandit`: forecasts, learning and reports."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, chain
from typing import Any, Self

import numpy as np

from stream_bandit.bandit import Bandit, Candidates, Values
from stream_bandit.errors import InputError
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.features.context import flatten
from stream_bandit.features.joined import Joined
from stream_bandit.ids import Id
from stream_bandit.model import arguments, report
from stream_bandit.model.layout import COUNT, REWARD_SUM, Floats, Ints, Offsets
from stream_bandit.model.pages import PageState
from stream_bandit.model.stocked import given_features
from stream_bandit.policy.forecast import Forecast, Shelves, look_up
from stream_bandit.settings.bandit import BanditSettings

NO_VALUES = np.empty(0)


class RidgeCore(Bandit):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._state = PageState(self.settings)
        # The latest catalogue whose items have all joined the actions.
        self._admitted = self.catalogue
        self._adopt(self.settings)

    def totals(self) -> dict[Id, tuple[int, float]]:
        with self._lock:
            ledger = self._state.model.arrays.ledger
            return {
                action: (int(ledger[slot, COUNT]), float(ledger[slot, REWARD_SUM]))
                for slot, action in enumerate(self._state.actions)
            }

    def copy(self) -> Self:
        with self._lock:
            twin = super().copy()
            twin._state = copy.deepcopy(self._state)
            return twin

    def summary(self) -> report.Summary:
        with self._lock:
            return report.summarise(self._state, self.optimism)

    def describe_actions(self, top: int = 3) -> list[report.ActionReport]:
        with self._lock:
            return report.describe_actions(self._state, top)

    @contextmanager
    def locked_state(self) -> Iterator[PageState]:
        """For snapshots: the learned state, with every other thread kept out."""
        with self._lock:
            yield self._state

    def _adopt(self, settings: BanditSettings) -> None:
        self._admit(self._unretired(settings.actions))
        self._state.adopt(settings)

    def _admit(self, actions: list[Id]) -> None:
        self._state.add_actions(actions)

    def _refit(self) -> None:
        if self._state.model.fitted_at != self._state.model.examples:
            self._state.refit()

    def _roster(self) -> tuple[list[Id], dict[Id, int]]:
        return self._state.actions, self._state.slots

    def _room(self) -> int:
        return self._state.action_room()

    def _remove(self, slots: Offsets, *, expired: bool) -> None:
        if expired:
            self._state.expire(slots)
        self._state.keep_actions(np.delete(self._state.model.everyone, slots))
        self._admitted = Catalogue()

    def _ids(self, slots: Ints) -> list[Id]:
        return list(map(self._state.actions.__getitem__, slots.tolist()))

    def _everyone(self, context: Any) -> Ints:
        """The slots of all known actions and all items in the catalogue."""
        if self._admitted is not self.catalogue:
            flatten(context)
            self._make_room(items := self._unretired(self.catalogue))
            self._state.add_actions(items)
            self._admitted = self.catalogue
        return self._state.model.everyone

    def _offer(
        self, context: Any, candidates: Candidates, values: Values = None
    ) -> tuple[Ints, Floats]:
        """The candidates' slots and values. New ones join only if all of the input is valid."""
        state = self._state
        slots = self._everyone(context) if candidates is None else state.known_slots(candidates)
        if slots is None and self.retired:
            slots = state.known_slots(candidates := self.available(candidates))
        if slots is None:
            ids = arguments.check_candidates(candidates)
            worth = NO_VALUES if values is None else arguments.check_values(values, ids)
            flatten(context)
            if not state.kinship:  # otherwise `_forecast` has read them
                given_features(candidates)
            self._make_room(ids)
            state.add_actions(ids)
            slots = np.array([state.slots[str(action)] for action in ids], np.int32)
        elif len(slots):
            worth = (
                NO_VALUES if values is None else arguments.check_values(values, self._ids(slots))
            )
        else:
            raise InputError("there are no actions to choose from; give actions or candidates")
        return slots, worth

    def _forecast(self, context: Any, shelves: Shelves) -> Forecast:
        state = self._state
        offered = [each for _, each in shelves]
        given = given_features(*offered) if state.kinship else None
        ids, slots, sizes = self._offers(context, offered)
        titles, starts = [title for title, _ in shelves], np.array([0, *accumulate(sizes)])
        means, widths = state.forecast(context, slots, titles, sizes, given, self.catalogue)
        counts = state.model.arrays.ledger[:, COUNT].take(slots)
        return Forecast(ids, starts, means, widths, counts, state.model.noise)

    def _offers(self, context: Any, offers: list[Any]) -> tuple[list[Id], Ints, list[int]]:
        """The ids and slots of all shelves' candidates, and each shelf's number of them."""
        if known := look_up(offers, *self._roster()):
            return known[0], known[1].astype(np.int32), list(map(len, offers))
        if len(offers) > 1:  # making room for one shelf would move the slots of those before it
            wanted = list(chain.from_iterable(each or () for each in offers))
            if len(wanted) > self._room():
                flatten(context)
                given_features(*offers)
                self._make_room(wanted)
        parts = [self._offer(context, each)[0] for each in offers]
        slots = np.concatenate(parts)
        return self._ids(slots), slots, list(map(len, parts))

    def _forecast_known(self, context: Any) -> Forecast:
        state, slots = self._state, self._everyone(context)
        if not len(slots):
            return super()._forecast_known(context)
        if state.shares:
            return self._forecast(context, [(None, None)])
        starts, counts = np.array([0, len(slots)]), state.model.arrays.ledger[: len(slots), COUNT]
        rated = state.estimate(context, slots)
        return Forecast(state.actions.copy(), starts, *rated, counts.copy(), state.model.noise)

    def _learn(self, joined: Joined, *, whole: bool, refused: dict[int, str]) -> dict[int, str]:
        return self._state.learn(joined, whole=whole, refused=refused)
