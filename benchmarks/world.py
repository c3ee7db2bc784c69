"""The events that every library is given: a log of uniform choices with linear rewards."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse


@dataclass(frozen=True)
class Size:
    actions: int
    features: int
    active: int

    def __str__(self) -> str:
        sparse = f", {self.active} set" if self.active < self.features else ""
        return f"{self.actions} × {self.features}{sparse}"


SIZES = (Size(10, 8, 8), Size(100, 32, 32), Size(250, 250, 10))


class World:
    """Each action has a base reward and a slope, of equal effect, under noise as large as each."""

    def __init__(self, size: Size, events: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        self.size = size
        shuffled = np.argpartition(
            random.random((events, size.features), np.float32), size.active - 1
        )
        columns = np.sort(shuffled[:, : size.active])
        values = random.normal(size=columns.shape) / np.sqrt(size.active)
        starts = np.arange(events + 1) * size.active
        self.sparse = scipy.sparse.csr_array(
            (values.ravel(), columns.ravel(), starts), (events, size.features)
        )
        self.matrix: Any = self.sparse if size.active < size.features else values
        names = [str(column) for column in range(size.features)]
        self.contexts = [
            dict(zip(map(names.__getitem__, row.tolist()), numbers.tolist(), strict=True))
            for row, numbers in zip(columns, values, strict=True)
        ]
        self.base = random.normal(size=size.actions)
        self.slopes = random.normal(size=(size.features, size.actions))
        self.actions = random.integers(size.actions, size=events)
        effects = (values * self.slopes[columns, self.actions[:, None]]).sum(axis=1)
        self.rewards = self.base[self.actions] + effects + random.normal(size=events)
        self.events = list(
            zip(self.contexts, self.actions.tolist(), self.rewards.tolist(), strict=True)
        )

    def regret_removed(self, choices: list[int]) -> float:
        """For choices on the last contexts: 0 if as good as random, and 1 if the best."""
        truth = self.sparse[-len(choices) :] @ self.slopes + self.base
        earned = truth[np.arange(len(choices)), choices].mean()
        return float((earned - truth.mean()) / (truth.max(axis=1).mean() - truth.mean()))
