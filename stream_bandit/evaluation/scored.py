"""What a policy and the reward model say of a stretch of logged rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from stream_bandit.ids import Id, IdColumn
from stream_bandit.model.layout import Floats, Offsets


def plain(column: Floats) -> Floats:
    """In the one form that the kernels are compiled for."""
    return np.require(column, float, ["C", "W"])


@dataclass(frozen=True, eq=False)
class Scored:
    """π is the policy under test. q is a reward model that has not seen the row."""

    actions: IdColumn  # a, as logged
    rewards: Floats  # r
    times: Floats | None
    weights: Floats | None  # how many impressions a row stands for
    propensities: Floats  # the logger's chance of a, given or estimated
    chances: Floats  # π(a | x)
    predicted: Floats  # q(x, a)
    expected: Floats  # Σ π(b | x)·q(x, b)
    forecasts: Floats | None  # Σ π(b | x)·(the policy's own score of b), if it has scores
    unsupported: Floats  # π's chance of an action that the log cannot speak for
    shares: dict[Id, float]  # Σ π(b | x) over the rows, times their weights, for each action b
    places: Offsets | None = None  # the row's slot, as in `Slots`
    borrowed: Floats | None = None  # π's chance here of the actions logged earlier in the list
    outcomes: Floats | None = None  # [row, 2] r and r − q, averaged with theirs by weight
    pages: Offsets | None = None  # each page's first row, and then the number of rows
    evening: Floats | None = None  # of each page: its chance under even choice over its logged one
    page_weights: Floats | None = None  # of each page: the pseudo-inverse's, under even choice

    @cached_property
    def weighed(self) -> tuple[Floats, Floats]:
        """The reward and the residual r − q that a row's weight multiplies."""
        if self.outcomes is None:
            return self.rewards, self.rewards - self.predicted
        return self.outcomes[:, 0], self.outcomes[:, 1]

    def take(self, rows: Offsets) -> Self:
        """Some rows as independent ones, for `Sums`."""
        whole = ("actions", "shares", "pages", "evening", "page_weights", "weighed")
        own = {name: each for name, each in vars(self).items() if name not in whole}
        taken: dict[str, Any] = {
            name: None if each is None else each[rows] for name, each in own.items()
        }
        return type(self)(**taken, actions=self.actions.take(rows), shares={})
