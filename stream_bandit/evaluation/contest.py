"""Two policies against each other, on rows that neither has learned from."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

from stream_bandit.bandit import Bandit
from stream_bandit.evaluation.evaluate import evaluate
from stream_bandit.evaluation.intervals import difference
from stream_bandit.evaluation.result import Estimate, Verdict
from stream_bandit.features.joined import Joined
from stream_bandit.model.provenance import Provenance


class Contest(NamedTuple):
    rows: int
    challenger: Estimate
    holder: Estimate
    #: It takes the two errors as independent, which is cautious for policies that mostly agree.
    difference: Estimate

    @property
    def verdict(self) -> Verdict:
        gain = self.difference
        return "worse" if gain.high < 0 else "better" if gain.low > 0 else "cannot tell"


def contest(log: Sequence[Joined], challenger: Bandit, holder: Bandit) -> Contest:
    """By the doubly robust estimate. The caller vouches that the rows are new to both."""
    new, old = (_value(log, each) for each in (challenger, holder))
    return Contest(sum(map(len, log)), new, old, difference(new, old, 0.0))


def _value(log: Sequence[Joined], bandit: Bandit) -> Estimate:
    unsuspected = copy.copy(bandit)
    unsuspected.provenance = Provenance()  # rows that merely look alike would start a back-test
    return evaluate(log, unsuspected).estimates["dr"]
