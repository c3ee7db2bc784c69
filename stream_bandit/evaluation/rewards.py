"""q(x, a): the cross-fitted reward model of the direct and doubly robust estimates."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.bandit import Bandit
from stream_bandit.evaluation.folds import FOLDS, Folds, folds_of
from stream_bandit.evaluation.slots import PLACES, Slots
from stream_bandit.evaluation.survey import Survey
from stream_bandit.features.joined import Details, Joined
from stream_bandit.features.menus import Menus
from stream_bandit.model.layout import Floats

# A slot's attention leans toward that of all slots as if by this many rows, and is never less
# than this.
_PRIOR_ROWS, _LEAST_ATTENTION = 30, 0.01
# A model may fit its prior after each batch, which outweighs the learning of few or narrow rows.
_LESSON_NUMBERS = 2**19


def _lessons(log: Iterable[Joined]) -> Iterator[tuple[Joined, NDArray[np.int8]]]:
    """The columns that the models learn from, in large batches, with each row's fold."""
    parts, folds, size, first_row = [], [], 0, 0
    for chunk in log:
        own = chunk.details
        details = Details(weights=own.weights, positions=own.positions, rows=own.rows)
        parts.append(replace(chunk, details=details))
        folds.append(folds_of(chunk, first_row))
        first_row += len(chunk)
        size += len(chunk) + len(chunk.contexts.values)
        if size >= _LESSON_NUMBERS:
            yield Joined.concat(parts), np.concatenate(folds)
            parts, folds, size = [], [], 0
    if parts:
        yield Joined.concat(parts), np.concatenate(folds)


class RewardModel:
    """`predict` and `expect` are for the top slot. Times `attention`, they are for a row's own."""

    def __init__(self, log: Iterable[Joined], survey: Survey, **settings: Any) -> None:
        self._models = [Bandit(**settings) for _ in range(FOLDS)]
        for lesson, folds in _lessons(log):
            for fold, model in enumerate(self._models):
                if len(others := np.flatnonzero(folds != fold)):
                    model.learn_valid(lesson.take(others), noted=False)
        for model in self._models:
            model.refit()
        self._attention = self._fit_attention(log, survey) if survey.slotted else np.empty(0)

    def predict(self, block: Joined, folds: Folds) -> Floats:
        """q(x, a) of the logged actions."""
        values, codes = block.actions.values, block.actions.codes
        used = np.bincount(codes) > 0
        menus = ([values[code]] for code in np.flatnonzero(used).tolist())
        logged = Menus.of(menus, codes if used.all() else (used.cumsum() - 1).take(codes))
        return self.expect(block, folds, logged, np.ones(len(block)))

    def expect(self, block: Joined, folds: Folds, menus: Menus, chances: Floats) -> Floats:
        """Σ π(b | x)·q(x, b)."""
        means = np.empty(len(block))
        for model, rows in zip(self._models, folds.rows, strict=True):
            if len(rows):
                means[rows] = model.expect_rows(block.contexts, menus, chances, rows)
        return means

    def attention(self, folds: Folds, slots: Slots) -> Floats:
        return self._attention[folds.of_rows, slots.places]

    def _fit_attention(self, log: Iterable[Joined], survey: Survey) -> Floats:
        """By fold and slot, the least-squares slope of the other folds' rewards on q."""
        sums, first_row = np.zeros((2, FOLDS, PLACES)), 0
        for chunk in log:
            folds = Folds(chunk, first_row)
            cells = folds.of_rows, Slots.of(chunk, survey.origin).places
            predicted = self.predict(chunk, folds)
            np.add.at(sums[0], cells, predicted * chunk.rewards)
            np.add.at(sums[1], cells, predicted * predicted)
            first_row += len(chunk)
        others = sums.sum(axis=1, keepdims=True) - sums
        prior = others.sum(axis=2, keepdims=True) * _PRIOR_ROWS / survey.rows
        products, squares = others + prior
        slopes = np.divide(products, squares, out=np.ones_like(squares), where=squares > 0)
        attention: Floats = np.maximum(slopes, _LEAST_ATTENTION)
        return attention
