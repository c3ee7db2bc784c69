"""MABWiser's `LinUCB`, or `LinTS`. It has no intercept, so its contexts get a constant column."""

from typing import Any

import numpy as np
from mabwiser.mab import MAB, LearningPolicy

from benchmarks.peers.peer import MatrixPeer


class Mabwiser(MatrixPeer):
    name, variants = "MABWiser", ("thompson",)

    def prepare(self, rows: slice) -> Any:
        return np.pad(super().prepare(rows), ((0, 0), (0, 1)), constant_values=1)

    def reset(self) -> None:
        policy = LearningPolicy.LinTS() if self.variant == "thompson" else LearningPolicy.LinUCB()
        self.mab = MAB(list(range(self.world.size.actions)), policy, seed=0)

    def fit(self, matrix: Any, actions: Any, rewards: Any) -> None:
        self.mab.partial_fit(actions, rewards, matrix)

    def predict(self, matrix: Any) -> Any:
        return self.mab.predict(matrix)
