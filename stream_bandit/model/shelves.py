"""Which explanation suits which user: a ridge model for each shelf, beside those of the actions."""

from typing import Any

import numpy as np

from stream_bandit.compiled import kernel
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.context import Name, shorten
from stream_bandit.features.joined import Details, Joined
from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE
from stream_bandit.ids import Coded, Id, IdColumn
from stream_bandit.model.layout import PENALTY, THETA, Floats, Ints
from stream_bandit.model.learning import LearningState
from stream_bandit.model.tally import Tally
from stream_bandit.settings.bandit import BanditSettings

_FIELD = "shelf"
_NO_SHELF = CONSTANT  # in place of a shelf's column


def flag_of(shelf: Id | None) -> tuple[str, str]:
    """A shelf's feature in the tally. Its second part is the shelf's id in the shelves' model."""
    return _FIELD, shorten(str(shelf))


class Shelves:
    """An action's own model holds the effect of the shelves that it was on. `tally` says which."""

    def __init__(self, settings: BanditSettings) -> None:
        self.state, self.tally = LearningState(settings), Tally(None)

    def __bool__(self) -> bool:
        return bool(self.tally)

    def learn(self, examples: Joined, shelves: Coded[Id | None], slots: Ints, kept: Floats) -> None:
        """`kept` are the examples' weights as faded by now."""
        names = list(map(flag_of, shelves.values))
        given = np.array([shelf is not None for shelf in shelves.values])[shelves.codes]
        rows = np.flatnonzero(given)
        starts, codes = np.concatenate([[0], np.cumsum(given)]), shelves.codes[rows]
        flags = ContextBatch(list(names), starts, codes, np.ones(len(rows)))
        self.tally.add(slots, flags, examples.rewards, kept)
        if self.tally and len(rows):
            weights = Details(weights=examples.details.weights)
            on = IdColumn([title for _, title in names], shelves.codes)
            joined = Joined(examples.contexts, on, examples.rewards, examples.times, weights)
            self.state.learn(joined if given.all() else joined.take(rows), whole=False)

    def coefficients(self, slots: Ints, names: list[Name]) -> Floats:
        """What each action's shelves add to its θ, over a model whose features are `names`."""
        model, known = self.state.model, self._slots()
        model.maintain(known)
        columns = np.array([*range(FIRST_FEATURE), *self.state.vocabulary.columns_of(names)])
        thetas = model.arrays.table[THETA][np.maximum(columns, 0)][:, known].T * (columns >= 0)
        weights = self._weights()
        effects: Floats = thetas - weights @ thetas / weights.sum()
        return self.tally.means(slots)[:, FIRST_FEATURE:] @ effects

    def forecast(
        self, context: Any, slots: Ints, shelves: list[Id | None], sizes: list[int]
    ) -> Floats:
        """For each candidate: the effect of its usual shelves, what this shelf has beyond that, and
        the latter's standard error squared. `sizes` are the shelves' numbers of candidates.
        """
        model, weights = self.state.model, self._weights()
        means, widths = self.state.estimate(context, self._slots())
        variances = np.maximum(widths**2, 1e-200)
        effects = means - (means / variances).sum() / (1 / variances).sum()
        # A shelf that is well known at this context was shown there more than elsewhere.
        likelihoods = 1 / (variances * (weights + model.arrays.meter[PENALTY]))
        columns = self.tally.vocabulary.columns_of(list(map(flag_of, shelves)))
        unseen = 0.0
        for at, shelf in enumerate(shelves):
            if shelf is None:
                columns[at] = _NO_SHELF
            elif columns[at] < FIRST_FEATURE:
                unseen = unseen or self.state.prior(context, self._slots())[-1]
        candidates = self.tally.firsts, self.tally.rows_of(slots), columns.repeat(sizes)
        found = _contrast(*candidates, likelihoods, effects, variances, unseen)
        found[2] *= model.noise**2
        return found

    def _weights(self) -> Floats:
        return np.maximum(self.tally.pooled[CONSTANT, FIRST_FEATURE:], 1e-200)

    def _slots(self) -> Ints:
        """The shelves in the order of the tally's columns."""
        titles = [name[1] for name in self.tally.vocabulary.names]
        if not all(title in self.state.slots for title in titles):  # all their rows were wild
            self.state.add_actions(titles)
        return np.array([self.state.slots[title] for title in titles], np.int32)


@kernel
def _contrast(
    firsts: Floats,
    rows: Ints,
    columns: Ints,
    likelihoods: Floats,
    effects: Floats,
    variances: Floats,
    unseen: float,
) -> Floats:
    """For each candidate: the effect of its mix of shelves, its own shelf's less that, and the
    variance of this difference. A shelf with no column has no effect, and the variance `unseen`.
    """
    found = np.zeros((3, len(rows)))
    for k in range(len(rows)):
        row, own, weight = np.uint64(rows[k]), columns[k] - FIRST_FEATURE, 0.0
        for shelf in range(len(effects)):
            weight += firsts[row, FIRST_FEATURE + shelf] * likelihoods[shelf]
        weight = max(weight, 1e-200)
        usual, beyond, variance = 0.0, 0.0, unseen if own < 0 else 0.0
        for shelf in range(len(effects)):
            share = firsts[row, FIRST_FEATURE + shelf] * likelihoods[shelf] / weight
            gap = (shelf == own) - share
            usual, beyond = usual + share * effects[shelf], beyond + gap * effects[shelf]
            variance += gap * gap * variances[shelf]
        found[0, k] = usual
        if columns[k] != _NO_SHELF:
            found[1, k], found[2, k] = beyond, variance
    return found
