"""The ridge model on pages: the actions' own models, and what placement, shelves and features add.

With `ridge` pinned none of that takes part, and the model is textbook ridge on the context.
"""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np

from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.features.joined import Joined
from stream_bandit.features.placement import with_placement
from stream_bandit.features.vocabulary import CONSTANT, Vocabulary
from stream_bandit.ids import Id
from stream_bandit.model.batches import or_ones
from stream_bandit.model.blend import blend, read_features
from stream_bandit.model.kinship import Kinship, fit_kinship
from stream_bandit.model.layout import COUNT, EPOCH, Floats, Ints, Offsets
from stream_bandit.model.learning import LearningState
from stream_bandit.model.shelves import Shelves
from stream_bandit.model.stocked import Stocked
from stream_bandit.model.tally import Tally
from stream_bandit.settings.bandit import BanditSettings

_MOST_KIN = 2_048
_LONGEST_BETWEEN_FITS = 100_000
_NOTHING = np.empty((0, 0))


class PageState(LearningState):
    def __init__(self, settings: BanditSettings) -> None:
        super().__init__(settings)
        self._forget_pages()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = super().__deepcopy__(memo)
        twin.shelves, twin.features = copy.deepcopy((self.shelves, self.features))
        twin._stocked = None
        return twin

    def _forget_pages(self) -> None:
        settings = self.model.settings
        self.shelves, self.features = Shelves(settings), Tally(settings.hash_features)
        self.kinship: Kinship | None = None
        self.kinship_at = 0
        #: Whether a forecast takes more than the action's own model.
        self.shares = False
        self._stocked: Stocked | None = None

    def expire(self, slots: Offsets) -> None:
        """Keep what these actions, which are about to go, have taught."""
        known, labels = len(self.model.expired.labels), [str(self.actions[at]) for at in slots]
        self.features.expire(slots, known, self.model.expire(slots, labels))

    def keep_actions(self, slots: Ints) -> None:
        super().keep_actions(slots)
        self.features.keep(slots)
        self.shelves.tally.keep(slots)
        self._stocked = None

    def change_vocabulary(self, new: Vocabulary) -> None:
        super().change_vocabulary(new)
        if len(self.features.expired) > (known := len(self.model.expired.labels)):
            self.features.expired = self.features.expired[:known]  # a wider model keeps fewer
            self.features.keep(self.model.everyone)

    def adopt(self, settings: BanditSettings) -> None:
        old, self.model.settings = self.model.settings, settings
        if settings.ridge is not None and old.ridge is None:
            words = self.vocabulary
            self.change_vocabulary(Vocabulary(words.buckets, words.context_names, words.dropped))
            self._forget_pages()
        self.shelves.state.model.settings = settings
        if (settings.ridge, settings.noise) != (old.ridge, old.noise):
            self.refit()

    def learn(
        self, examples: Joined, *, whole: bool, refused: dict[int, str] | None = None
    ) -> dict[int, str]:
        if self.model.settings.ridge is None:
            contexts = with_placement(examples.contexts, examples.details)
            examples = replace(examples, contexts=contexts)
        dropped = self._dropped()
        refused = super().learn(examples, whole=whole, refused=refused)
        self.follow_kinship(columns_moved=self._dropped() != dropped)
        return refused

    def follow_kinship(self, *, columns_moved: bool = False) -> None:
        """Fit it again, if the examples have grown by an eighth."""
        since = self.model.examples - self.kinship_at
        due = since > self.kinship_at // 8 or since > _LONGEST_BETWEEN_FITS
        if not (due or columns_moved or self.kinship is None):
            return
        if self.features:
            self._fit_kinship()
        else:
            self.kinship, self.shares = None, bool(self.shelves)

    def stocked(self, catalogue: Catalogue) -> Stocked:
        words, stocked = self.features.vocabulary, self._stocked
        if not (stocked and stocked.catalogue is catalogue and stocked.vocabulary is words):
            stocked = self._stocked = Stocked(catalogue, words)
        return stocked

    def refit(self) -> None:
        super().refit()
        if self.shelves:
            self.shelves.state.refit()
        self._fit_kinship()

    def forecast(
        self,
        context: Any,
        slots: Ints,
        titles: list[Id | None],
        sizes: list[int],
        given: ContextBatch | None,
        catalogue: Catalogue,
    ) -> tuple[Floats, Floats]:
        """The means and widths of each shelf's candidates, given any features they came with.

        The shelves have these `titles`, and take `sizes` of the `slots` in turn.
        """
        means, widths = self.estimate(context, slots)
        if not self.shares:
            return means, widths
        x, prior_means, level, variance = self.prior(context, slots)
        shelved = featured = _NOTHING
        if self.shelves:
            shelved = self.shelves.forecast(context, slots, titles, sizes)
        if self.kinship is not None:
            effects, pair, novelties, within = self.kinship
            parts = np.array([level, variance - level])
            spread = parts[0] * pair[0] + parts[1] * pair[1]
            at_x = effects @ x[: effects.shape[1]], spread, float(parts @ novelties), within
            featured = self._read_features(at_x, slots, given, catalogue)
        blend(means, widths, prior_means, variance, shelved, featured, self.model.noise)
        return means, widths

    def _read_features(
        self,
        at_x: tuple[Floats, Floats, float, Floats],
        slots: Ints,
        given: ContextBatch | None,
        catalogue: Catalogue,
    ) -> Floats:
        tally, stocked = self.features, self.stocked(catalogue)
        entries = stocked.entries(self.actions, slots, given)
        return read_features(*at_x, tally.firsts, tally.rows_of(slots), *entries)

    def _note(self, examples: Joined, slots: Ints, weights: Floats | None) -> None:
        if self.model.settings.ridge is not None:
            return
        for tally in (self.features, self.shelves.tally):
            tally.fade_to(float(self.model.arrays.meter[EPOCH]))
        if (features := examples.details.action_features) is not None:
            self.features.add(slots, features, examples.rewards, or_ones(weights, len(slots)))
        if (shelves := examples.details.shelves) is not None:
            self.shelves.learn(examples, shelves, slots, or_ones(weights, len(slots)))
        self.shares = bool(self.features or self.shelves)

    def _dropped(self) -> tuple[int, int]:
        return len(self.vocabulary.dropped), len(self.features.vocabulary.dropped)

    def _fit_kinship(self) -> None:
        self.kinship, self.kinship_at = None, self.model.examples * bool(self.features)
        if not self.features:
            return
        everyone, counts = self.model.everyone, self.model.arrays.ledger[:, COUNT]
        featured = self.features.firsts[self.features.rows_of(everyone), CONSTANT] > 1e-100
        pairs = zip(counts[everyone[featured]].tolist(), everyone[featured].tolist(), strict=True)
        ranked = sorted((-count, str(self.actions[slot]), slot) for count, slot in pairs)
        slots = np.array([slot for _, _, slot in ranked[:_MOST_KIN]], np.int32)
        expired = np.flatnonzero(self.features.firsts[self.features.expired, CONSTANT] > 1e-100)
        if not (len(slots) or len(expired)):
            return
        elsewhere = np.zeros((len(slots), self.model.size))
        if self.shelves:
            elsewhere = self.shelves.coefficients(slots, self.vocabulary.names)
        # Sums at the edge of the floating-point range leave the actions to their own models.
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            fitted = fit_kinship(self.model, self.features, slots, elsewhere, expired)
            if all(np.isfinite(each).all() for each in fitted):
                self.kinship = fitted
