"""The prior that the actions share, and the noise: both are functions of the sums alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE, REWARD
from stream_bandit.model.layout import PEAK, SUPPORT, Floats, Offsets, mean_squares
from stream_bandit.model.likelihood import Likelihood
from stream_bandit.model.scatters import Scatters, packed_from, unpacked
from stream_bandit.model.tridiagonal import largest_eigenvalue
from stream_bandit.settings.bandit import BanditSettings

DEFAULT_PENALTY = 4.0
_NO_VARIANCE = 1e-13
# The intercept's own variance is this much wider than the anchor lets it be, so as not to count.
_FLAT = 1e3
# An action's centroid is believed by half at this many examples.
_FEW_EXAMPLES = 30
# In standard deviations. Past it, one feature that the logger leaned on would be the whole story.
_LARGEST_SHIFT = 0.3
# A slot does much the same to every action, so actions differ this many times less in its effect.
_SLOT_LIKENESS = 10.0


class Evidence(NamedTuple):
    """Sums Σ w·zzᵀ as faded by now."""

    pooled: Floats  # the full matrix of all actions together
    firsts: Floats  # [action, column] Σ w·z
    sample: Floats  # the packed matrices of some actions,
    sampled: Offsets  # and which they are
    stats: Floats
    placement: NDArray[np.bool_]  # which features are a position or a row


class Prior(NamedTuple):
    """θ ~ N(mean + the action's pull, noise²·Λ⁻¹), with Λ = diag(1 / variance) + anchor·ccᵀ.

    c is the centre. A column that is not in the model has the variance 0.
    """

    mean: Floats
    variance: Floats
    centre: Floats
    pulls: Floats  # [action, column]
    anchor: float
    penalty: float  # for a feature that is yet to come
    noise: float


def fit_prior(evidence: Evidence, settings: BanditSettings) -> Prior:
    in_model = mean_squares(evidence.stats) > 0
    in_model[[REWARD, CONSTANT]] = False, settings.intercept
    if settings.ridge is None:
        prior = _learn_prior(evidence, in_model, settings.intercept)
        return prior._replace(noise=settings.noise or prior.noise)
    noise = settings.noise or _learn_prior(evidence, in_model, settings.intercept).noise
    zeros, pulls = np.zeros(len(in_model)), np.zeros_like(evidence.firsts)
    return Prior(zeros, in_model / settings.ridge, zeros, pulls, 0.0, settings.ridge, noise)


def _learn_prior(evidence: Evidence, in_model: NDArray[np.bool_], intercept: bool) -> Prior:
    pooled, firsts, sample, sampled, stats, placement = evidence
    features, weight = slice(FIRST_FEATURE, None), float(pooled[CONSTANT, CONSTANT])
    moments = pooled / weight if weight > 0 else np.zeros_like(pooled)
    centre = moments[CONSTANT] * in_model * intercept
    covariance = (moments - np.outer(centre, centre))[features, features]
    scales = _scales(stats[:, features], np.diag(moments)[features], np.diag(covariance))
    scales[~in_model[features]] = np.inf
    likeness = np.where(placement, _SLOT_LIKENESS, 1.0)
    scales *= likeness
    average = float(moments[REWARD, CONSTANT])
    spread = float(moments[REWARD, REWARD]) - average**2
    level, slopes = average * intercept, np.zeros(len(scales))
    pulls = np.zeros((len(firsts), len(scales)))
    # Equal rewards say nothing of the noise, and a noise of zero would end all exploration.
    penalty, anchor, noise = DEFAULT_PENALTY, DEFAULT_PENALTY, abs(average) or 1.0
    if spread > _NO_VARIANCE * average**2 and len(sample):
        # Actions differ by about half the noise or, where rewards are rare, half their rate.
        usual = DEFAULT_PENALTY * stats[SUPPORT, CONSTANT] / max(stats[SUPPORT, REWARD], 1)
        directions = pulls
        if intercept and len(scales):
            of_context = np.where(placement, np.inf, scales)
            directions = _directions(firsts, centre[features], covariance, of_context)
        likelihood = Likelihood(
            sample, centre[features], scales, directions[sampled], intercept=intercept
        )
        fit = likelihood.fit(slopes, usual)
        if len(sample) > 1 and len(scales):
            slopes = likelihood.shared_slopes(fit, likeness)
            fit = likelihood.fit(slopes, usual)
        penalty, anchor, level, pull, residual = fit
        pulls = pull * directions
        noise = _noise(unpacked(sample[:, :3].sum(axis=0), 2), residual, average, spread)

    def coefficients(at_centre: float, scaled: Floats) -> Floats:
        theta = np.zeros((*scaled.shape[:-1], len(centre)))
        theta[..., features] = scaled / scales
        theta[..., CONSTANT] = at_centre - theta @ centre
        return theta

    variance = np.concatenate([[0.0, intercept / anchor], 1 / (penalty * scales**2)])
    if anchored := bool(centre[features].any()):
        variance[CONSTANT] = _FLAT * variance @ centre**2
    mean, pulls = coefficients(level, slopes), coefficients(0, pulls)
    return Prior(mean, variance, centre * anchored, pulls, anchor * anchored, penalty, noise)


def _scales(stats: Floats, squares: Floats, variances: Floats) -> Floats:
    """The size of a usual step in each feature, so that neither its unit nor its origin matters.

    That is its size where it is set if it seldom is, and its standard deviation if it always is.
    """
    when_set = mean_squares(stats)
    varying = np.divide(variances, squares, out=np.ones(len(squares)), where=squares > 0)
    # A few values may lie close by chance, and a flag that has always been set may yet be unset.
    varying = np.clip(varying + 1 / np.maximum(stats[SUPPORT], 1) ** 3, 1e-10, 1)
    varying[when_set >= (1 - 1e-9) * stats[PEAK]] = 1
    scales: Floats = np.sqrt(when_set * varying)
    return scales


def _directions(firsts: Floats, centre: Floats, covariance: Floats, scales: Floats) -> Floats:
    """For each action, scaled slopes of unit variance that rise toward where it was logged.

    A logging policy that knew something showed each action where it does well. Whether it did is
    one number, which all actions together can tell long before any one knows its own slopes.
    """
    weights = firsts[:, CONSTANT, None]
    covariance = covariance / scales[:, None] / scales
    # Far below any real deviation, and far above the rounding error of a constant feature's.
    deviations = np.sqrt(np.maximum(np.diag(covariance), 0) + 1e-8)
    shifts = (firsts[:, FIRST_FEATURE:] - weights * centre) / (weights + _FEW_EXAMPLES) / scales
    slopes = np.tanh(shifts / deviations / _LARGEST_SHIFT)
    # Features that go together speak for each other.
    units = np.sqrt(deviations)
    likeness = Scatters(packed_from(covariance / units[:, None] / units)[None], len(units))
    damping = max(largest_eigenvalue(likeness.bands[0]), 1e-3)
    slopes = (slopes * units) @ unpacked(likeness.known(damping), len(units)) / units
    variances = np.maximum(((slopes @ covariance) * slopes).sum(axis=1, keepdims=True), 0)
    directions: Floats = slopes / np.sqrt(variances + 1e-5) * weights / (weights + _FEW_EXAMPLES)
    return directions


def _noise(moments: Floats, residual: float, average: float, variance: float) -> float:
    """The rewards' variance, times the share of it that the sample's fit leaves over."""
    about_average = np.array([1.0, -average])
    before = max(float(about_average @ moments @ about_average), 0.0)
    # One made-up example of the overall variance keeps the ratio sound on little data.
    return float(np.sqrt(variance * (residual + variance) / (before + variance)))
