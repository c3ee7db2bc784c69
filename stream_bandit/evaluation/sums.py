"""The running sums that every estimate comes from. Their size does not depend on the rows."""

from enum import IntEnum

import numpy as np

from stream_bandit.compiled import inner, kernel
from stream_bandit.evaluation.intervals import Span, Spread
from stream_bandit.evaluation.scored import Scored, plain
from stream_bandit.evaluation.slots import sums_by
from stream_bandit.model.layout import Floats, Offsets, dot

#: The λ to choose from. Shrinkage sets in at a weight of about √λ.
SHRINKAGES: Floats = np.logspace(0, 6, 7)
_BLOCK = 2048  # rows whose terms fit in the processor's cache


class Term(IntEnum):
    """Of a row: w = π(a | x) / propensity, c = min(w, cap), and δ = r − q(x, a)."""

    ONE = 0
    R = 1
    W = 2
    WR = 3
    DM = 4
    DR = 5  # DM + w·δ


_TERMS = len(Term)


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
        self.unsupported += float(k @ scored.unsupported)
        if scored.forecasts is not None:
            self.forecast += float(k @ scored.forecasts)
            self.forecast_count += float(k.sum())
        columns = list(map(plain, (k, w, scored.rewards, *scored.weighed, scored.expected)))
        step = _BLOCK if scored.pages is None else len(k)
        for start in range(0, len(k), step):
            self._add_terms(scored.pages, tuple(each[start : start + step] for each in columns))

    def _add_terms(self, pages: Offsets | None, columns: tuple[Floats, ...]) -> None:
        terms = np.empty((len(Term) + len(SHRINKAGES), len(columns[0])))
        capped, capped_reward, rewards, residuals, *powers = _write_terms(
            terms, float(self.cap), columns
        )
        self.capped += capped
        self.capped_reward += capped_reward
        self.reward_squares += rewards
        self.residual_squares += residuals
        self.count_powers += powers[:2]
        self.weight_powers += powers[2:]
        observed = terms if pages is None else sums_by(pages, terms)
        _add_moments(self.totals, self.products, self.shrunk, observed)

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
def _write_terms(terms: Floats, cap: float, columns: tuple[Floats, ...]) -> tuple[float, ...]:
    """Each row's k·term, and then its k·DR for each λ. Return the sums that need no variance."""
    k, w, logged, r, residual, dm = columns
    kw, direct = terms[Term.W.value], terms[Term.DM.value]
    for row in range(len(k)):
        terms[Term.ONE.value, row], terms[Term.R.value, row] = k[row], k[row] * logged[row]
    for row in range(len(k)):
        kw[row], direct[row] = k[row] * w[row], k[row] * dm[row]
    for row in range(len(k)):
        terms[Term.WR.value, row] = kw[row] * r[row]
        terms[Term.DR.value, row] = direct[row] + kw[row] * residual[row]
    for place, shrinkage in enumerate(SHRINKAGES):
        shrunk = terms[_TERMS + place]
        for row in range(len(k)):
            # w becomes λ·w / (w² + λ)
            kept = shrinkage / (w[row] * w[row] + shrinkage)
            shrunk[row] = direct[row] + kw[row] * residual[row] * kept
    kc = kcr = kwrr = kwdd = k2 = k3 = kw2 = kw3 = 0.0
    for row in range(len(k)):
        capped = k[row] * min(w[row], cap)
        kc, kcr = kc + capped, kcr + capped * r[row]
        kwrr, kwdd = kwrr + kw[row] * r[row] ** 2, kwdd + kw[row] * residual[row] ** 2
        k2, k3 = k2 + k[row] ** 2, k3 + k[row] ** 3
        kw2, kw3 = kw2 + kw[row] ** 2, kw3 + kw[row] ** 3
    return kc, kcr, kwrr, kwdd, k2, k3, kw2, kw3


@kernel
def _add_moments(totals: Floats, products: Floats, shrunk: Floats, observed: Floats) -> None:
    for term in range(_TERMS):
        totals[term] += _total(observed[term])
        for other in range(term + 1):
            products[term, other] += _dot(observed[term], observed[other])
            products[other, term] = products[term, other]
    for place in range(len(SHRINKAGES)):
        terms = observed[_TERMS + place]
        shrunk[0, place] += _total(terms)
        shrunk[1, place] += _dot(terms, terms)
        shrunk[2, place] += _dot(terms, observed[Term.ONE.value])


@inner
def _dot(left: Floats, right: Floats) -> float:
    return dot(left, 0, right, 0, len(left))


@inner
def _total(terms: Floats) -> float:
    total = 0.0
    for row in range(len(terms)):
        total += terms[row]
    return total
