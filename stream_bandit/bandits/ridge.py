"""The bandit with one ridge model for each action."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from stream_bandit.bandit import Bandit, Candidates, Values
from stream_bandit.errors import InputError
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.context import MAX_MAGNITUDE, flatten
from stream_bandit.features.joined import Joined
from stream_bandit.features.menus import Menus
from stream_bandit.ids import Id, IdColumn, check_id
from stream_bandit.model import arguments, report
from stream_bandit.model.bundle import bind
from stream_bandit.model.expect import expect_rows
from stream_bandit.model.layout import COUNT, REWARD_SUM, Floats, Ints, Offsets
from stream_bandit.model.predict import estimate_one, estimate_rows
from stream_bandit.model.state import Examples, State
from stream_bandit.model.updates import LEARNED, REFIT_DUE, learn_one
from stream_bandit.policy import dial
from stream_bandit.policy.choose import CHANCE, INVALID, SCRATCH_ROWS, WORN, choose_one, choose_rows
from stream_bandit.policy.decision import Decision, Decisions
from stream_bandit.policy.forecast import Forecast, Shelves
from stream_bandit.policy.many import chance_rows
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.times import Moment

_NO_VALUES = np.empty(0)


class RidgeBandit(Bandit):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._state = State(self.settings)
        self._scratch = np.empty((SCRATCH_ROWS, 0))
        self._adopt(self.settings)

    def choose(
        self, context: Any, candidates: Candidates = None, *, values: Values = None
    ) -> Decision:
        self._lock.acquire()
        try:
            slots, (place, propensity, score) = self._decide(context, candidates, values)
            self.position += 1
            slot = place if candidates is None else slots[place]
            return Decision(self._state.actions[slot], propensity, score)
        finally:
            self._lock.release()

    def choose_many(
        self, contexts: Any, candidates: Candidates = None, *, values: Values = None
    ) -> Decisions:
        batch, reasons = ContextBatch.build(contexts)
        arguments.refuse_rows(reasons)
        with self._lock:
            state = self._state
            slots, worth = self._offer({}, candidates, values)
            state.model.maintain(slots)
            columns = state.columns(batch.names).take(batch.codes)
            places, propensities, scores = choose_rows(
                *state.model.arrays[1:],
                self._rule,
                slots,
                worth,
                np.empty((SCRATCH_ROWS, len(slots))),
                columns,
                batch.values,
                batch.starts,
                self.position,
            )
            self.position += len(batch)
            ids = self._ids(slots)
        small = all(type(action) is int and abs(action) < 2**63 for action in ids)
        return Decisions(np.array(ids, np.int64 if small else object)[places], propensities, scores)

    def probabilities(
        self, context: Any, candidates: Candidates = None, *, values: Values = None
    ) -> dict[Id, float]:
        with self._lock:
            slots, _ = self._decide(context, candidates, values)
            chances = self._scratch[CHANCE, : len(slots)].tolist()
            return dict(zip(self._ids(slots), chances, strict=True))

    def estimate(self, context: Any) -> dict[Id, tuple[float, float]]:
        with self._lock:
            return self._estimate(context, self._state.model.everyone)

    def estimate_many(self, contexts: Any) -> tuple[list[Id], Floats, Floats]:
        batch, reasons = ContextBatch.build(contexts)
        arguments.refuse_rows(reasons)
        with self._lock:
            model = self._state.model
            model.maintain(model.everyone)
            _, inverse, table, _, stats, meter = model.arrays
            columns = self._state.columns(batch.names).take(batch.codes)
            means, widths = estimate_rows(
                inverse, table, stats, meter, model.everyone, columns, batch.values, batch.starts
            )
            return self._ids(model.everyone), means, widths

    def chances_of(
        self, contexts: ContextBatch, menus: Menus, position: int = 0
    ) -> tuple[Floats, Floats]:
        with self._lock:
            rows = self._rows(contexts, menus)
            scratch = np.empty((SCRATCH_ROWS, len(menus.actions)))
            _, inverse, table, ledger, stats, meter = self._state.model.arrays
            return chance_rows(
                inverse, table, ledger, stats, meter, self._rule, scratch, *rows, position
            )

    def expect_rows(
        self,
        contexts: ContextBatch,
        menus: Menus,
        chances: Floats,
        rows: Offsets,
        draws: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        with self._lock:
            cells = self._rows(contexts, menus)
            _, inverse, table, _, stats, meter = self._state.model.arrays
            quantiles = _NO_VALUES if draws is None else draws
            return expect_rows(inverse, table, stats, meter, *cells, chances, rows, quantiles)

    def totals(self) -> dict[Id, tuple[int, float]]:
        with self._lock:
            ledger = self._state.model.arrays.ledger
            return {
                action: (int(ledger[slot, COUNT]), float(ledger[slot, REWARD_SUM]))
                for slot, action in enumerate(self._state.actions)
            }

    def copy(self) -> Bandit:
        with self._lock:
            twin, own = copy.copy(self), self._state
            twin._lock, twin._state = threading.RLock(), State(self.settings)
            twin._state.model = copy.deepcopy(own.model)
            twin._state.actions, twin._state.slots = list(own.actions), dict(own.slots)
            twin._state.use(own.vocabulary)
            return twin

    def bounds(
        self, context: Any, candidates: Candidates = None
    ) -> dict[Id, tuple[float, float, float]]:
        with self._lock:
            model = self._state.model
            slots = model.everyone if candidates is None else self._offer(context, candidates)[0]
            below, above = (alpha * model.noise for alpha in dial.alphas(self.settings))
            estimates = self._estimate(context, slots)
        return {
            action: (mean - below * width, mean, mean + above * width)
            for action, (mean, width) in estimates.items()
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
        if type(action) is not str and type(action) is not int:
            action = check_id(action, "action")
        if type(reward) is int and 0 <= reward <= 1:
            reward = float(reward)
        elif type(reward) is not float:
            reward = arguments.check_reward(reward)
        if type(weight) is not float or not 0 <= weight <= MAX_MAGNITUDE:
            weight = arguments.check_weight(weight)
        if impression:
            arguments.check_impression_fields(impression)
        moment = None if time is None else arguments.check_time(time)
        self._lock.acquire()  # `with` would add a tenth to this call
        try:
            state = self._state
            slot = state.slots.get(action)
            if slot is None:
                slot = state.slots.get(str(check_id(action, "action")))
            kept = 1.0 if moment is None else state.model.kept_of(moment)
            if slot is not None and kept is not None:
                learner = state.learner or self._bind_learner()
                outcome = learner(state.encoder.encode(context), slot, reward, weight * kept)
                if outcome == LEARNED:
                    return
                if outcome == REFIT_DUE:
                    state.refit()
                    return
            self._learn_unusual(context, action, reward, weight, moment)
        finally:
            self._lock.release()

    def refit(self) -> None:
        with self._lock:
            if self._state.model.fitted_at != self._state.model.examples:
                self._state.refit()

    def summary(self) -> report.Summary:
        with self._lock:
            return report.summarise(self._state, self.optimism)

    def describe_actions(self, top: int = 3) -> list[report.ActionReport]:
        with self._lock:
            return report.describe_actions(self._state, top)

    @contextmanager
    def locked_state(self) -> Iterator[State]:
        """For snapshots: the learned state, with every other thread kept out."""
        with self._lock:
            yield self._state

    def _adopt(self, settings: BanditSettings) -> None:
        self._state.add_actions(settings.actions)
        old, self._state.model.settings = self.settings, settings
        if (settings.ridge, settings.noise) != (old.ridge, old.noise):
            self._state.refit()
        self._rule = np.array(dial.rule(settings), np.float64)
        self._state.chooser = None

    def _bind_learner(self) -> Callable[..., int]:
        state = self._state
        arrays = *state.model.arrays, state.encoder.columns, state.encoder.values
        entries = np.empty(state.model.size, np.int32), np.empty(state.model.size)
        state.learner = bind(learn_one, (*arrays, *entries), 0, 0, 0.0, 0.0)
        return state.learner

    def _bind_chooser(self) -> Callable[..., tuple[int, float, float]]:
        state = self._state
        self._scratch = np.empty((SCRATCH_ROWS, len(state.actions)))
        arrays = *state.model.arrays, state.encoder.columns, state.encoder.values
        others = state.model.everyone, _NO_VALUES, 0, 0
        state.chooser = bind(choose_one, (*arrays, self._rule, self._scratch), *others)
        return state.chooser

    def _ids(self, slots: Ints) -> list[Id]:
        return [self._state.actions[slot] for slot in slots.tolist()]

    def _rows(
        self, contexts: ContextBatch, menus: Menus
    ) -> tuple[Ints, Floats, Offsets, Ints, Offsets, Ints, Offsets]:
        """Contexts and candidates as the kernels read them. New candidates join."""
        if len(contexts) != len(menus.codes):
            raise InputError("the contexts and their candidates differ in length")
        slots, _ = self._offer({}, menus.actions)
        self._state.model.maintain(slots)
        columns = self._state.columns(contexts.names).take(contexts.codes)
        offered = slots.take(menus.entries), menus.starts, menus.codes, menus.cells
        return columns, contexts.values, contexts.starts, *offered

    def _offer(
        self, context: Any, candidates: Candidates, values: Values = None
    ) -> tuple[Ints, Floats]:
        """The candidates' slots and values. New ones join only if all of the input is valid."""
        state = self._state
        slots = state.model.everyone if candidates is None else state.known_slots(candidates)
        if slots is None:
            ids = arguments.check_candidates(candidates)
            worth = _NO_VALUES if values is None else arguments.check_values(values, ids)
            flatten(context)
            state.add_actions(ids)
            slots = np.array([state.slots[str(action)] for action in ids], np.int32)
        elif len(slots):
            worth = (
                _NO_VALUES if values is None else arguments.check_values(values, self._ids(slots))
            )
        else:
            raise InputError("there are no actions to choose from; give actions or candidates")
        return slots, worth

    def _decide(
        self, context: Any, candidates: Candidates, values: Values
    ) -> tuple[Ints, tuple[int, float, float]]:
        state = self._state
        slots, worth = state.model.everyone, _NO_VALUES
        if candidates is not None or values is not None or not state.actions:
            slots, worth = self._offer(context, candidates, values)
        chooser, length = state.chooser or self._bind_chooser(), state.encoder.encode(context)
        outcome = chooser(slots, worth, length, self.position)
        if outcome[0] == WORN:
            state.model.maintain(slots)
            outcome = chooser(slots, worth, length, self.position)
        if outcome[0] != INVALID:
            return slots, outcome
        flatten(context)
        raise AssertionError("a context that the kernel refuses must be invalid")

    def _estimate(self, context: Any, slots: Ints) -> dict[Id, tuple[float, float]]:
        encoder, model = self._state.encoder, self._state.model
        length = encoder.encode_checked(context)
        model.maintain(slots)
        _, inverse, table, _, stats, meter = model.arrays
        means, widths = estimate_one(
            inverse, table, stats, meter, slots, encoder.columns, encoder.values, length
        )
        pairs = zip(means.tolist(), widths.tolist(), strict=True)
        return dict(zip(self._ids(slots), pairs, strict=True))

    def _learn_unusual(
        self, context: Any, action: Id, reward: float, weight: float, moment: float | None
    ) -> None:
        """The batch path admits new actions, features and epochs, and words the refusals."""
        batch, reasons = ContextBatch.build([context])
        rewards, weights = np.array([arguments.check_reward(reward)]), np.array([weight])
        times = None if moment is None else np.array([moment])
        examples = Examples(batch, IdColumn.of([action]), rewards, weights, times)
        if reasons := reasons or self._state.learn(examples, whole=True):
            raise InputError(reasons[0])

    def _forecast(self, context: Any, shelves: Shelves) -> Forecast:
        offers = [self._offer(context, candidates)[0] for _, candidates in shelves]
        slots, encoder, model = np.concatenate(offers), self._state.encoder, self._state.model
        length = encoder.encode_checked(context)
        model.maintain(slots)
        _, inverse, table, ledger, stats, meter = model.arrays
        means, widths = estimate_one(
            inverse, table, stats, meter, slots, encoder.columns, encoder.values, length
        )
        starts = np.cumsum([0, *map(len, offers)])
        return Forecast(self._ids(slots), starts, means, widths, ledger[slots, COUNT], model.noise)

    def _learn(self, joined: Joined, *, whole: bool, refused: dict[int, str]) -> dict[int, str]:
        given = joined.details.weights
        weights = np.ones(len(joined)) if given is None else given
        examples = Examples(joined.contexts, joined.actions, joined.rewards, weights, joined.times)
        return self._state.learn(examples, whole=whole, refused=refused)
