"""The marginal likelihood of the shared prior, from the sums of a sample of actions.

Each action's examples split into their scatter about their own centroid, which speaks of the
slopes alone, and the centroid itself. Once the scatter is tridiagonal, every pair of penalties can
be tried at little cost. Slopes are in the units of the features' scales, and variances in those of
the noise.
"""

from typing import NamedTuple

import numpy as np

from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE, REWARD
from stream_bandit.model.layout import Floats
from stream_bandit.model.scatters import (
    ResolvedScatters,
    Scatters,
    Solved,
    packed_line,
    scatter_each,
)
from stream_bandit.model.tridiagonal import any_between

# A fixed grid, so that rounding in the sums cannot move a penalty a little.
_GRID = np.arange(49)
_PENALTIES = 10.0 ** (_GRID / 4 - 4)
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
    def __init__(self, sample: Floats, centre: Floats, scales: Floats, *, intercept: bool) -> None:
        """`sample` has packed matrices Σ w·zzᵀ; `centre` and `scales` are of the features alone."""
        self._intercept = intercept
        size, features = len(scales), slice(FIRST_FEATURE, None)
        columns = np.arange(FIRST_FEATURE + size)
        firsts, rewarded = (
            sample.take(packed_line(each, columns), 1) for each in (CONSTANT, REWARD)
        )
        self.weights = firsts[:, CONSTANT]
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
        self._square, self._mean = float(about_means[:, REWARD].sum()), means[:, REWARD]
        self._least_residual = 1e-13 * float(rewarded[:, REWARD].sum()) + 1e-300

    def fit(self, shared: Floats, directions: Floats, usual: float) -> Fit:
        """The likeliest prior in which an action's slopes are `shared` + pull · its direction.

        Where a bandit wrote the log, the directions partly echo its own luck. So the penalties are
        chosen without them, and the pull fades out once the slopes are more than half known.
        `usual` is the penalty to expect of the intercepts, and of all slopes together.
        """
        slope, direction = self._scatters.rotate(shared), self._scatters.rotate(directions)
        total, spread = float(self.weights.sum()), self._scatters.trace
        usual_slopes = usual * max(1.0, spread / total)
        cross = self._cross - self._scatters.times(slope)
        rows = columns = _GRID[::_COARSE]
        for _ in range(2):
            penalties, anchors = _PENALTIES[rows], _PENALTIES[columns]
            solved = self._scatters.solve(penalties, cross, direction, self._offset)
            forms, levels, cost = self._evaluate(solved, slope, cross, penalties, anchors)
            residuals = np.maximum(forms[..., 0, 0], self._least_residual)
            cost = cost + total * np.log(residuals) + _surprise(anchors, usual)
            cost += _surprise(penalties, usual_slopes)[:, None]
            best = np.unravel_index(np.argmin(cost), cost.shape)
            rows, columns = (
                _GRID[abs(_GRID - at) < _COARSE] for at in (rows[best[0]], columns[best[1]])
            )
        penalty, residual = float(penalties[best[0]]), float(residuals[best])
        # Of the variance that slopes cause in the rewards, what the actions' examples leave.
        unknown_share = penalty * float(solved.known[best[0]].sum()) / (spread or 1)
        pull = _pull(forms[best], residual / total) * min(1, 2 * unknown_share)
        level = float(levels[best] @ [1, -pull])
        return Fit(penalty, float(anchors[best[1]]), level, pull, residual)

    def _evaluate(
        self, solved: Solved, slope: Floats, cross: Floats, penalties: Floats, anchors: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """For each pair of penalties: the quadratic forms among the reward and the direction, once
        the level has taken its share of each; those shares; and the log determinant.
        """
        offset, column, weighed = self._offset, penalties[:, None], solved.forms
        square = self._square - (slope * (self._cross + cross)).sum()
        within = weighed[:3].sum(axis=2, keepdims=True)
        forms = np.zeros((len(penalties), len(anchors), 3, 3))
        forms[..., 0, 0], forms[..., 1, 1] = square - within[0], column * within[2]
        forms[..., 0, 1] = forms[..., 1, 0] = column * within[1]
        determinant = solved.log_determinant.sum(axis=1, keepdims=True)
        if not self._intercept:
            return forms[..., :2, :2], forms[..., 2, :2], determinant
        left = self._mean - (offset * slope).sum(axis=1) - weighed[3]
        centroid = np.stack([left, column * weighed[4], np.ones_like(left)], axis=2)
        variance = (1 / self.weights + weighed[5])[:, None] + 1 / anchors[:, None]
        pairs = (centroid[..., :, None] * centroid[..., None, :]).reshape(*left.shape, 9)
        forms += (1 / variance @ pairs).reshape(forms.shape)
        determinant = determinant + np.log(variance * self.weights).sum(axis=2)
        levels = forms[..., 2, :2] / forms[..., 2, 2:]
        left_over = forms[..., :2, :2] - levels[..., :, None] * forms[..., None, 2, :2]
        return left_over, levels, determinant + np.log(forms[..., 2, 2])

    def shared_slopes(self, fit: Fit, directions: Floats, sizes: Floats) -> Floats:
        """The slopes that the actions have in common, shrunk as far as the likelihood says.

        `sizes` are their prior deviations, relative to one another.
        """
        scatters, penalty, size = self._scatters, fit.slope_penalty, len(sizes)
        cross = self._cross - fit.pull * scatters.times(scatters.rotate(directions))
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


def _resolved(scatter: Floats, size: int, floors: Floats) -> Scatters:
    """Eigenvalues up to the floors count as 0. Most samples need none found for that: they have
    only the rounding errors of true zeros there, which are nothing beside any penalty.
    """
    if floors.max() < _PENALTIES[0] / 10:
        scatters = Scatters(scatter, size)
        if not any_between(scatters.bands, floors * _ROUNDING / _RESOLVED, floors):
            return scatters
    return ResolvedScatters(scatter, size, floors)


def _pull(form: Floats, variance: float) -> float:
    """It must stand out of the noise: half of it is kept at two standard errors."""
    if form[1, 1] <= 1e-9:
        return 0.0
    evidence = min(float(form[0, 1] ** 2 / form[1, 1]) / variance, 1e9) ** 2
    return float(form[0, 1] / form[1, 1]) * evidence / (evidence + 16)


def _surprise(penalties: Floats, usual: float) -> Floats:
    """A weak hyperprior, which decides while there is little data."""
    surprise: Floats = (np.log(penalties / usual) / _LOG_PENALTY_SPREAD) ** 2
    return surprise
