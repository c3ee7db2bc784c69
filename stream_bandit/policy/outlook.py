"""A forecast under a rule: the scores, chances and choices that follow from the two."""

from functools import lru_cache
from typing import Any

import numpy as np

from stream_bandit.model.layout import Floats, Offsets
from stream_bandit.policy import dial
from stream_bandit.policy.distribution import (
    CEILING,
    EXAMPLES,
    GIVEN_ROWS,
    MEAN,
    WORTH,
    distribute_each,
)
from stream_bandit.policy.forecast import Forecast
from stream_bandit.settings.bandit import BanditSettings


@lru_cache(16)
def _as_array(rule: dial.Rule) -> Floats:
    return np.array(rule, float)


class Outlook:
    """`worth` has each entry's value, if the policy is to act on value × score."""

    def __init__(
        self, forecast: Forecast, settings: BanditSettings, worth: Any = None, age: float = 0.0
    ) -> None:
        rule, noise = dial.rule(settings, age), float(forecast.noise)
        given = np.empty((GIVEN_ROWS, len(forecast.means)))
        given[MEAN], given[CEILING], given[EXAMPLES] = (
            forecast.means,
            forecast.widths,
            forecast.counts,
        )
        given[WORTH] = 1.0 if worth is None else worth
        scores = forecast.means + rule.spread * noise * forecast.widths
        self.forecast, self.worth = forecast, given[WORTH]
        self.scores: Floats = scores if worth is None else worth * scores
        #: The first arguments of the kernels.
        self.arguments = _as_array(rule), noise, given, np.asarray(forecast.starts, np.int64)

    def draw(self, position: int) -> tuple[Floats, Offsets]:
        """Each entry's chance within its shelf, and the entry drawn from each shelf."""
        return distribute_each(*self.arguments, position)
