"""Small worlds in which any policy's value is known exactly, and logs drawn from them."""

from typing import Literal, NamedTuple

import numpy as np

from stream_bandit.bandit import Bandit
from stream_bandit.evaluation.arrays import as_log
from stream_bandit.features.joined import Joined
from stream_bandit.model.layout import Floats

SEGMENTS, ACTIONS = 3, 8
_CONTEXTS = np.eye(SEGMENTS)


class Scenario(NamedTuple):
    rows: int
    rate: float  # the mean reward of all actions
    skew: float  # how many times likelier the logger's favourite is than its rarest action
    policy: Literal["uniform", "learned"]
    rewards: Literal["clicks", "revenue", "signed"] = "clicks"
    #: What the logger's rarest action earns, in multiples of `rate`. None is the luck of the draw.
    rarest: float | None = None
    thinned: bool = False  # one segment keeps a row in five
    best_unlogged: bool = False


SCENARIOS = {
    "no difference": Scenario(4_000, 0.05, 1, "uniform"),
    "even logging": Scenario(4_000, 0.05, 1, "learned"),
    "rare, skewed": Scenario(20_000, 0.005, 100, "uniform"),
    "rare, skewed, learned": Scenario(20_000, 0.005, 100, "learned"),
    "rare, very skewed": Scenario(10_000, 0.005, 1000, "uniform"),
    "rarest action is best": Scenario(10_000, 0.005, 300, "uniform", rarest=10),
    "revenue": Scenario(5_000, 0.05, 30, "learned", "revenue"),
    "signed rewards": Scenario(2_000, 0.3, 30, "learned", "signed"),
    "thinned": Scenario(5_000, 0.05, 10, "learned", thinned=True),
    "no support": Scenario(4_000, 0.05, 10, "learned", best_unlogged=True),
}


class World:
    """Its tables have a row for each segment of users, and a column for each action."""

    def __init__(self, scenario: Scenario, random: np.random.Generator) -> None:
        self._scenario, self._random = scenario, random
        means = random.lognormal(0, 0.6, (SEGMENTS, ACTIONS))
        self._means = means = np.minimum(means * scenario.rate / means.mean(), 1)
        ranks = random.permuted(np.tile(np.linspace(0, 1, ACTIONS), (SEGMENTS, 1)), axis=1)
        if scenario.rarest is not None:
            means[ranks == 1] = scenario.rarest * scenario.rate
        logger = scenario.skew**-ranks
        if scenario.best_unlogged:
            logger[0, means[0].argmax()] = 0
        self._logger = logger / logger.sum(axis=1, keepdims=True)
        self.policy: Bandit | Literal["uniform"] = "uniform"
        self._chances = np.full(means.shape, 1 / ACTIONS)
        if scenario.policy == "learned":
            self.policy = bandit = self._learned()
            chances = map(bandit.probabilities, _CONTEXTS)
            self._chances = np.array([[each[a] for a in range(ACTIONS)] for each in chances])
        self.value = float((self._chances * means).sum() / SEGMENTS)
        self.gain = float(((self._chances - self._logger) * means).sum() / SEGMENTS)

    def log(self) -> tuple[list[Joined], Floats]:
        """A fresh log, and the terms whose mean is the textbook IPS."""
        scenario, random = self._scenario, self._random
        cells = random.choice(self._logger.size, scenario.rows, p=self._logger.ravel() / SEGMENTS)
        counts = np.where(scenario.thinned & (cells < ACTIONS), 5.0, 1.0)
        kept = random.random(len(cells)) * counts < 1
        counts, (segments, actions) = counts[kept], np.divmod(cells[kept], ACTIONS)
        rewards = self._rewards(self._means[segments, actions])
        propensities = self._logger[segments, actions]
        weights = counts if scenario.thinned else None
        log = as_log(_CONTEXTS[segments], actions, rewards, propensities, weights=weights)
        terms = counts / counts.mean() * self._chances[segments, actions] / propensities * rewards
        return log, terms

    def _rewards(self, means: Floats) -> Floats:
        if self._scenario.rewards == "signed":
            return self._random.normal(means, 1)
        clicks = (self._random.random(len(means)) < means).astype(np.float64)
        if self._scenario.rewards == "revenue":
            clicks *= self._random.lognormal(-0.5, 1, len(means))  # whose mean is 1
        return clicks

    def _learned(self) -> Bandit:
        """Taught the true means, so that it leans on whatever is best, however seldom logged."""
        bandit = Bandit(actions=list(range(ACTIONS)), strategy="greedy", ridge=1e-3, seed=0)
        segments, actions = np.divmod(np.arange(self._means.size), ACTIONS)
        bandit.learn_many(_CONTEXTS[segments], actions, self._means.ravel())
        return bandit
