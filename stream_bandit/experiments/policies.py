"""The textbook policies and the default one, as settings of `Bandit`, and how they get a log."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, eye_array

from stream_bandit.bandit import Bandit
from stream_bandit.experiments.study import Row
from stream_bandit.experiments.truth import Truth
from stream_bandit.simulation.shop import Log
from stream_bandit.simulation.walk import Floats

PUBLISHED_ALPHAS = tuple(step / 20 for step in range(10))
PUBLISHED_RIDGE = 15.0


class Tally(NamedTuple):
    """A log with one row for each visit and action. It gives the same G and b, and sooner."""

    contexts: csr_array
    actions: np.ndarray
    rates: Floats
    counts: Floats

    @classmethod
    def of(cls, log: Log) -> Self:
        pairs = log.actions.astype(np.int64) * len(log.visits) + log.visit
        distinct, counts = np.unique(pairs, return_counts=True)
        clicked = np.searchsorted(distinct, pairs[log.clicks > 0])
        clicks = np.bincount(clicked, minlength=len(distinct))
        actions, visits = np.divmod(distinct, len(log.visits))
        return cls(log.visits.contexts[visits], actions, clicks / counts, counts.astype(float))

    def teach(self, bandit: Bandit) -> None:
        bandit.learn_many(self.contexts, self.actions, self.rates, weights=self.counts)


def textbook_bandit(items: int) -> Bandit:
    return Bandit(
        actions=range(items), ridge=PUBLISHED_RIDGE, noise=1, strategy="lcb", floor=0, seed=0
    )


def default_bandit(items: int) -> Bandit:
    return Bandit(actions=range(items), delay="inf", floor=0, seed=0)


def teach_default(bandit: Bandit, log: Log, unit: float = 1.0) -> None:
    """Every row as it was logged, since the prior is fitted to the scatter of the rewards."""
    log = log[np.argsort(log.actions.astype(np.uint16), kind="stable")]  # kinder to the cache
    bandit.learn_many(log.contexts, log.actions, unit * log.clicks)
    bandit.refit()


def tuned(bandit: Bandit, ridge: float, alpha: float = 0.0) -> Bandit:
    bandit.reconfigure(replace(bandit.settings, ridge=ridge, alpha=alpha))
    return bandit


def sweep_alphas(bandit: Bandit, ridge: float, alphas: Iterable[float], truth: Truth) -> list[Row]:
    """What `choose_many` would score at each α, from one computation of the widths."""
    _, means, widths = tuned(bandit, ridge).estimate_many(truth.contexts)
    return [
        {"ridge": ridge, "alpha": alpha, **truth.score_bounds(means - alpha * widths)}
        for alpha in alphas
    ]


def best_of(rows: Iterable[Row]) -> Row:
    return max(rows, key=lambda row: row["reward"])


def item_coefficients(bandit: Bandit, items: int) -> Floats:
    """θ with the intercept folded in, for shares that sum to 1: the means are contexts @ this."""
    return bandit.estimate_many(eye_array(items, format="csr"))[1]
