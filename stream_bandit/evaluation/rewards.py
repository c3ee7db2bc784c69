"""q(x, a): the cross-fitted reward model of the direct and doubly robust estimates."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_bandit.bandit import Bandit
from stream_bandit.evaluation.folds import FOLDS, folds_of
from stream_bandit.features.joined import Joined
from stream_bandit.features.menus import Menus
from stream_bandit.model.layout import Floats


class RewardModel:
    def __init__(self, log: Iterable[Joined], **settings: Any) -> None:
        self._models = [Bandit(**settings) for _ in range(FOLDS)]
        first_row = 0
        for chunk in log:
            folds = folds_of(first_row, len(chunk))
            for fold, model in enumerate(self._models):
                if len(others := np.flatnonzero(folds != fold)):
                    model.learn_valid(chunk.take(others), noted=False)
            first_row += len(chunk)
        for model in self._models:
            model.refit()

    def predict(self, block: Joined, first_row: int) -> Floats:
        """q(x, a) of the logged actions."""
        used, codes = np.unique(block.actions.codes, return_inverse=True)
        logged = Menus.of(([block.actions.values[code]] for code in used.tolist()), codes)
        return self.expect(block, first_row, logged, np.ones(len(block)))

    def expect(self, block: Joined, first_row: int, menus: Menus, chances: Floats) -> Floats:
        """Σ π(b | x)·q(x, b)."""
        means, folds = np.empty(len(block)), folds_of(first_row, len(block))
        for fold, model in enumerate(self._models):
            rows = np.flatnonzero(folds == fold)
            means[rows] = model.expect_rows(block.contexts, menus, chances, rows)[0]
        return means
