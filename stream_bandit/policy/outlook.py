"""A forecast under a rule: the scores, chances and choices that follow from the two."""

from typing import Any

import numpy as np

from stream_bandit.model.layout import Floats, Offsets
from stream_bandit.policy import dial
from stream_bandit.policy.distribution import distribute_each
from stream_bandit.policy.forecast import Forecast
from stream_bandit.settings.bandit import BanditSettings


class Outlook:
    """`worth` has each entry's value, if the policy is to act on value × score."""

    def __init__(
        self, forecast: Forecast, settings: BanditSettings, worth: Any = None, age: float = 0.0
    ) -> None:
        rule, noise = dial.rule(settings, age), float(forecast.noise)
        worth = np.ones(len(forecast.means)) if worth is None else worth
        given = np.array([forecast.means, forecast.widths, forecast.counts, worth], np.float64)
        self.forecast, self.worth = forecast, worth
        self.scores: Floats = worth * (forecast.means + rule.spread * noise * forecast.widths)
        #: The first arguments of the kernels.
        self.arguments = np.array(rule, float), noise, given, np.asarray(forecast.starts, np.int64)

    def draw(self, position: int) -> tuple[Floats, Offsets]:
        """Each entry's chance within its shelf, and the entry drawn from each shelf."""
        return distribute_each(*self.arguments, position)
