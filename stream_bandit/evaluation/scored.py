"""What a policy and the reward model say of a stretch of logged rows."""

from dataclasses import dataclass

from stream_bandit.ids import Id, IdColumn
from stream_bandit.model.layout import Floats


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
