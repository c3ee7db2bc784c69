"""All that a bandit has learned: the model and the names of its actions and columns."""

import copy
import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from stream_bandit.errors import InputError, quote
from stream_bandit.features.context import Name, place
from stream_bandit.features.encoder import Encoder
from stream_bandit.features.joined import Joined
from stream_bandit.features.vocabulary import (
    DROPPED,
    FIRST_FEATURE,
    MAX_FEATURES,
    REWARD,
    UNKNOWN,
    Vocabulary,
    is_placement,
)
from stream_bandit.ids import Id, IdColumn
from stream_bandit.model.blend import prior_at
from stream_bandit.model.layout import (
    NEXT_REFIT,
    PEAK,
    PRIOR_VARIANCE,
    REFUSED,
    SUPPORT,
    Floats,
    Ints,
    mean_squares,
    packed_size,
)
from stream_bandit.model.predict import estimate_rows
from stream_bandit.model.ridge import RidgeModel
from stream_bandit.model.weighting import Normaliser, propensity_weights
from stream_bandit.model.wild import TAME, WILD_REWARD, screen
from stream_bandit.settings.bandit import BanditSettings

logger = logging.getLogger(__name__)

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
        if type(candidates) not in (list, tuple, dict) or not set(map(type, candidates)) <= {
            int,
            str,
        }:
            return None
        slots = dict.fromkeys(map(self.slots.get, candidates))
        return None if None in slots or not slots else np.fromiter(slots, np.int32, len(slots))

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

    def learn(
        self, examples: Joined, *, whole: bool, refused: dict[int, str] | None = None
    ) -> dict[int, str]:
        """Return the refused rows with reasons. Learn the others, unless `whole` asks for all."""
        refused = self._past_action_limit(examples.actions) | (refused or {})
        rows = np.delete(np.arange(len(examples.rewards)), list(refused))
        if refused:
            examples = examples.take(rows)
        examples = replace(examples, contexts=examples.contexts.compact())
        columns = self.vocabulary.columns_of(examples.contexts.names)
        wild, stats, spoiled = self._screen(examples, columns)
        refused |= {int(rows[row]): reason for row, reason in wild.items()}
        if len(rows) == len(wild) or (refused and whole):
            return refused
        if wild:
            code_of = {name: code for code, name in enumerate(examples.contexts.names)}
            tame = examples.take(np.delete(np.arange(len(rows)), list(wild)))
            examples = replace(tame, contexts=tame.contexts.compact())
            codes = [code_of[name] for name in examples.contexts.names]
            columns, stats = columns[codes], stats[:, [*codes, -1]]
        for column in spoiled:
            self._forget_peak(column)
        self._learn_screened(examples, columns, stats)
        if spoiled:
            self.refit()
        return refused

    def _learn_screened(self, examples: Joined, columns: Ints, stats: Floats) -> None:
        contexts, actions, details = examples.contexts, examples.actions, examples.details
        weights = np.ones(len(examples)) if details.weights is None else details.weights
        model = self.model
        self.add_actions(self._unknown_in_order(actions))
        if (unknown := np.flatnonzero(columns == UNKNOWN)).size:
            self._add_features([contexts.names[code] for code in unknown.tolist()])
            columns = self.vocabulary.columns_of(contexts.names)
        codes = np.flatnonzero((columns >= 0) & (stats[SUPPORT, :-1] > 0))
        codes = codes[model.arrays.stats[PRIOR_VARIANCE, columns[codes]] == 0]
        if len(codes):
            model.open_columns(columns[codes], mean_squares(stats[:, codes]))
        if examples.times is not None:
            weights = weights * model.fades(examples.times)
        known = [self.slots.get(str(action), 0) for action in actions.values]
        slots = np.array(known, np.int32)[actions.codes]
        self._note(examples, slots, weights)
        if model.settings.weighs_by_propensity:
            raw = propensity_weights(details, len(examples), model.settings) * (weights > 0)
            weights = weights * self.normaliser.normalise(model, slots, raw)
        entries = columns.take(contexts.codes)
        model.learn(contexts.starts, entries, contexts.values, slots, examples.rewards, weights)
        if model.examples >= model.arrays.meter[NEXT_REFIT]:
            self.refit()

    def _note(self, examples: Joined, slots: Ints, weights: Floats) -> None:
        """For a subclass to learn more from the examples that passed. `weights` have faded."""

    def _screen(self, examples: Joined, columns: Ints) -> tuple[dict[int, str], Floats, list[int]]:
        """The wild rows, each name's stats once the others are in, and the spoiled columns."""
        contexts, rewards, own = examples.contexts, examples.rewards, self.model.arrays.stats
        sources = np.append(columns, REWARD)
        modelled = sources >= 0
        known = own[: REFUSED + 1].take(np.maximum(sources, 0), axis=1)
        known[:, ~modelled] = 0
        known[SUPPORT, sources == DROPPED] = -np.inf
        verdicts, stats, spoiled = screen(known, self.model.examples, contexts, rewards)
        own[REFUSED, sources[modelled]] = stats[REFUSED, modelled]
        wild = {}
        for row in np.flatnonzero(verdicts != TAME).tolist():
            what, value = "reward", rewards[row]
            if (entry := verdicts[row]) != WILD_REWARD:
                what, value = place(contexts.names[contexts.codes[entry]]), contexts.values[entry]
            wild[row] = f"{what} is {value:g}, over a million times its usual size"
        return wild, stats, sorted(set(sources[spoiled].tolist()))

    def _forget_peak(self, column: int) -> None:
        size = math.sqrt(self.model.arrays.stats[PEAK, column])
        slot = self.model.forget_peak(column)
        holder = "each expired action" if slot is None else f"action {quote(self.actions[slot])}"
        if slot is not None:
            self.digests.pop(slot, None)
        what, lost = "reward", "all that it had learned"
        if column != REWARD:
            what, lost = place(self.vocabulary.names[column - FIRST_FEATURE]), "that field so far"
        logger.warning(
            "an early %s of size %g was over a million times the usual, so %s forgets %s",
            *(what, size, holder, lost),
        )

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

    def _unknown_in_order(self, actions: IdColumn) -> list[Id]:
        """The new actions among the rows, in the order of their first rows."""
        unknown = np.array([str(action) not in self.slots for action in actions.values], bool)
        if not unknown.any():
            return []
        codes, firsts = np.unique(actions.codes[unknown[actions.codes]], return_index=True)
        return self._newcomers(actions.values[code] for code in codes[np.argsort(firsts)].tolist())

    def _past_action_limit(self, actions: IdColumn) -> dict[int, str]:
        if len(actions.values) <= (room := self.action_room()):
            return {}
        left_out = set(map(str, self._unknown_in_order(actions)[room:]))
        is_out = np.array([str(action) in left_out for action in actions.values], bool)
        rows = np.flatnonzero(is_out[actions.codes]).tolist()
        return {row: self._no_room(actions.values[actions.codes[row]]) for row in rows}

    def action_room(self) -> int:
        fitting = MAX_MODEL_BYTES // (_BYTES_PER_PAIR * packed_size(self.model.size))
        return max(min(MAX_ACTIONS, fitting) - len(self.actions), 0)

    def _no_room(self, action: Id) -> str:
        limit = f"{MAX_ACTIONS:,} actions"
        if len(self.actions) + self.action_room() < MAX_ACTIONS:
            features = len(self.vocabulary.names)
            limit = f"{MAX_MODEL_BYTES / 2**30:g} GiB of model memory, at {features:,} features"
        return f"action {quote(action)} is past the limit of {limit}"
