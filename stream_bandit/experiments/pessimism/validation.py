"""Choosing λ by squared error on held-out users."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from stream_bandit.experiments.policies import (
    PUBLISHED_RIDGE,
    Tally,
    item_coefficients,
    textbook_bandit,
    tuned,
)
from stream_bandit.simulation.shop import Log

_ONE_USER_IN = 5


class RidgeChooser:
    def __init__(self, items: int, ridges: Sequence[float]) -> None:
        self._items, self._ridges = items, ridges
        self._bandit = textbook_bandit(items)
        self._held_out: list[Tally] = []
        self._place = ridges.index(PUBLISHED_RIDGE)

    def add(self, log: Log) -> None:
        held_out = log.users % _ONE_USER_IN == 0
        Tally.of(log[~held_out]).teach(self._bandit)
        self._held_out.append(Tally.of(log[held_out]))

    def error(self, ridge: float) -> float:
        """The sum of squared errors, less a part that is the same for every λ."""
        coefficients = item_coefficients(tuned(self._bandit, ridge), self._items)
        total = 0.0
        for contexts, actions, rates, counts in self._held_out:
            action_of_entry = np.repeat(actions, np.diff(contexts.indptr))
            terms = contexts.data * coefficients[contexts.indices, action_of_entry]
            total += float(counts @ (np.add.reduceat(terms, contexts.indptr[:-1]) - rates) ** 2)
        return total

    def choose(self) -> float:
        """Walk downhill from the last choice, since each λ tried means solving every action."""
        error_at = cache(lambda place: self.error(self._ridges[place]))
        while True:
            near = range(max(self._place - 1, 0), min(self._place + 2, len(self._ridges)))
            if (best := min(near, key=error_at)) == self._place:
                return self._ridges[best]
            self._place = best
