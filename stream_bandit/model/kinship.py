"""What the features of actions say of their coefficients: a regression with a row for each action.

An action counts by how much of its prior variance its examples have settled, and never for more
than one. So a million examples of five items are five points, and the bounds know it.
"""

from typing import NamedTuple

import numpy as np

from stream_bandit.compiled import kernel
from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE, REWARD
from stream_bandit.model.layout import (
    ANCHOR,
    CENTRE,
    PRIOR_MEAN,
    PRIOR_VARIANCE,
    PULL,
    THETA,
    Floats,
    Ints,
    Offsets,
    packed_size,
    row_start,
)
from stream_bandit.model.ridge import RidgeModel
from stream_bandit.model.tally import Tally

# The shares of the actions' variance that features may explain. A fixed grid, as for the prior.
# It stops short of 1, so that an action unlike its kin is soon believed.
_SHARES = np.array([0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
# As a cost. It is weak, and leans to a small share while there is little data.
_HYPERPRIOR = -np.log(_SHARES * (1 - _SHARES) ** 2)
_WITHIN_PENALTY = 30.0
_LEVEL, _SLOPES = range(2)


class Kinship(NamedTuple):
    """f is a z of the tally, with the reward 0. Pairs are for an action's level and its slopes."""

    effects: Floats  # [column of f, column of the model]: θ's prior mean moves by fᵀ·effects
    spreads: Floats  # [pair, column of f, column of f]: fᵀ·spread·f of its prior variance is left
    novelties: Floats  # [pair]: and this much more for each feature that the fit has not seen
    within: Floats  # [column of f]: the effect of features that vary among one action's examples


def fit_kinship(
    model: RidgeModel, tally: Tally, slots: Ints, elsewhere: Floats, expired: Offsets
) -> Kinship:
    """`elsewhere` is what else is known to move each of these actions' θ from the prior mean.

    `expired` are places among the best-known expired actions, which take part too.
    """
    means = tally.means_of_rows(np.append(tally.rows_of(slots), tally.expired[expired]))
    standard = _standardiser(tally, means)
    within = _within(tally, np.diag(standard) ** 2)
    elsewhere = np.vstack([elsewhere, np.zeros((len(expired), model.size))])
    elsewhere[:, CONSTANT] += (means @ within) * model.settings.intercept

    model.maintain(slots)
    _, inverse, table, _, stats, meter = model.arrays
    size, centre = model.size, centre_of(model)
    moved = (table[THETA, :size, slots] - table[PULL, :size, slots]) - stats[PRIOR_MEAN, :size]
    inverses = [inverse[slots, : packed_size(size)]]
    if len(expired):
        former = model.solve_expired(expired)
        moved = np.vstack([moved, former.table[THETA].T - stats[PRIOR_MEAN, :size]])
        inverses.append(former.inverse)
    metrics, packed, totals, freedoms = _metrics(model.pooled(), centre, stats, meter)
    lefts = np.concatenate([each @ packed.T for each in inverses])
    effects, spreads = np.zeros((len(standard), size)), np.zeros((2, *standard.shape))
    novelties, design = np.zeros(2), means @ standard
    spreads[:, CONSTANT, CONSTANT] = 1.0
    for part in np.flatnonzero(totals).tolist():
        total = totals.item(part)
        settled = np.minimum(np.maximum(1 - lefts[:, part] / total, 1e-6), 1)
        shifts = moved - settled[:, None] * elsewhere
        levels = shifts @ centre
        if part == _LEVEL:
            shifts[:], shifts[:, CONSTANT] = 0, levels
        else:
            shifts[:, CONSTANT] -= levels
        unit = metrics[part] / (total * model.noise**2), freedoms.item(part)
        share, novelties[part], fitted, covariance = _regress(design, shifts, settled, *unit)
        effects += standard @ fitted
        spreads[part] = standard @ covariance @ standard.T
        spreads[part, CONSTANT, CONSTANT] += 1 - share
    return Kinship(effects, spreads, novelties, within)


def centre_of(model: RidgeModel) -> Floats:
    """The context at which an action's level is taken."""
    centre: Floats = model.arrays.stats[CENTRE, : model.size].copy()
    centre[CONSTANT] = model.settings.intercept
    return centre


@kernel
def _metrics(
    sums: Floats, centre: Floats, stats: Floats, meter: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """For the level and the slopes, M such that θᵀMθ is the mean square that they add to rewards.

    With it come the factors that make tr(M·A⁻¹) a product with a packed A⁻¹, then tr(M·Λ⁻¹) or 0 if
    that is mere rounding, and its degrees of freedom.
    """
    size, weight = len(centre), max(sums[CONSTANT, CONSTANT], 1e-200)
    metrics, packed = np.empty((2, size, size)), np.empty((2, row_start(size)))
    for i in range(size):
        for j in range(size):
            level = centre[i] * centre[j] * sums[CONSTANT, CONSTANT]
            across = centre[i] * sums[CONSTANT, j] + centre[j] * sums[CONSTANT, i]
            metrics[_LEVEL, i, j] = level / weight
            metrics[_SLOPES, i, j] = (sums[i, j] - across + level) / weight
    # Λ⁻¹ = diag(variance) − gain·uuᵀ
    variance, u, along, least = stats[PRIOR_VARIANCE], np.empty(size), 0.0, np.inf
    for i in range(size):
        u[i] = variance[i] * stats[CENTRE, i]
        along += u[i] * stats[CENTRE, i]
    gain = meter[ANCHOR] / (1 + meter[ANCHOR] * along)
    for i in range(size):
        own = variance[i] - gain * u[i] * u[i]
        least = min(least, 1e-9 * own) if own > 0 else least
    totals, freedoms, pulled = np.zeros(2), np.zeros(2), np.empty(size)
    for part in range(2):
        metric, total, squares = metrics[part], 0.0, 0.0
        for i in range(size):
            image = 0.0
            for j in range(size):
                image += metric[i, j] * u[j]
            pulled[i] = gain * image
            total += metric[i, i] * variance[i] - pulled[i] * u[i]
        for i in range(size):
            for j in range(i + 1):
                both, own = 1 + (j < i), metric[i, j]
                packed[part, row_start(i) + j] = both * own
                above = own * variance[i] - pulled[j] * u[i]
                squares += both * above * (own * variance[j] - pulled[i] * u[j])
        if total > least:
            totals[part], freedoms[part] = total, total**2 / squares
    return metrics, packed, totals, freedoms


def _standardiser(tally: Tally, means: Floats) -> Floats:
    """The matrix that centres a z on the usual action, and puts numbers in standard deviations."""
    weight = max(tally.pooled[CONSTANT, CONSTANT], 1e-200)
    squares, usual = tally.pooled.diagonal() / weight, tally.pooled[CONSTANT] / weight
    variances = squares - usual**2
    varies = variances > 1e-11 * squares + 1e-200
    # A flag, like a category, steps by 1 however rare it is.
    flags = abs(squares - usual) <= 1e-9 * abs(usual)
    units = np.where(flags, 1.0, varies / np.sqrt(np.where(varies, variances, 1.0)))
    units[:FIRST_FEATURE] = 0
    standard = np.diag(units)
    standard[CONSTANT] = -means.mean(axis=0) * units
    standard[CONSTANT, CONSTANT] = 1.0
    return standard


def _within(tally: Tally, precisions: Floats) -> Floats:
    """Ridge of the reward on the features, both taken about their own action's mean."""
    firsts, units = tally.firsts, np.sqrt(precisions)
    scatter = tally.pooled - firsts.T @ (firsts / np.maximum(firsts[:, CONSTANT, None], 1e-200))
    units[CONSTANT] = 0
    normal = scatter * units * units[:, None] + _WITHIN_PENALTY * np.eye(len(units))
    within: Floats = np.linalg.solve(normal, scatter[REWARD] * units) * units
    within[CONSTANT] = -(within @ tally.pooled[CONSTANT]) / max(firsts[:, CONSTANT].sum(), 1e-200)
    return within


def _regress(
    design: Floats, shifts: Floats, settled: Floats, metric: Floats, freedom: float
) -> tuple[float, float, Floats, Floats]:
    """The likeliest share ρ, a coefficient's prior variance, and the posterior mean and covariance.

    In units of the prior variance, shift / settled has the variance 1/settled − ρ about the fit.
    """
    length = max(float((design[:, FIRST_FEATURE:] ** 2).sum()) / len(design), 0.5)
    find_costs = _costs_by_action if len(design) <= design.shape[1] else _costs_by_feature
    costs = freedom * find_costs(design, shifts, settled, length, metric) + _HYPERPRIOR
    share = _SHARES.item(costs.argmin())
    whitener, image = _solve(design, shifts, settled, length, share)
    return share, share / length, whitener.T @ image, whitener.T @ whitener


def _solve(
    design: Floats, shifts: Floats, settled: Floats, length: float, share: float
) -> tuple[Floats, Floats]:
    """L⁻¹, where LLᵀ is the posterior precision, and the image that makes its mean L⁻ᵀ·image."""
    from scipy.linalg import lapack  # slow to import, and most models have no kinship

    weighted = design.T / (1 - share * settled)
    normal = (weighted * settled) @ design
    penalties = np.full(len(normal), length / share)
    penalties[CONSTANT] = 1.0
    normal.ravel()[:: len(normal) + 1] += penalties
    root, failed = lapack.dpotrf(normal, lower=True)
    if failed:
        raise np.linalg.LinAlgError
    whitener = lapack.dtrtri(root, lower=True)[0]
    return whitener, whitener @ (weighted @ shifts)


def _costs_by_feature(
    design: Floats, shifts: Floats, settled: Floats, length: float, metric: Floats
) -> Floats:
    """Each share's −2 · log-likelihood, up to a constant."""
    squares = ((shifts @ metric) * shifts).sum(axis=1) / settled
    gains = 1 / (1 - _SHARES[:, None] * settled)
    costs: Floats = gains @ squares - np.log(gains).sum(axis=1)
    costs -= (design.shape[1] - 1) * np.log(length / _SHARES)
    for at, share in enumerate(_SHARES.tolist()):
        whitener, image = _solve(design, shifts, settled, length, share)
        costs[at] -= 2 * np.log(whitener.diagonal()).sum() + np.vdot(image @ metric, image)
    return costs


def _costs_by_action(
    design: Floats, shifts: Floats, settled: Floats, length: float, metric: Floats
) -> Floats:
    """The same for few actions. Across them shift / √settled has the covariance A + ρ·B, which
    one basis makes diagonal for every ρ.
    """
    from scipy.linalg import lapack

    roots = np.sqrt(settled)[:, None]
    level, features = roots * design[:, CONSTANT, None], roots * design[:, FIRST_FEATURE:]
    fixed = np.eye(len(design)) + level * level.T
    slopes, basis, failed = lapack.dsygv(features @ features.T / length - np.diag(settled), fixed)
    if failed:
        raise np.linalg.LinAlgError
    turned, variances = basis.T @ (shifts / roots), 1 + _SHARES[:, None] * slopes
    squares = ((turned @ metric) * turned).sum(axis=1)
    costs: Floats = (squares / variances + np.log(variances)).sum(axis=1)
    return costs
