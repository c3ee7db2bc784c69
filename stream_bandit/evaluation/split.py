"""A log that holds a split test: its lift is measured, and not all of it can be evaluated on."""

from collections.abc import Iterable, Iterator

import numpy as np

from stream_bandit.features.joined import Joined
from stream_bandit.telemetry.arms import ARMS, ArmSums, add_arms, arms_of


class SplitLog:
    """Sums the arms, and passes on all rows but the caller's own choices.

    Those were never drawn, so no propensity of theirs can be known or estimated.
    """

    def __init__(self, log: Iterable[Joined]) -> None:
        self._log = log
        self.tests: dict[int, ArmSums] = {}
        self.own_choices = 0

    def __iter__(self) -> Iterator[Joined]:
        for chunk in self._log:
            if chunk.details.arms is None:
                yield chunk
                continue
            add_arms(self.tests, chunk)
            own = arms_of(chunk)[0] == ARMS.index("baseline")
            if (propensities := chunk.details.propensities) is not None:
                own &= np.isnan(propensities)
            self.own_choices += int(own.sum())
            yield chunk.take(np.flatnonzero(~own)) if own.any() else chunk

    def notes(self) -> list[str]:
        if not self.own_choices:
            return []
        return [
            f"{self.own_choices:,} rows are the caller's own choices, which have no propensity: "
            "they count only in the lift."
        ]
