"""What a choice returns."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_bandit.ids import Id


class Decision(msgspec.Struct, frozen=True, gc=False):
    """The chosen action, the exact probability that it had, and its bound."""

    action: Id
    propensity: float
    score: float


@dataclass(frozen=True, eq=False)
class Decisions:
    """One decision for each context, as arrays."""

    actions: NDArray[Any]
    propensities: NDArray[np.float64]
    scores: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.actions)
