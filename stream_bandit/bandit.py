"""The public object: all that a bandit does, whichever reward model it has."""

import copy
import math
import os
import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any, Self

import numpy as np

from stream_bandit.errors import InputError, quote
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.features.joined import Joined
from stream_bandit.ids import Id
from stream_bandit.model import arguments, report
from stream_bandit.model.examples import Example, as_batch, many_examples
from stream_bandit.model.idleness import NEVER, Idleness
from stream_bandit.model.layout import Offsets
from stream_bandit.model.provenance import Provenance
from stream_bandit.policy import dial, request
from stream_bandit.policy.choosing import Choosing, Values
from stream_bandit.policy.forecaster import Candidates
from stream_bandit.policy.offered import Offered
from stream_bandit.policy.outlook import rule_of
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit.times import Moment

__all__ = ["Bandit", "Candidates", "Values", "random_position", "with_catalogue"]

_KINDS = {
    "ridge": ("stream_bandit.bandits.ridge", "RidgeBandit"),
    "fm": ("stream_bandit.bandits.factorized", "FactorizedBandit"),
}


class Bandit(Choosing):
    """A contextual bandit. Safe to share between threads.

    The keywords are those of `BanditSettings`. Bad input raises `InputError` and changes nothing.
    The calls that choose come from `Choosing`, and those that estimate from `Forecaster`.

    >>> bandit = Bandit(actions=["boots", "coat"], seed=0)
    >>> bandit.choose({"device": "ios"}).propensity
    0.5
    >>> for _ in range(20):
    ...     bandit.learn({"device": "ios"}, "boots", 1.0)
    ...     bandit.learn({"device": "ios"}, "coat", 0.0)
    >>> bandit.probabilities({"device": "ios"})
    {'boots': 0.995, 'coat': 0.005}
    """

    def __new__(cls, **keywords: Any) -> Bandit:
        """The subclass for `model`. They are built on this class, so it imports them on use."""
        if cls is Bandit:
            module, name = _KINDS[BanditSettings.pick(keywords).model]
            cls = getattr(import_module(module), name)
            if keywords.get("transform") is not None:
                cls = import_module("stream_bandit.bandits.transformed").transformed(cls)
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
        self._offered, self._idleness = Offered(), Idleness()
        #: The ids, as text, of the actions that `retire` has barred.
        self.retired: frozenset[str] = frozenset()
        #: Seconds that add to `delay`, as `set_age` gave them.
        self.age = 0.0
        self._rule = rule_of(self.settings)  # never changed in place, so copies may share it
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        now = self.summary()
        return f"<Bandit: {now.examples} examples, {now.actions} actions, {now.features} features>"

    @property
    def optimism(self) -> float:
        """From +1, acting on upper bounds, through 0, greedy, to −1, acting on lower bounds."""
        return dial.optimism(self.settings, self.age)

    def set_age(self, seconds: float) -> None:
        """Choose as if `delay` were this much longer. It is not saved with the policy.

        >>> bandit = Bandit(horizon="1h")
        >>> bandit.set_age(3600)
        >>> bandit.optimism
        0.0
        """
        if not 0 <= seconds < math.inf:
            raise InputError(f"the age is {quote(seconds)}, expected finite seconds from 0")
        with self._lock:
            self.age, self._rule = seconds, rule_of(self.settings, seconds)

    def copy(self) -> Self:
        """A bandit that chooses as this one does, and goes its own way."""
        with self._lock:
            twin = copy.copy(self)
            twin._lock = threading.RLock()
            twin._offered, twin._idleness = copy.copy(self._offered), copy.deepcopy(self._idleness)
            return twin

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
        self._learn_example(
            Example.checked(context, action, reward, weight, time, impression, self._offered)
        )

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
        joined = many_examples(contexts, actions, rewards, weights, times, columns, self.settings)
        with self._lock:
            arguments.refuse_rows(self._learn_current(joined, whole=True, refused={}))
            if not self.settings.transform:  # rewritten rows would match none of their log
                self.note_provenance(witnesses=self.provenance.witnesses.extended(joined))

    def learn_valid(self, joined: Joined, *, noted: bool = True) -> dict[int, str]:
        """Learn every row that can be learned, and return the others with their reasons.

        Unlike `learn` and `learn_many`, it notes every row in `provenance`, if `noted`.
        """
        rewards, given = np.array(joined.rewards, np.float64), joined.details.weights
        weights = np.ones(len(rewards)) if given is None else np.where(np.isnan(given), 1.0, given)
        columns = joined.contexts, joined.actions, rewards, weights, joined.times
        if len({len(column) for column in columns if column is not None}) > 1:
            raise InputError("the columns of the examples differ in length")
        invalid = arguments.out_of_range_rows(rewards, weights)
        filled = replace(joined, rewards=rewards, details=replace(joined.details, weights=weights))
        with self._lock:
            refused = self._learn_current(filled, whole=False, refused=invalid)
            if unlearned := [*refused, *self.retired_rows(joined)]:
                joined = joined.take(np.delete(np.arange(len(joined)), unlearned))
            if noted:
                self.provenance = self.provenance.extended(joined)
        return refused

    def add(self, actions: Iterable[Id]) -> None:
        """Make actions known. One that was retired comes back as a new one."""
        ids = request.check_actions(actions)
        with self._lock:
            self._make_room(ids)
            self._admit(ids)
            self.retired = self.retired.difference(map(str, ids))

    def retire(self, actions: Iterable[Id]) -> None:
        """`forget` actions and, until `add`, never choose them and pass over their examples.

        >>> bandit = Bandit(actions=["boots", "coat"])
        >>> bandit.retire(["coat"])
        >>> bandit.learn({}, "coat", 1)
        >>> bandit.probabilities({}, ["boots", "coat"])
        {'boots': 1.0}
        """
        ids = request.check_actions(actions)
        with self._lock:
            self.forget(ids)
            self.retired = self.retired.union(map(str, ids))

    def forget(self, actions: Iterable[Id]) -> None:
        """Drop actions with their examples and memory. One that is offered again is a new one.

        A call copies the model once, so give many at a time.
        """
        texts = set(map(str, request.check_actions(actions)))
        with self._lock:
            _, slots = self._roster()
            if known := [slots[text] for text in texts if text in slots]:
                self._drop(np.array(known), expired=False)

    def retired_rows(self, joined: Joined) -> list[int]:
        """The rows that learning passes over."""
        if not self.retired:
            return []
        barred = np.array([str(each) in self.retired for each in joined.actions.values], bool)
        return np.flatnonzero(barred[joined.actions.codes]).tolist()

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
        with self._lock:
            self._expire()  # those that only rows from before the last sweep have brought
            self._refit()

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
            self._make_room(self._unretired(settings.actions))
            self._adopt(settings)
            self.settings, self._rule = settings, rule_of(settings, self.age)
            if not settings.time_to_live:
                self._idleness.clock = self._idleness.swept_at = NEVER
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

    def _learn_example(self, example: Example) -> None:
        with self._lock:
            if refused := self._learn_current(as_batch([example]), whole=True, refused={}):
                raise InputError(refused[0])

    def _learn_current(
        self, joined: Joined, *, whole: bool, refused: dict[int, str]
    ) -> dict[int, str]:
        """`_learn`, for the rows whose actions are not retired."""
        rows: range | Offsets = range(len(joined))
        if barred := self.retired_rows(joined):
            rows = np.delete(np.arange(len(joined)), barred)
        return self._learn_in_turns(
            with_catalogue(joined, self.catalogue), rows, whole=whole, refused=refused
        )

    def _refit(self) -> None:
        raise NotImplementedError

    def _admit(self, actions: list[Id]) -> None:
        """Add those that are new: all of them, or none."""
        raise NotImplementedError

    def _adopt(self, settings: BanditSettings) -> None:
        """Take on settings that differ from `self.settings` in nothing that changes meaning."""
        raise NotImplementedError


def with_catalogue(joined: Joined, catalogue: Catalogue) -> Joined:
    """The rows with their items' features, where the catalogue adds to what they give."""
    if not catalogue:
        return joined
    features = catalogue.fill(joined.actions, joined.details.action_features)
    return replace(joined, details=replace(joined.details, action_features=features))


def random_position(seed: int | None) -> int:
    """A start in the random sequence. Those of two seeds all but surely lie far apart."""
    return int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]) >> 2
