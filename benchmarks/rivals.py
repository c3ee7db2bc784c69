"""The peers as online learners, each with its default settings."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np


class Rival(Protocol):
    def choose(self, contexts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An action for each row, and its propensity."""

    def learn(self, contexts, actions, propensities, rewards) -> None: ...


class VowpalWabbit:
    """`--cb_explore_adf` with context × action terms, as in its tutorial on personalisation."""

    def __init__(self, exploration: str, actions: int, seed: int) -> None:
        from vowpalwabbit import Workspace

        self.workspace = Workspace(f"--cb_explore_adf -q UA --quiet {exploration}")
        self.menu = [f"|Action a{action}" for action in range(actions)]
        self.random = np.random.default_rng(seed)

    def choose(self, contexts):
        chances = np.array([self.workspace.predict(self._lines(row)) for row in contexts])
        totals = chances.cumsum(axis=1)
        actions = (totals < self.random.random((len(totals), 1)) * totals[:, -1:]).sum(axis=1)
        return actions, chances[np.arange(len(actions)), actions]

    def learn(self, contexts, actions, propensities, rewards):
        for row, action, chance, reward in zip(
            contexts, actions, propensities, rewards, strict=True
        ):
            lines = self._lines(row)
            lines[action + 1] = f"0:{-reward}:{chance} {lines[action + 1]}"
            self.workspace.learn(lines)

    def _lines(self, row):
        features = " ".join(f"f{name}:{value:.7g}" for name, value in _features(row).items())
        return [f"shared |User {features}", *self.menu]


class River:
    def __init__(self, actions: int, seed: int) -> None:
        from river.bandit import LinUCBDisjoint

        self.arms, self.policy = list(range(actions)), LinUCBDisjoint(seed=seed)

    def choose(self, contexts):
        actions = [self.policy.pull(self.arms, context=_features(row)) for row in contexts]
        return np.array(actions), np.ones(len(actions))

    def learn(self, contexts, actions, propensities, rewards):
        for row, action, reward in zip(contexts, actions.tolist(), rewards.tolist(), strict=True):
            self.policy.update(action, _features(row), reward)


class Mabwiser:
    def __init__(self, policy: str, actions: int, seed: int) -> None:
        from mabwiser.mab import MAB, LearningPolicy

        self.mab = MAB(list(range(actions)), getattr(LearningPolicy, policy)(), seed=seed)
        self.actions, self.random, self.fitted = actions, np.random.default_rng(seed), False

    def choose(self, contexts):
        count = len(contexts)
        if not self.fitted:  # it cannot predict before its first fit
            return self.random.integers(self.actions, size=count), np.ones(count)
        return np.atleast_1d(self.mab.predict(contexts)), np.ones(count)

    def learn(self, contexts, actions, propensities, rewards):
        self.mab.partial_fit(actions, rewards, contexts)
        self.fitted = True


def _features(row: np.ndarray) -> dict[int, float]:
    return {column: value for column, value in enumerate(row.tolist()) if value}


RIVALS: dict[str, Callable[[int, int], Rival]] = {
    "VW ε-greedy": partial(VowpalWabbit, ""),
    "VW SquareCB": partial(VowpalWabbit, "--squarecb"),
    "River LinUCB": River,
    "MABWiser LinUCB": partial(Mabwiser, "LinUCB"),
    "MABWiser LinTS": partial(Mabwiser, "LinTS"),
    "MABWiser LinGreedy": partial(Mabwiser, "LinGreedy"),
}
