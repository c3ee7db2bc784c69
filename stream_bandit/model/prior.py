"""The prior that the actions share, and the noise: both are functions of the sums alone."""

from dataclasses import dataclass

import numpy as np

from stream_bandit.features.vocabulary import CONSTANT, REWARD
from stream_bandit.model.layout import Floats
from stream_bandit.settings.bandit import BanditSettings

DEFAULT_PENALTY = 4.0
# A fixed grid, so that rounding in the sums cannot move the penalty a little.
_PENALTIES = 10.0 ** (np.arange(-32, 65) / 8)
_LOG_PENALTY_SPREAD = 2.0
_NO_VARIANCE = 1e-13


@dataclass(frozen=True)
class Prior:
    """θ ~ N(mean, noise² / (penalty · scale²)), independently for each column and action."""

    mean: Floats
    penalty: float
    noise: float


def fit_prior(moments: Floats, sample: Floats, scales: Floats, settings: BanditSettings) -> Prior:
    """Fit to `moments`, which is (Σ w·r², Σ w·r, Σ w) over all actions, and a `sample` of the
    actions' full matrices Σ w·zzᵀ. A column that is not in the model has the scale infinity.
    """
    mean, penalty = np.zeros(len(scales)), settings.ridge or DEFAULT_PENALTY
    total_square, total_reward, total_weight = moments
    if not total_weight > 0:
        return Prior(mean, penalty, settings.noise or 1.0)
    average = float(total_reward / total_weight)
    if settings.ridge is None and settings.intercept:
        mean[CONSTANT] = average
    variance = float(total_square / total_weight - average**2)
    if variance <= _NO_VARIANCE * average**2 or not sample[:, CONSTANT, CONSTANT].any():
        # Equal rewards say nothing of the noise, and a noise of zero would end all exploration.
        return Prior(mean, penalty, settings.noise or abs(average) or 1.0)

    spectrum = _Spectrum(sample, mean, scales)
    penalty = settings.ridge or spectrum.likeliest_penalty()
    return Prior(mean, penalty, settings.noise or spectrum.noise(penalty, average, variance))


class _Spectrum:
    """The sums in each action's eigenbasis, where every penalty can be tried at little cost."""

    def __init__(self, sample: Floats, mean: Floats, scales: Floats) -> None:
        residual = -mean  # y = r − μᵀx = residualᵀz
        residual[REWARD] = 1.0
        cross = sample @ residual
        # In a wide model an action has seen few of the columns, and the others add nothing.
        seen = sample.diagonal(axis1=1, axis2=2) > 0
        columns = np.argsort(~seen, axis=1, kind="stable")[:, : seen.sum(axis=1).max()]
        each, own = np.arange(len(sample))[:, None], scales[columns]
        matrices = sample[each[:, :, None], columns[:, :, None], columns[:, None, :]]
        eigenvalues, vectors = np.linalg.eigh(matrices / own[:, :, None] / own[:, None, :])
        resolved = eigenvalues > 1e-13 * eigenvalues[:, -1:]
        self.eigenvalues = eigenvalues[resolved]
        self.signal = np.einsum("aij,ai->aj", vectors, cross[each, columns] / own)[resolved] ** 2
        self.total = float((cross @ residual).sum())
        self.pooled = sample[:, :2, :2].sum(axis=0)
        self.weight = float(self.pooled[CONSTANT, CONSTANT])

    def likeliest_penalty(self) -> float:
        """Maximise −½·Σ log(1 + e/λ) − ½·n·log(yᵀy − Σ c²/(e + λ)), under a weak hyperprior."""
        if not (len(self.eigenvalues) and self.total > 0):
            return DEFAULT_PENALTY
        shifted = self.eigenvalues + _PENALTIES[:, None]
        unexplained = 1 - (self.signal / shifted).sum(axis=1) / self.total
        cost = np.log(shifted / _PENALTIES[:, None]).sum(axis=1)
        cost += self.weight * np.log(np.maximum(unexplained, 1e-10))
        usual = DEFAULT_PENALTY * self.eigenvalues.sum() / self.weight
        cost += (np.log(_PENALTIES / usual) / _LOG_PENALTY_SPREAD) ** 2
        return float(_PENALTIES[np.argmin(cost)])

    def noise(self, penalty: float, average: float, variance: float) -> float:
        """The rewards' variance, times the share of it that the sample's fit leaves over."""
        shifted = self.eigenvalues + penalty
        left = max(self.total - (self.signal * (shifted + penalty) / shifted**2).sum(), 0.0)
        freedom = max(self.weight - (self.eigenvalues / shifted).sum(), 0.0)
        centre = np.array([1.0, -average])
        spread = max(centre @ self.pooled @ centre, 0.0)
        # One made-up example of the overall variance keeps both ratios sound on little data.
        share = (left + variance) / (freedom + 1) / ((spread + variance) / (self.weight + 1))
        return float(np.sqrt(variance * share))
