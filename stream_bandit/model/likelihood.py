"""The marginal likelihood of the shared prior, from the sums of a sample of actions.

Each action's examples split into their scatter about their own centroid, which speaks of the
slopes alone, and the centroid itself. Once the scatter is tridiagonal, every pair of penalties can
be tried at little cost. Slopes are in the units of the features' scales, and variances in those of
the noise.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_bandit.compiled import long_kernel
from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE, REWARD
from stream_bandit.model.layout import Floats, Offsets
from stream_bandit.model.scatters import (
    ResolvedScatters,
    Scatters,
    packed_line,
    scatter_each,
)
from stream_bandit.model.tridiagonal import any_between, log_of_product

# A fixed grid, so that rounding in the sums cannot move a penalty a little.
_PENALTIES = 10.0 ** (np.arange(49) / 4 - 4)
_COARSE = 4  # a first search takes every fourth point, and a second one those around the best
_LOG_PENALTY_SPREAD = 2.5
_RESOLVED, _ROUNDING = 1e-12, 1e-15


class Fit(NamedTuple):
    slope_penalty: float
    level_penalty: float
    level: float  # the usual action's reward at the centre
    pull: float  # how far an action's slopes follow its direction
    residual: float  # the weighted sum of squares that is left


class Likelihood:
    def __init__(
        self, sample: Floats, centre: Floats, scales: Floats, directions: Floats, *, intercept: bool
    ) -> None:
        """`sample` has packed matrices Σ w·zzᵀ; the others are of the features alone."""
        self._intercept = intercept
        size, features = len(scales), slice(FIRST_FEATURE, None)
        columns = np.arange(FIRST_FEATURE + size)
        firsts, rewarded = (
            sample.take(packed_line(each, columns), 1) for each in (CONSTANT, REWARD)
        )
        self.weights = firsts[:, CONSTANT].copy()
        means = firsts / self.weights[:, None] * intercept
        about_means = rewarded - means[:, REWARD, None] * firsts
        left, right = means[:, features].copy(), firsts[:, features].copy()
        scatter = scatter_each(sample, FIRST_FEATURE, left, right, 1 / scales)
        # What is left of a constant feature after centring is rounding error.
        squares = sample[:, packed_line(columns, columns)]
        floors = _RESOLVED * (squares[:, features] / scales**2).sum(axis=1)
        floors = np.minimum(floors, 1e-3 * self.weights)
        flat = ((squares - means * firsts)[:, features] / scales**2).sum(axis=1) <= floors
        scatter[flat] = about_means[flat, features] = 0
        self._scatters = _resolved(scatter, size, floors)
        self._cross = self._scatters.within(
            self._scatters.rotate(about_means[:, features] / scales)
        )
        self._offset = self._scatters.rotate((means[:, features] - centre) / scales)
        self._direction = self._scatters.rotate(directions)
        self._square, self._mean = float(about_means[:, REWARD].sum()), means[:, REWARD]
        self._least_residual = 1e-13 * float(rewarded[:, REWARD].sum()) + 1e-300

    def fit(self, shared: Floats, usual: float) -> Fit:
        """The likeliest prior in which an action's slopes are `shared` + pull · its direction.

        Where a bandit wrote the log, the directions partly echo its own luck. So the penalties are
        chosen without them, and the pull fades out once the slopes are more than half known.
        `usual` is the penalty to expect of the intercepts, and of all slopes together.
        """
        slope, spread = self._scatters.rotate(shared), self._scatters.trace
        total = float(self.weights.sum())
        usual_slopes = usual * max(1.0, spread / total)
        cross = self._cross - self._scatters.times(slope)
        square = self._square - float((slope * (self._cross + cross)).sum())
        centroids = self._mean - (self._offset * slope).sum(axis=1), self.weights, self._intercept
        row = column = 0
        for reach, step in ((len(_PENALTIES), _COARSE), (_COARSE - 1, 1)):
            rows, columns = (_around(at, reach, step) for at in (row, column))
            penalties, anchors = _PENALTIES[rows], _PENALTIES[columns]
            solved = self._scatters.solve(penalties, cross, self._direction, self._offset)
            terms = _evaluate(solved.forms, square, *centroids, penalties, anchors)
            residuals = np.maximum(terms[..., 0], self._least_residual)
            cost = terms[..., -1] + total * np.log(residuals) + _surprise(anchors, usual)
            of_slopes = solved.log_determinant.sum(axis=1) + _surprise(penalties, usual_slopes)
            cost += of_slopes[:, None]
            best = divmod(int(cost.argmin()), len(anchors))
            row, column = rows[best[0]], columns[best[1]]
        penalty, residual = float(_PENALTIES[row]), float(residuals[best])
        _, along, across, level, followed, _ = terms[best].tolist()
        # Of the variance that slopes cause in the rewards, what the actions' examples leave.
        unknown_share = penalty * float(solved.known[best[0]].sum()) / (spread or 1)
        pull = _pull(along, across, residual / total) * min(1, 2 * unknown_share)
        return Fit(penalty, float(_PENALTIES[column]), level - pull * followed, pull, residual)

    def shared_slopes(self, fit: Fit, sizes: Floats) -> Floats:
        """The slopes that the actions have in common, shrunk as far as the likelihood says.

        `sizes` are their prior deviations, relative to one another.
        """
        scatters, penalty, size = self._scatters, fit.slope_penalty, len(sizes)
        cross = self._cross - fit.pull * scatters.times(self._direction)
        score = scatters.rotate(scatters.damp(penalty, cross), back=True).sum(axis=0) * sizes
        zeros = np.zeros((1, size))
        packed = scatter_each(penalty * scatters.known(penalty)[None], 0, zeros, zeros, sizes)
        information = Scatters(packed, size)
        score = information.rotate(score)
        solved = information.solve(_PENALTIES, score, zeros, zeros)
        cost = solved.log_determinant[:, 0] + _surprise(_PENALTIES, penalty) / 4
        cost -= solved.forms[0, :, 0] * self.weights.sum() / fit.residual
        best = float(_PENALTIES[np.argmin(cost)])
        slopes: Floats = information.rotate(information.damp(best, score), back=True)[0]
        return slopes / best * sizes


def _around(point: int, reach: int, step: int) -> Offsets:
    return np.arange(max(point - reach, 0), min(point + reach + 1, len(_PENALTIES)), step)


@long_kernel
def _evaluate(
    forms: Floats,
    square: float,
    means: Floats,
    weights: Floats,
    intercept: bool,
    penalties: Floats,
    anchors: Floats,
) -> Floats:
    """For each pair of penalties, with r the reward and d the direction: the forms rr, rd and dd
    once the level has taken its share of r and of d; those shares; and the centroids' part of the
    log determinant. `forms` are those of `Solved`.
    """
    terms, widened = np.zeros((len(penalties), len(anchors), 6)), np.empty(len(weights))
    for row, penalty in enumerate(penalties):
        scattered = square, 0.0, 0.0
        for at in range(len(weights)):
            scattered = (
                scattered[0] - forms[0, row, at],
                scattered[1] + penalty * forms[1, row, at],
                scattered[2] + penalty * forms[2, row, at],
            )
        for column, anchor in enumerate(anchors):
            (rr, rd, dd), own = scattered, terms[row, column]
            if intercept:
                of_r = of_d = of_level = 0.0
                for at in range(len(weights)):
                    r, d = means[at] - forms[3, row, at], penalty * forms[4, row, at]
                    variance = 1 / weights[at] + forms[5, row, at] + 1 / anchor
                    widened[at], share = variance * weights[at], 1 / variance
                    rr, rd, dd = rr + share * r * r, rd + share * r * d, dd + share * d * d
                    of_r, of_d, of_level = of_r + share * r, of_d + share * d, of_level + share
                own[3], own[4] = of_r / of_level, of_d / of_level
                rr, rd, dd = rr - own[3] * of_r, rd - own[3] * of_d, dd - own[4] * of_d
                own[5] = log_of_product(widened, 0, 1) + math.log(of_level)
            own[0], own[1], own[2] = rr, rd, dd
    return terms


def _resolved(scatter: Floats, size: int, floors: Floats) -> Scatters:
    """Eigenvalues up to the floors count as 0. Most samples need none found for that: they have
    only the rounding errors of true zeros there, which are nothing beside any penalty.
    """
    if floors.max() < _PENALTIES[0] / 10:
        scatters = Scatters(scatter, size)
        if not any_between(scatters.bands, floors * _ROUNDING / _RESOLVED, floors):
            return scatters
    return ResolvedScatters(scatter, size, floors)


def _pull(along: float, across: float, variance: float) -> float:
    """It must stand out of the noise: half of it is kept at two standard errors."""
    if across <= 1e-9:
        return 0.0
    evidence = min(along * along / across / variance, 1e9) ** 2
    return along / across * evidence / (evidence + 16)


def _surprise(penalties: Floats, usual: float) -> Floats:
    """A weak hyperprior, which decides while there is little data."""
    surprise: Floats = (np.log(penalties / usual) / _LOG_PENALTY_SPREAD) ** 2
    return surprise
