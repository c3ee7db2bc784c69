"""All that a bandit has learned: the model and the names of its actions and columns."""

import copy
import math
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from stream_bandit.errors import InputError, quote
from stream_bandit.features.context import Name
from stream_bandit.features.encoder import Encoder
from stream_bandit.features.vocabulary import (
    FIRST_FEATURE,
    MAX_FEATURES,
    Vocabulary,
    is_placement,
)
from stream_bandit.ids import Id
from stream_bandit.model.blend import prior_at
from stream_bandit.model.layout import (
    Floats,
    Ints,
    packed_size,
)
from stream_bandit.model.predict import estimate_rows
from stream_bandit.model.ridge import RidgeModel
from stream_bandit.model.roster import slots_of
from stream_bandit.model.weighting import Normaliser
from stream_bandit.settings.bandit import BanditSettings

MAX_ACTIONS = 100_000
MAX_MODEL_BYTES = 2 * 2**30
# One double in the sums and one in the inverse.
_BYTES_PER_PAIR = 16


class State:
    def __init__(self, settings: BanditSettings) -> None:
        self.model = RidgeModel(settings)
        self.use(Vocabulary(settings.hash_features))
        self.normaliser = Normaliser()
        self.actions: list[Id] = []
        # Each action under its text, and also under its integer if it was given as one.
        self.slots: dict[Id, int] = {}
        # For snapshots: the count at which an action was last written or read, and its digests.
        self.digests: dict[int, tuple[float, list[str]]] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = copy.copy(self)
        twin.model, twin.normaliser = copy.deepcopy((self.model, self.normaliser))
        twin.actions, twin.slots, twin.digests = list(self.actions), dict(self.slots), {}
        twin.use(self.vocabulary)
        return twin

    def use(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self.encoder = vocabulary, Encoder(vocabulary)
        self._forget_bundles()

    def _forget_bundles(self) -> None:
        # The kernels for single events, each with a bundle of arrays that may now have moved.
        self.learner: Callable[..., int] | None = None
        self.chooser: Callable[..., tuple[int, float, float]] | None = None

    def add_actions(self, actions: Iterable[Id]) -> None:
        """Add those that are new: all of them, or none."""
        new = self._newcomers(actions)
        if len(new) > (room := self.action_room()):
            raise InputError(self._no_room(new[room]))
        if new:
            self.model.grow(len(self.actions) + len(new), self.model.size)
            self._forget_bundles()
        for action in new:
            self.slots[action] = self.slots[str(action)] = len(self.actions)
            self.actions.append(action)

    def keep_actions(self, slots: Ints) -> None:
        """Drop all other actions. These move up, in their order, and forecast as before."""
        kept, largest = slots.tolist(), self.normaliser.largest
        self.model.keep_actions(slots)
        self.normaliser.largest = largest[slots[slots < len(largest)]]
        self.actions = [self.actions[slot] for slot in kept]
        self.slots = {key: at for at, each in enumerate(self.actions) for key in (each, str(each))}
        self.digests = {at: self.digests[old] for at, old in enumerate(kept) if old in self.digests}
        self._forget_bundles()

    def known_slots(self, candidates: Any) -> Ints | None:
        """The distinct slots of a plain collection of known actions; None for anything else."""
        plain = type(candidates) in (list, tuple, dict)
        if not plain or (found := slots_of(self.slots, list(candidates))) is None:
            return None
        if len(distinct := dict.fromkeys(found.tolist())) < len(found):
            found = np.array(list(distinct))
        return found.astype(np.int32)

    def estimate(self, context: Any, slots: Ints) -> tuple[Floats, Floats]:
        """These actions' own means and widths, in the top slot."""
        columns, values = self._entries(context)
        self.model.maintain(slots)
        _, inverse, table, _, stats, meter = self.model.arrays
        starts = np.array([0, len(values)])
        means, widths = estimate_rows(inverse, table, stats, meter, slots, columns, values, starts)
        return means[0], widths[0]

    def prior(self, context: Any, slots: Ints) -> tuple[Floats, Floats, float, float]:
        _, _, table, _, stats, meter = self.model.arrays
        return prior_at(table, stats, meter, slots, *self._entries(context))

    def _entries(self, context: Any) -> tuple[Ints, Floats]:
        length = self.encoder.at_top(self.encoder.encode_checked(context))
        return self.encoder.columns[:length], self.encoder.values[:length]

    def refit(self) -> None:
        self._fit_prior(self.vocabulary.names)

    def _fit_prior(self, names: list[Name]) -> None:
        self.model.refit(list(map(str, self.actions)), list(map(is_placement, names)))

    def _add_features(self, names: list[Name]) -> None:
        pairs = MAX_MODEL_BYTES // (_BYTES_PER_PAIR * len(self.actions))
        room = min(MAX_FEATURES, (math.isqrt(8 * pairs + 1) - 1) // 2 - FIRST_FEATURE)
        self.change_vocabulary(self.vocabulary.extended(names, room))

    def change_vocabulary(self, new: Vocabulary) -> None:
        """`new` lists the names that stay in their old order, and then any others."""
        old = self.vocabulary
        kept = [column for name, column in old.columns.items() if name in new.columns]
        if len(kept) < len(old.names):
            self.model.keep_columns([*range(FIRST_FEATURE), *kept])
            self.digests.clear()
            self._fit_prior(new.names[: len(kept)])
        self.model.grow(len(self.actions), FIRST_FEATURE + len(new.names))
        self.use(new)

    def _newcomers(self, actions: Iterable[Id]) -> list[Id]:
        first_given: dict[str, Id] = {}
        for action in actions:
            if str(action) not in self.slots:
                first_given.setdefault(str(action), action)
        return list(first_given.values())

    def action_room(self) -> int:
        fitting = MAX_MODEL_BYTES // (_BYTES_PER_PAIR * packed_size(self.model.size))
        return max(min(MAX_ACTIONS, fitting) - len(self.actions), 0)

    def _no_room(self, action: Id) -> str:
        limit = f"{MAX_ACTIONS:,} actions"
        if len(self.actions) + self.action_room() < MAX_ACTIONS:
            features = len(self.vocabulary.names)
            limit = f"{MAX_MODEL_BYTES / 2**30:g} GiB of model memory, at {features:,} features"
        return f"action {quote(action)} is past the limit of {limit}"
