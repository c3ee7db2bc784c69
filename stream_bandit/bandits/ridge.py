"""The bandit with one ridge model for each action, and its compiled shortcuts.

Those that choose read an action's own model alone. So once shelves or the features of actions have
been learned, they give way to `Bandit`'s methods, which go through a forecast.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stream_bandit.bandit import Candidates, Values
from stream_bandit.bandits.batches import RidgeBatches
from stream_bandit.features.context import MAX_MAGNITUDE, flatten
from stream_bandit.features.encoder import UNREAD
from stream_bandit.ids import Id, check_id
from stream_bandit.model import arguments
from stream_bandit.model.bundle import bind
from stream_bandit.model.examples import Example, told
from stream_bandit.model.layout import Floats, Ints
from stream_bandit.model.single import bind_learner, learn_slot
from stream_bandit.model.updates import REFIT_DUE, UNUSUAL
from stream_bandit.policy.choose import INVALID, WORN, choose_one, room_for_context
from stream_bandit.policy.decision import Decision
from stream_bandit.policy.distribution import CHANCE, SCRATCH_ROWS
from stream_bandit.policy.offer import Offer
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.times import MILLISECONDS_FROM, Moment

_ONE = 1.0  # the default weight, which needs no check
_NOWHERE: list[int] = []
_PAGE_FIELDS = frozenset(("action_features", "shelf", "row", "position"))
# Other candidates may have features, or be spent by one reading.
_LISTS = type(None), list, tuple


class RidgeBandit(RidgeBatches):
    def choose(
        self, context: Any, candidates: Candidates = None, *, values: Values = None
    ) -> Decision:
        self._lock.acquire()
        try:
            state = self._state
            if state.shares:
                return super().choose(context, candidates, values=values)
            slot, chooser = INVALID, state.chooser
            if (
                chooser
                and values is None
                and (self._admitted is self.catalogue if candidates is None else not self._ttl)
            ):
                slot, propensity, score = chooser(context, candidates, self.position)
                if slot == UNREAD and candidates is None:
                    state.encoder.encode(context)
                    slot, propensity, score = chooser(state.encoder, None, self.position)
                if slot == WORN:
                    state.model.maintain(self._written.last_read())
                    slot, propensity, score = chooser(state.encoder, candidates, self.position)
            if slot < 0:
                slots, (slot, propensity, score) = self._decide(context, candidates, values)
                if self._ttl and candidates is not None:
                    self.idleness.note_offer(slots.tolist())
            self.position += 1
            if candidates is not None and (self._offered or type(candidates) is not list):
                self._offered.note([state.actions[slot]], candidates)
            return Decision(state.actions[slot], propensity, score)
        finally:
            self._lock.release()

    def probabilities(
        self, context: Any, candidates: Candidates = None, *, values: Values = None
    ) -> dict[Id, float]:
        with self._lock:
            if self._state.shares:
                return super().probabilities(context, candidates, values=values)
            slots, _ = self._decide(context, candidates, values)
            chances = self._scratch[CHANCE, : len(slots)].tolist()
            return dict(zip(self._ids(slots), chances, strict=True))

    def learn(
        self,
        context: Any,
        action: Id,
        reward: float,
        *,
        weight: float = _ONE,
        time: Moment | None = None,
        **impression: Any,
    ) -> None:
        if type(action) is not str and type(action) is not int:
            action = check_id(action, "action")
        if type(reward) is not float:
            small = type(reward) is int and 0 <= reward <= 1
            reward = float(reward) if small else arguments.check_reward(reward)
        if weight is not _ONE and (type(weight) is not float or not 0 <= weight <= MAX_MAGNITUDE):
            weight = arguments.check_weight(weight)
        if time is None or (type(time) is float and 0.0 <= time < MILLISECONDS_FROM):
            moment = time
        else:
            moment = arguments.check_time(time)
        self._lock.acquire()  # `with` would add a tenth to this call
        try:
            state = self._state
            slot = state.slots.get(action)
            if slot is None:
                slot = state.slots.get(str(check_id(action, "action")))
            kept = 1.0 if moment is None else state.model.kept_of(moment)
            if (
                slot is None
                or kept is None
                or (self._ttl and self._needs_turnover(self._ttl, moment, impression))
            ):
                # The batch path admits whatever is new, and words the refusals.
                super().learn(context, action, reward, weight=weight, time=time, **impression)
                return
            learner = state.learner or self._bind_learner()
            if (
                self._unweighted
                and (self.catalogue is self._unstocked or not self.catalogue)
                and not self._offered
                and (not impression or _is_plain(action, impression))
            ):
                outcome = learner(context, _NOWHERE, slot, reward, weight * kept)
                if outcome:
                    if outcome == UNREAD:
                        state.encoder.encode(context)
                        outcome = learner(state.encoder, _NOWHERE, slot, reward, weight * kept)
                    if outcome == UNUSUAL:
                        super().learn(
                            context, action, reward, weight=weight, time=time, **impression
                        )
                        return
                    if outcome == REFIT_DUE:
                        state.refit()
            else:
                features, details = told(action, impression, self._offered)
                if not learn_slot(
                    state, self.catalogue, context, slot, reward, weight, moment, features, details
                ):
                    flat, reward = flatten(context), arguments.check_reward(reward)
                    example = Example(flat, action, reward, weight, moment, features, details)
                    self._learn_example(example)
                    return
            idleness = self._idleness
            idleness.turns[slot] = idleness.turn = idleness.turn + 1.0
            if self._ttl:
                idleness.note_time(slot, moment)
        finally:
            self._lock.release()

    def set_age(self, seconds: float) -> None:
        with self._lock:
            super().set_age(seconds)
            if self._state.chooser:  # a client sets the age too often to bind the kernel anew
                self._bound_rule[:] = self._rule

    def _adopt(self, settings: BanditSettings) -> None:
        super()._adopt(settings)
        self._unweighted, self._ttl = not settings.weighs_by_propensity, settings.time_to_live
        self._state.chooser = self._state.learner = None
        # Knowing the empty catalogue by sight spares `learn` a call.
        self._unstocked = None if self.catalogue else self.catalogue

    def _needs_turnover(
        self, ttl: float, time: float | None, impression: Mapping[str, Any]
    ) -> bool:
        begins_step = time is not None and self._idleness.begins_step(time, ttl)
        return begins_step or impression.get("candidates") is not None

    def _bind_learner(self) -> Callable[..., int]:
        self._idleness.cover(len(self._state.actions))
        return bind_learner(self._state)

    def _bind_chooser(self) -> Callable[..., tuple[int, float, float]]:
        state, (arrays, updates) = self._state, self._state.model.for_choosing()
        self._scratch = np.empty((SCRATCH_ROWS, len(state.actions)))
        self._written = Offer(state.slots, state.model.everyone)
        self._bound_rule: Floats = self._rule.copy()
        given = state.encoder.reader, state.encoder.top_slot, self._written.arrays, self._bound_rule
        rooms = self._scratch, room_for_context(arrays.stats)
        state.chooser = bind(choose_one, (arrays[1:], updates, *given, *rooms), object, object, 0)
        return state.chooser

    def _decide(
        self, context: Any, candidates: Candidates, values: Values
    ) -> tuple[Ints, tuple[int, float, float]]:
        """For any input: it is checked and written, and the actions are made ready."""
        state = self._state
        slots, worth = self._offer(context, candidates, values)
        chooser = state.chooser or self._bind_chooser()
        self._written.write(slots, worth)
        outcome = chooser(context, self._written, self.position)
        if outcome[0] == UNREAD:
            state.encoder.encode(context)
            outcome = chooser(state.encoder, self._written, self.position)
        if outcome[0] == WORN:
            state.model.maintain(slots)
            outcome = chooser(state.encoder, self._written, self.position)
        if outcome[0] != INVALID:
            return slots, outcome
        flatten(context)
        raise AssertionError("a context that the kernel refuses must be invalid")


def _is_plain(action: Id, impression: Mapping[str, Any]) -> bool:
    """Whether it tells nothing of a page or of features. If so, it has been checked."""
    if not _PAGE_FIELDS.isdisjoint(impression) or type(impression.get("candidates")) not in _LISTS:
        return False
    told(action, impression, {})
    return True
