"""The paper's example without context: three actions that each policy ranks in its own way."""

import math
from collections.abc import Sequence
from typing import Any

from scipy.special import betaincinv, ndtr

from stream_bandit.bandit import Bandit
from stream_bandit.experiments.study import Row

#: Pairs of (clicks, misses).
PRIOR = (1, 3)
OBSERVED = ((1, 1), (3, 4), (33, 60))
#: The bounds' size in standard deviations. From 0.75 up, UCB ranks the first action highest.
ALPHA = 0.5


def example() -> list[Row]:
    """Each policy's scores by `Bandit`, and its ranking beside that by the exact Beta posterior."""
    low, mean, high = zip(*_bounds(ridge=sum(PRIOR)), strict=True)
    ours = {"MLE": [mle for _, mle, _ in _bounds(ridge=1e-8)], "MAP": mean, "UCB": high, "LCB": low}
    posteriors = [(PRIOR[0] + clicks, PRIOR[1] + misses) for clicks, misses in OBSERVED]
    exact: dict[str, list[Any]] = {
        "MLE": [clicks / (clicks + misses) for clicks, misses in OBSERVED],
        "MAP": [a / (a + b) for a, b in posteriors],
        "UCB": [betaincinv(a, b, ndtr(ALPHA)) for a, b in posteriors],
        "LCB": [betaincinv(a, b, ndtr(-ALPHA)) for a, b in posteriors],
    }
    return [
        {
            "policy": policy,
            **{f"action_{place}": score for place, score in enumerate(ours[policy], 1)},
            "ranking": _ranking(ours[policy]),
            "by_beta_posterior": _ranking(scores),
        }
        for policy, scores in exact.items()
    ]


def _bounds(ridge: float) -> list[tuple[float, ...]]:
    """With λ the prior's strength, ridge on rewards less its mean gives the posterior's mean."""
    mean = PRIOR[0] / sum(PRIOR)
    bandit = Bandit(ridge=ridge, noise=math.sqrt(mean * (1 - mean)), alpha=ALPHA)
    for action, (clicks, misses) in enumerate(OBSERVED):
        bandit.learn({}, action, 1 - mean, weight=clicks)
        bandit.learn({}, action, -mean, weight=misses)
    return [tuple(mean + bound for bound in bounds) for bounds in bandit.bounds({}).values()]


def _ranking(scores: Sequence[float]) -> str:
    order = sorted(range(len(scores)), key=lambda action: -scores[action])
    return " > ".join(str(action + 1) for action in order)
