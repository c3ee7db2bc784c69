"""Impressions with their final rewards, in columns: what is learned from, and evaluated on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.described import Described
from stream_bandit.ids import Coded, Id, IdColumn

_Floats = NDArray[np.float64]
_ID_BYTES = 72  # a short string, and its place in a tuple


@dataclass(frozen=True, eq=False)
class Details:
    """An impression's optional fields, each None if no row has it.

    A row without one has NaN, None, no features or the unit 0.
    """

    propensities: _Floats | None = None
    weights: _Floats | None = None  # how many impressions a row of a thinned log stands for
    candidates: Coded[tuple[Id, ...] | None] | None = None
    positions: _Floats | None = None
    rows: _Floats | None = None  # of a grid
    shelves: Coded[Id | None] | None = None
    shelf_propensities: _Floats | None = None  # of the shelf in its row, given those above
    pages: Coded[Id | None] | None = None
    units: NDArray[np.uint64] | None = None  # hashes, by `events.details.hash_unit`
    arms: Coded[Id | None] | None = None
    shares: _Floats | None = None  # the probability with which the unit got the bandit
    action_features: ContextBatch | None = None  # of the action that was shown
    candidate_features: Described | None = None  # for evaluation: learning does without

    @property
    def nbytes(self) -> int:
        """About what the columns that may be large take."""
        features = (self.action_features, self.candidate_features)
        ids = sum(len(menu or ()) for menu in self.candidates.values) if self.candidates else 0
        return _ID_BYTES * ids + sum(each.nbytes for each in features if each is not None)

    def take(self, rows: NDArray[np.int64]) -> Self:
        columns = vars(self).items()
        return type(self)(**{name: each.take(rows) for name, each in columns if each is not None})

    @classmethod
    def concat(cls, parts: Sequence[Self], lengths: Sequence[int]) -> Self:
        columns = {name: [vars(part)[name] for part in parts] for name in vars(cls())}
        return cls(**{name: _concat(each, lengths) for name, each in columns.items()})


@dataclass(frozen=True, eq=False)
class Joined:
    """Valid rows, in columns of equal length. Times are Unix seconds."""

    contexts: ContextBatch
    actions: IdColumn
    rewards: _Floats
    times: _Floats | None = None
    details: Details = field(default_factory=Details)

    def __len__(self) -> int:
        return len(self.rewards)

    def take(self, rows: NDArray[np.int64]) -> Self:
        times = None if self.times is None else self.times[rows]
        contexts, actions = self.contexts.take(rows), self.actions.take(rows)
        return type(self)(contexts, actions, self.rewards[rows], times, self.details.take(rows))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        lengths = [len(part) for part in parts]
        return cls(
            ContextBatch.concat(part.contexts for part in parts),
            IdColumn.concat(part.actions for part in parts),
            np.concatenate([part.rewards for part in parts]),
            _concat([part.times for part in parts], lengths),
            Details.concat([part.details for part in parts], lengths),
        )


def _concat(columns: Sequence[Any], lengths: Sequence[int]) -> Any:
    if (given := next((each for each in columns if each is not None), None)) is None:
        return None
    pairs = zip(columns, lengths, strict=True)
    filled = [_absent(given, length) if each is None else each for each, length in pairs]
    return np.concatenate(filled) if isinstance(given, np.ndarray) else type(given).concat(filled)


def _absent(like: Any, length: int) -> Any:
    if isinstance(like, np.ndarray):
        return np.zeros(length, np.uint64) if like.dtype == np.uint64 else np.full(length, np.nan)
    if isinstance(like, ContextBatch):
        return ContextBatch.build(np.empty((length, 0)))[0]
    if isinstance(like, Described):
        return Described.build([None] * length)[0]
    return Coded([None], np.zeros(length, np.int32))
