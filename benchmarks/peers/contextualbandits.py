"""contextualbandits' `LinUCB`, or `LinTS`, given the single precision that it computes in."""

from typing import Any

import numpy as np
import scipy.sparse
from contextualbandits.online import LinTS, LinUCB

from benchmarks.peers.peer import MatrixPeer
from benchmarks.world import World


class ContextualBandits(MatrixPeer):
    """`method` is "sm", its default, or "chol", which its docs advise for large batches."""

    name, variants = "contextualbandits", ("thompson",)

    def __init__(
        self, world: World, events: int, variant: str | None = None, method: str = "sm"
    ) -> None:
        self.method = method
        super().__init__(world, events, variant)

    def prepare(self, rows: slice) -> Any:
        size = self.world.size
        if size.active < size.features:
            return scipy.sparse.csr_matrix(self.world.sparse[rows], dtype=np.float32)
        return super().prepare(rows).astype(np.float32)

    def reset(self) -> None:
        actions = self.world.size.actions
        options = {"use_float": True, "method": self.method, "random_state": 1}
        if self.variant == "thompson":
            self.policy = LinTS(actions, sample_from="ci", **options)
        else:
            self.policy = LinUCB(actions, **options)

    def fit(self, matrix: Any, actions: Any, rewards: Any) -> None:
        self.policy.partial_fit(matrix, actions, rewards)

    def predict(self, matrix: Any) -> Any:
        return self.policy.predict(matrix)
