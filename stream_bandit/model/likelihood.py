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
_PENALTIES = 10.0 ** (np.arange(-16, 33) / 4)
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

    def fit(self, shared: Floats, directions: Floats, usual: float) -> Fit:
        """The likeliest prior in which an action's slopes are `shared` + pull · its direction.

        `usual` is the penalty to expect of the intercepts, and of all slopes together.
        """
        spread, offset, slope = self._spread, self._offset, self._rotate(shared[None])
        direction, cross = self._rotate(directions), self._cross - spread * slope
        square = self._square - (slope * (self._cross + cross)).sum()
        penalties = _PENALTIES[:, None]
        solved = 1 / (spread + penalties[:, :, None])  # [slope penalty, action, eigenvector]

        def weigh(products: Floats) -> Floats:
            return np.asarray(np.einsum("pai,ai->pa", solved, products))

        # Quadratic forms among (reward, direction, 1), for each pair of penalties.
        forms = np.zeros((len(_PENALTIES), len(_PENALTIES), 3, 3))
        forms[..., 0, 0] = square - weigh(cross**2).sum(axis=1, keepdims=True)
        forms[..., 0, 1] = penalties * weigh(direction * cross).sum(axis=1, keepdims=True)
        forms[..., 1, 0] = forms[..., 0, 1]
        forms[..., 1, 1] = penalties * weigh(direction**2 * spread).sum(axis=1, keepdims=True)
        cost = -np.log(solved * penalties[:, :, None]).sum(axis=(1, 2))[:, None]
        level = np.zeros((*forms.shape[:2], 2))
        if self._intercept:
            left = self._mean - (offset * slope).sum(axis=1) - weigh(offset * cross)
            centroid = np.stack(
                [left, penalties * weigh(offset * direction), np.ones_like(left)], 2
            )
            variance = (1 / self.weights + weigh(offset**2))[:, None] + 1 / penalties
            pairs = (centroid[..., :, None] * centroid[..., None, :]).reshape(*left.shape, 9)
            forms += (1 / variance @ pairs).reshape(forms.shape)
            cost = cost + np.log(variance * self.weights).sum(axis=2) + np.log(forms[..., 2, 2])
            level = forms[..., 2, :2] / forms[..., 2, 2:]
            forms[..., :2, :2] -= level[..., :, None] * forms[..., None, 2, :2]
        total = float(self.weights.sum())
        least = 1e-10 * max(float(forms[..., 0, 0].max()), 0.0) + 1e-300
        cost = cost + total * np.log(np.maximum(forms[..., 0, 0] - _explained(forms), least))
        cost = cost + _surprise(usual * max(1.0, spread.sum() / total))[:, None] + _surprise(usual)
        best = np.unravel_index(np.argmin(cost), cost.shape)
        form, explained = forms[best], float(_explained(forms[best]))
        residual = max(float(form[0, 0]) - explained, least)
        # The pull must stand out of the noise: half of it is kept at two standard errors.
        evidence = (explained * total / residual) ** 2
        pull = float(form[0, 1] / form[1, 1]) / (1 + 16 / evidence) if evidence > 0 else 0.0
        penalty, anchor = (float(_PENALTIES[index]) for index in best)
        return Fit(penalty, anchor, float(level[best] @ [1, -pull]), pull, residual)

    def shared_slopes(self, fit: Fit, directions: Floats) -> Floats:
        """The slopes that the actions have in common, shrunk as far as the likelihood says."""
        kept = fit.slope_penalty / (self._spread + fit.slope_penalty)
        cross = self._cross - fit.pull * self._spread * self._rotate(directions)
        roots = self._vectors * np.sqrt(self._spread * kept)[:, None]
        information, axes = np.linalg.eigh((roots @ roots.mT).sum(axis=0))
        information = np.maximum(information, 0)
        score = np.einsum("aij,aj->i", self._vectors, cross * kept) @ axes
        solved = 1 / (information + _PENALTIES[:, None])
        cost = -np.log(solved * _PENALTIES[:, None]).sum(axis=1)
        cost -= solved @ score**2 * self.weights.sum() / fit.residual
        slopes: Floats = axes @ (score * solved[np.argmin(cost + _surprise(fit.slope_penalty) / 4)])
        return slopes

    def _rotate(self, vectors: Floats) -> Floats:
        rotated: Floats = (vectors[:, None] @ self._vectors)[:, 0]
        return rotated


def _explained(forms: Floats) -> Floats:
    """What the best pull takes off the sum of squares."""
    usable = forms[..., 1, 1] > 1e-9
    return np.where(usable, forms[..., 0, 1] ** 2 / np.where(usable, forms[..., 1, 1], 1), 0)


def _surprise(usual: float) -> Floats:
    """A weak hyperprior on the grid, which decides while there is little data."""
    surprise: Floats = (np.log(_PENALTIES / usual) / _LOG_PENALTY_SPREAD) ** 2
    return surprise
