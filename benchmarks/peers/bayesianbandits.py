"""bayesianbandits' `ContextualAgent` over `NormalRegressor`s, with a constant column."""

from typing import Any

import numpy as np
from bayesianbandits import (
    Arm,
    ContextualAgent,
    ExponentialForgetting,
    NormalRegressor,
    ThompsonSampling,
)

from benchmarks.peers.peer import MatrixPeer


class BayesianBandits(MatrixPeer):
    """Always by Thompson sampling: its upper bound takes a thousand draws, and is far slower."""

    name, variants = "bayesianbandits", ("thompson", "forgetting")

    def prepare(self, rows: slice) -> Any:
        return np.pad(super().prepare(rows), ((0, 0), (0, 1)), constant_values=1)

    def reset(self) -> None:
        forgetting = ExponentialForgetting(0.9999) if self.variant == "forgetting" else None
        self.arms = [
            Arm(action, learner=NormalRegressor(1.0, 1.0, forgetting=forgetting))
            for action in range(self.world.size.actions)
        ]
        self.agent = ContextualAgent(self.arms, ThompsonSampling(), random_seed=0)

    def fit(self, matrix: Any, actions: Any, rewards: Any) -> None:
        if len(actions) == 1:
            self.arms[actions[0]].update(matrix, rewards)
            return
        order = np.argsort(actions.astype(np.uint16), kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(actions[order])) + 1):
            self.arms[actions[rows[0]]].update(matrix[rows], rewards[rows])

    def predict(self, matrix: Any) -> Any:
        return self.agent.pull(matrix)
