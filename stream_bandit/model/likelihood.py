"""The marginal likelihood of the shared prior, from the sums of a sample of actions.

Each action's examples split into their scatter about their own centroid, which speaks of the
slopes alone, and the centroid itself. In the scatter's eigenbasis, every pair of penalties can be
tried at little cost. Slopes are in the units of the features' scales, and variances in those of
the noise.
"""

from typing import NamedTuple

import numpy as np

from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE, REWARD
from stream_bandit.model.layout import Floats

# A fixed grid, so that rounding in the sums cannot move a penalty a little.
_GRID = np.arange(49)
_PENALTIES = 10.0 ** (_GRID / 4 - 4)
_COARSE = 4  # a first search takes every fourth point, and a second one those around the best
_LOG_PENALTY_SPREAD = 2.5
_RESOLVED = 1e-12


class Fit(NamedTuple):
    slope_penalty: float
    level_penalty: float
    level: float  # the usual action's reward at the centre
    pull: float  # how far an action's slopes follow its direction
    residual: float  # the weighted sum of squares that is left


class Likelihood:
    def __init__(self, sample: Floats, centre: Floats, scales: Floats, *, intercept: bool) -> None:
        """`sample` has full matrices Σ w·zzᵀ; `centre` and `scales` are of the features alone."""
        self._intercept = intercept
        self.weights = sample[:, CONSTANT, CONSTANT]
        means = sample[:, CONSTANT] / self.weights[:, None] * intercept
        scatter = sample - means[:, :, None] * sample[:, None, CONSTANT]
        features = slice(FIRST_FEATURE, None)
        spread, self._vectors = np.linalg.eigh(
            scatter[:, features, features] / scales[:, None] / scales
        )
        # What is left of a constant feature after centring is rounding error.
        size = (np.einsum("aii->ai", sample)[:, features] / scales**2).sum(axis=1, keepdims=True)
        resolved = spread > np.minimum(_RESOLVED * size, 1e-3 * self.weights[:, None])
        self._spread = spread * resolved
        self._cross = self._rotate(scatter[:, REWARD, features] / scales) * resolved
        self._offset = self._rotate((means[:, features] - centre) / scales)
        self._square, self._mean = float(scatter[:, REWARD, REWARD].sum()), means[:, REWARD]
        self._least_residual = 1e-13 * float(sample[:, REWARD, REWARD].sum()) + 1e-300

    def fit(self, shared: Floats, directions: Floats, usual: float) -> Fit:
        """The likeliest prior in which an action's slopes are `shared` + pull · its direction.

        Where a bandit wrote the log, the directions partly echo its own luck. So the penalties are
        chosen without them, and the pull fades out once the slopes are more than half known.
        `usual` is the penalty to expect of the intercepts, and of all slopes together.
        """
        slope, direction = self._rotate(shared[None]), self._rotate(directions)
        total = float(self.weights.sum())
        usual_slopes = usual * max(1.0, float(self._spread.sum()) / total)
        rows = columns = _GRID[::_COARSE]
        for _ in range(2):
            penalties, anchors = _PENALTIES[rows], _PENALTIES[columns]
            forms, levels, cost = self._evaluate(slope, direction, penalties, anchors)
            residuals = np.maximum(forms[..., 0, 0], self._least_residual)
            cost = cost + total * np.log(residuals) + _surprise(anchors, usual)
            cost += _surprise(penalties, usual_slopes)[:, None]
            best = np.unravel_index(np.argmin(cost), cost.shape)
            rows, columns = (
                _GRID[abs(_GRID - at) < _COARSE] for at in (rows[best[0]], columns[best[1]])
            )
        penalty, residual = float(penalties[best[0]]), float(residuals[best])
        pull = _pull(forms[best], residual / total) * min(1, 2 * self._unknown_share(penalty))
        level = float(levels[best] @ [1, -pull])
        return Fit(penalty, float(anchors[best[1]]), level, pull, residual)

    def _unknown_share(self, penalty: float) -> float:
        """Of the variance that slopes cause in the rewards, what the actions' examples leave."""
        total = float(self._spread.sum())
        return float((self._spread * penalty / (self._spread + penalty)).sum()) / (total or 1)

    def _evaluate(
        self, slope: Floats, direction: Floats, penalties: Floats, anchors: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """For each pair of penalties: the quadratic forms among the reward and the direction, once
        the level has taken its share of each; those shares; and the log determinant.
        """
        spread, offset, column = self._spread, self._offset, penalties[:, None]
        cross = self._cross - spread * slope
        square = self._square - (slope * (self._cross + cross)).sum()
        solved = 1 / (spread[:, None] + column)  # [action, slope penalty, eigenvector]
        products = cross**2, direction * cross, direction**2 * spread
        products_of_offset = offset * cross, offset * direction, offset**2
        weighed = (solved @ np.stack([*products, *products_of_offset], axis=2)).T
        within = weighed[:3].sum(axis=2, keepdims=True)
        forms = np.zeros((len(penalties), len(anchors), 3, 3))
        forms[..., 0, 0], forms[..., 1, 1] = square - within[0], column * within[2]
        forms[..., 0, 1] = forms[..., 1, 0] = column * within[1]
        determinant = -np.log(solved * column).sum(axis=(0, 2))[:, None]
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
        kept = fit.slope_penalty / (self._spread + fit.slope_penalty)
        cross = self._cross - fit.pull * self._spread * self._rotate(directions)
        roots = self._vectors * np.sqrt(self._spread * kept)[:, None] * sizes[:, None]
        information, axes = np.linalg.eigh((roots @ roots.mT).sum(axis=0))
        information = np.maximum(information, 0)
        score = np.einsum("aij,aj->i", self._vectors, cross * kept) * sizes @ axes
        solved = 1 / (information + _PENALTIES[:, None])
        cost = -np.log(solved * _PENALTIES[:, None]).sum(axis=1)
        cost -= solved @ score**2 * self.weights.sum() / fit.residual
        cost += _surprise(_PENALTIES, fit.slope_penalty) / 4
        slopes: Floats = axes @ (score * solved[np.argmin(cost)]) * sizes
        return slopes

    def _rotate(self, vectors: Floats) -> Floats:
        rotated: Floats = (vectors[:, None] @ self._vectors)[:, 0]
        return rotated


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
