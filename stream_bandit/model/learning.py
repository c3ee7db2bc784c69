"""How a state learns a batch: limits, wild values, new names, weights, and then the sums."""

import logging
import math
from dataclasses import replace

import numpy as np

from stream_bandit.errors import quote
from stream_bandit.features.context import place
from stream_bandit.features.joined import Joined
from stream_bandit.features.vocabulary import (
    FIRST_FEATURE,
    REWARD,
    UNKNOWN,
)
from stream_bandit.ids import Id, IdColumn
from stream_bandit.model.batches import learn_batch, or_ones
from stream_bandit.model.layout import (
    NEXT_REFIT,
    PEAK,
    PRIOR_VARIANCE,
    REFUSED,
    SUPPORT,
    Floats,
    Ints,
    Offsets,
    mean_squares,
)
from stream_bandit.model.screening import WILD_REWARD, known_stats, screen
from stream_bandit.model.state import State
from stream_bandit.model.summing import add_summed, sums_of
from stream_bandit.model.weighting import propensity_weights

logger = logging.getLogger(__name__)


class LearningState(State):
    def learn(
        self, examples: Joined, *, whole: bool, refused: dict[int, str] | None = None
    ) -> dict[int, str]:
        """Return the refused rows with reasons. Learn the others, unless `whole` asks for all."""
        refused = self._past_action_limit(examples.actions) | (refused or {})
        rows: range | Offsets = range(len(examples))
        if refused:
            rows = np.delete(np.arange(len(examples)), list(refused))
            examples = examples.take(rows)
        if (compact := examples.contexts.compact()) is not examples.contexts:
            examples = replace(examples, contexts=compact)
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
        weights = details.weights
        model = self.model
        self.add_actions(self._unknown_in_order(actions))
        if (unknown := (columns == UNKNOWN).nonzero()[0]).size:
            self._add_features([contexts.names[code] for code in unknown.tolist()])
            columns = self.vocabulary.columns_of(contexts.names)
        codes = ((columns >= 0) & (stats[SUPPORT, :-1] > 0)).nonzero()[0]
        codes = codes[model.arrays.stats[PRIOR_VARIANCE, columns[codes]] == 0]
        if len(codes):
            model.open_columns(columns[codes], mean_squares(stats[:, codes]))
        if examples.times is not None:
            weights = or_ones(weights, len(examples)) * model.fades(examples.times)
        known = np.array([self.slots.get(str(action), 0) for action in actions.values], np.int32)
        # A decoded batch's codes are read-only, which would compile the kernels a second time.
        slots = actions.spread(known)
        slots = slots if slots.flags.writeable else slots.copy()
        self._note(examples, slots, weights)
        if model.settings.weighs_by_propensity:
            weights = or_ones(weights, len(examples))
            raw = propensity_weights(details, len(examples), model.settings) * (weights > 0)
            weights = weights * self.normaliser.normalise(model, slots, raw)
        summed = sums_of(examples)
        if summed and (weights is None or (weights == 1).all()) and columns.min() >= 0:
            add_summed(model.arrays, summed, columns, known)
        else:
            learn_batch(model, contexts, columns, slots, examples.rewards, weights)
        if model.examples >= model.arrays.meter[NEXT_REFIT]:
            self.refit()

    def _note(self, examples: Joined, slots: Ints, weights: Floats | None) -> None:
        """For a subclass to learn more from the examples that passed. `weights` have faded."""

    def _screen(self, examples: Joined, columns: Ints) -> tuple[dict[int, str], Floats, list[int]]:
        """The wild rows, each name's stats once the others are in, and the spoiled columns."""
        contexts, rewards, own = examples.contexts.lean, examples.rewards, self.model.arrays.stats
        sources = np.concatenate((columns, (REWARD,)))
        known = known_stats(own, sources)
        verdicts, stats, spoiled = screen(known, self.model.examples, contexts, rewards)
        modelled = sources >= 0
        own[REFUSED][sources[modelled]] = stats[REFUSED][modelled]
        wild = {}
        for row, entry in verdicts.items():
            what, value = "reward", rewards[row]
            if entry != WILD_REWARD:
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

    def _unknown_in_order(self, actions: IdColumn) -> list[Id]:
        """The new actions among the rows, in the order of their first rows."""
        is_new = [str(action) not in self.slots for action in actions.values]
        if not any(is_new):
            return []
        firsts = np.full(len(is_new), len(actions))
        np.minimum.at(firsts, actions.codes, np.arange(len(actions)))
        codes = actions.codes[np.sort(firsts[np.array(is_new) & (firsts < len(actions))])]
        return self._newcomers(actions.values[code] for code in codes.tolist())

    def _past_action_limit(self, actions: IdColumn) -> dict[int, str]:
        if len(actions.values) <= (room := self.action_room()):
            return {}
        left_out = set(map(str, self._unknown_in_order(actions)[room:]))
        is_out = np.array([str(action) in left_out for action in actions.values], bool)
        rows = np.flatnonzero(is_out[actions.codes]).tolist()
        return {row: self._no_room(actions.values[actions.codes[row]]) for row in rows}
