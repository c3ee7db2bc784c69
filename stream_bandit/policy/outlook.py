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

_last_rule: tuple[BanditSettings | None, float, Floats] = None, 0.0, np.empty(0)


def _rule(settings: BanditSettings, age: float) -> Floats:
    """Settings are known by sight, since to hash them takes longer than to read them."""
    global _last_rule
    known, known_age, rule = _last_rule
    if settings is not known or age != known_age:
        rule = np.array(dial.rule(settings, age), float)
        _last_rule = settings, age, rule
    return rule


class Outlook:
    """`worth` has each entry's value, if the policy is to act on value × score."""

    def __init__(
        self, forecast: Forecast, settings: BanditSettings, worth: Any = None, age: float = 0.0
    ) -> None:
        rule, noise = _rule(settings, age), float(forecast.noise)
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
