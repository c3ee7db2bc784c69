"""What a choice returns."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_bandit.ids import Id

_STRETCH = 2**13


class Decision(msgspec.Struct, frozen=True, gc=False):
    """The chosen action, the exact probability that it had, and its bound."""

    action: Id
    propensity: float
    score: float


class Shelf[Card](msgspec.Struct, frozen=True):
    """A row of a grid: the exact probability that it had, given the rows above, and its cards."""

    id: Id
    title: Id
    propensity: float
    cards: list[Card]


@dataclass(frozen=True, eq=False)
class Decisions:
    """One decision for each context, as arrays."""

    actions: NDArray[Any]
    propensities: NDArray[np.float64]
    scores: NDArray[np.float64]

    @classmethod
    def of(cls, ids: list[Id], places: Any, propensities: Any, scores: Any) -> Self:
        """The actions are `ids[places]`, as integers that replace `places` if all `ids` fit."""
        if not all(type(action) is int and abs(action) < 2**63 for action in ids):
            return cls(np.array(ids, object)[places], propensities, scores)
        if ids == list(range(len(ids))):
            return cls(places, propensities, scores)
        numbers = np.array(ids, np.int64)
        for first in range(0, len(places), _STRETCH):  # fresh memory would cost more than the work
            places[first : first + _STRETCH] = numbers.take(places[first : first + _STRETCH])
        return cls(places, propensities, scores)

    def __len__(self) -> int:
        return len(self.actions)
