"""A forecast under a rule: the scores, chances and choices that follow from the two."""

from typing import Any

import numpy as np

from stream_bandit.model.layout import Floats, Offsets
from stream_bandit.policy import dial
from stream_bandit.policy.decision import Decision
from stream_bandit.policy.distribution import (
    CEILING,
    EXAMPLES,
    GIVEN_ROWS,
    MEAN,
    SPREAD,
    WORTH,
    distribute_each,
    draw_one,
)
from stream_bandit.policy.forecast import Forecast
from stream_bandit.settings.bandit import BanditSettings


def rule_of(settings: BanditSettings, age: float = 0.0) -> Floats:
    """As the kernels read it."""
    return np.array(dial.rule(settings, age), np.float64)


class Outlook:
    """`worth` has each entry's value, if the policy is to act on value × score."""

    def __init__(self, forecast: Forecast, rule: Floats, worth: Any = None) -> None:
        noise = float(forecast.noise)
        given = np.empty((GIVEN_ROWS, len(forecast.means)))
        given[MEAN], given[CEILING], given[EXAMPLES] = (
            forecast.means,
            forecast.widths,
            forecast.counts,
        )
        given[WORTH] = 1.0 if worth is None else worth
        self.forecast, self._given, self._spread = forecast, given, rule.item(SPREAD) * noise
        #: The first arguments of the kernels.
        self.arguments = rule, noise, given, np.asarray(forecast.starts, np.int64)

    @property
    def worth(self) -> Floats:
        return self._given[WORTH]  # type: ignore[no-any-return]

    def scores(self, entries: Any = ...) -> Any:
        given = self._given
        return given[WORTH, entries] * (
            given[MEAN, entries] + self._spread * given[CEILING, entries]
        )

    def decide(self, position: int) -> Decision:
        """The choice from a single shelf."""
        entry, chance = draw_one(*self.arguments[:3], position)
        return Decision(self.forecast.actions[entry], chance, float(self.scores(entry)))

    def draw(self, position: int) -> tuple[Floats, Offsets]:
        """Each entry's chance within its shelf, and the entry drawn from each shelf."""
        return distribute_each(*self.arguments, position)
