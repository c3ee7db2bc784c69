"""An A/B test without the noise: policies are scored by the true rates of what they choose."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from stream_bandit.bandit import Bandit
from stream_bandit.experiments.study import Row
from stream_bandit.simulation.shop import Seed, Shop
from stream_bandit.simulation.walk import Floats

TEST_CONTEXTS = 4_000


@dataclass(frozen=True)
class Truth:
    """New contexts, and the expected reward of each action (columns) in each of them (rows).

    Scores are in percent: `reward` is what a policy earns, and `disappointment` is how far its
    own forecast lies above that.
    """

    contexts: csr_array
    rates: Floats
    #: What a reward of each action is worth, if they differ.
    values: Floats | None = None

    @classmethod
    def of(cls, shop: Shop, seed: Seed) -> Self:
        visits = shop.visits(TEST_CONTEXTS, seed)
        return cls(visits.contexts, shop.click_rates(visits.tastes))

    def score(self, bandit: Bandit, unit: float = 1.0) -> Row:
        """`unit` is the size of one reward, as the bandit learned it."""
        values = None if self.values is None else dict(enumerate(self.values.tolist()))
        decisions = bandit.choose_many(self.contexts, values=values)
        return self._score_forecasts(decisions.actions, decisions.scores / unit)

    def score_bounds(self, bounds: Floats) -> Row:
        """Of the policy that takes the highest bound in each row, times its value."""
        scores = bounds if self.values is None else bounds * self.values
        actions = scores.argmax(axis=1)
        return self._score_forecasts(actions, scores[np.arange(len(actions)), actions])

    def score_actions(self, actions: np.ndarray) -> Row:
        return {"reward": _percent(self._worth[np.arange(len(actions)), actions])}

    def score_chances(self, chances: Floats) -> Row:
        return {"reward": _percent((self._worth * chances).sum(axis=1))}

    def score_skyline(self) -> Row:
        return self.score_actions(self._worth.argmax(axis=1))

    def _score_forecasts(self, actions: np.ndarray, forecasts: Floats) -> Row:
        score = self.score_actions(actions)
        return score | {"disappointment": _percent(forecasts) - score["reward"]}

    @property
    def _worth(self) -> Floats:
        return self.rates if self.values is None else self.rates * self.values


def _percent(shares: Floats) -> float:
    return 100 * float(shares.mean())
