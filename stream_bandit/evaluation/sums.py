"""The running sums that every estimate comes from. Their size does not depend on the rows."""

from enum import IntEnum

import numpy as np

from stream_bandit.compiled import kernel
from stream_bandit.evaluation.intervals import Span, Spread
from stream_bandit.evaluation.scored import Scored
from stream_bandit.evaluation.slots import sums_by
from stream_bandit.model.layout import Floats, Offsets

#: The λ to choose from. Shrinkage sets in at a weight of about √λ.
SHRINKAGES: Floats = np.logspace(0, 6, 7)
_BLOCK = 4096  # rows whose terms fit in the processor's cache


class Term(IntEnum):
    """Of a row: w = π(a | x) / propensity, c = min(w, cap), and δ = r − q(x, a)."""

    ONE = 0
    R = 1
    W = 2
    WR = 3
    DM = 4
    DR = 5  # DM + w·δ


class Sums:
    """A row that stands for k impressions adds k·term to a sum, and so k²·term² to its variance.

    The slots of a page are one observation: their terms are added before they are squared.
    """

    def __init__(self, cap: float) -> None:
        self.cap = cap
        self.rows = 0
        self.totals = np.zeros(len(Term))
        self.products = np.zeros((len(Term), len(Term)))
        self.shrunk = np.zeros((3, len(SHRINKAGES)))  # Σ k·DR, Σ (k·DR)² and Σ k²·DR for each λ
        self.capped = self.capped_reward = 0.0  # Σ k·c and Σ k·c·r
        self.reward_squares = self.residual_squares = 0.0  # Σ k·w·r² and Σ k·w·δ²
        self.count_powers, self.weight_powers = np.zeros((2, 2))  # Σ k², Σ k³; the same of k·w
        self.unsupported = 0.0
        self.forecast = self.forecast_count = 0.0
        self.max_weight, self.lowest, self.highest = 0.0, np.inf, -np.inf

    def add(self, scored: Scored, k: Floats, w: Floats) -> None:
        self.rows += len(k)
        self.max_weight = max(self.max_weight, float(w.max()))
        self.lowest = min(self.lowest, float(scored.rewards.min()))
        self.highest = max(self.highest, float(scored.rewards.max()))
        columns = k, w, scored.rewards, *scored.weighed(), scored.expected
        step = _BLOCK if scored.pages is None else len(k)
        for start in range(0, len(k), step):
            rows = slice(start, start + step)
            self._add_terms(scored.pages, *(column[rows] for column in columns))
            self.unsupported += float(k[rows] @ scored.unsupported[rows])
            if scored.forecasts is not None:
                self.forecast += float(k[rows] @ scored.forecasts[rows])
                self.forecast_count += float(k[rows].sum())

    def _add_terms(self, pages: Offsets | None, *columns: Floats) -> None:
        k, w, logged, r, residual, dm = columns
        kw, kdm = k * w, k * dm
        correction = kw * residual
        terms = np.array([k, k * logged, kw, kw * r, kdm, kdm + correction])
        observed = terms if pages is None else sums_by(pages, terms)
        self.totals += observed.sum(axis=1)
        self.products += observed @ observed.T
        kc = k * np.minimum(w, self.cap)
        self.capped += float(kc.sum())
        self.capped_reward += float(kc @ r)
        self.reward_squares += float(terms[Term.WR] @ r)
        self.residual_squares += float(correction @ residual)
        self.count_powers += k @ k, (k * k) @ k
        self.weight_powers += kw @ kw, (kw * kw) @ kw
        starts = np.arange(len(k) + 1) if pages is None else pages
        _add_shrunk(self.shrunk, SHRINKAGES, starts, observed[Term.ONE], w * w, kdm, correction)

    @property
    def count(self) -> float:
        """The impressions that the rows stand for."""
        return float(self.totals[Term.ONE])

    @property
    def span(self) -> Span:
        return Span.of(self.lowest, self.highest)

    def mean(self, term: Term, over: Term = Term.ONE) -> float:
        return float(self.totals[term] / self.totals[over])

    def covariance(self, first: Term, second: Term, over: Term = Term.ONE) -> float:
        """Of two means. Their denominator is random too, and the delta method allows for it."""
        slopes = np.zeros((2, len(Term)))
        for slope, term in zip(slopes, (first, second), strict=True):
            slope[term] += 1
            slope[over] -= self.mean(term, over)
        slopes /= self.totals[over]
        return float(slopes[0] @ self.products @ slopes[1])

    def variance(self, term: Term, over: Term = Term.ONE) -> float:
        return max(self.covariance(term, term, over), 0.0)

    def plain_spread(self, term: Term) -> Spread:
        return Spread.of(self.variance(term), 0.0, self.count, *self.count_powers.tolist())

    def weighted_spread(self, variance: float, noise: float) -> Spread:
        return Spread.of(variance, noise, float(self.totals[Term.W]), *self.weight_powers.tolist())


@kernel
def _add_shrunk(
    sums: Floats,
    shrinkages: Floats,
    starts: Offsets,
    k: Floats,
    squares: Floats,
    direct: Floats,
    correction: Floats,
) -> None:
    for place, shrinkage in enumerate(shrinkages):
        total = square = cross = 0.0
        for page in range(len(k)):
            term = 0.0
            for row in range(np.uint64(starts[page]), np.uint64(starts[page + 1])):
                # w becomes λ·w / (w² + λ)
                term += direct[row] + correction[row] * shrinkage / (squares[row] + shrinkage)
            total += term
            square += term * term
            cross += term * k[page]
        sums[0, place] += total
        sums[1, place] += square
        sums[2, place] += cross
