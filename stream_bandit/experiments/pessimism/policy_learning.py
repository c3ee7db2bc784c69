"""Baselines that learn a policy π = softmax(xᵀW) by maximising an estimate of its reward."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from stream_bandit.simulation.shop import Log
from stream_bandit.simulation.walk import Floats, Singles

WEIGHT_CAP = 30.0
KL_WEIGHT = 10.0
_ITERATIONS = 50
_BLOCK_CELLS = 2**17  # so many probabilities stay in the cache
_LOWEST_LOGIT = -60.0

#: Takes a block of contexts and π in them. Returns its value, and the slope in the logits.
Estimate = Callable[[slice, Singles], tuple[float, Singles]]


class Objective:
    """A sum over contexts. They are shares that sum to 1, so W needs no intercept."""

    def __init__(self, contexts: csr_array, estimate: Estimate) -> None:
        self.contexts, self._estimate = contexts, estimate
        count, step = contexts.shape[0], _BLOCK_CELLS // contexts.shape[1] + 1
        spans = [slice(start, start + step) for start in range(0, count, step)]
        self._blocks = [(rows, contexts[rows].astype(np.float32)) for rows in spans]

    def value_and_slope(self, weights: Floats) -> tuple[float, Floats]:
        total, slope, singles = 0.0, np.zeros_like(weights), weights.astype(np.float32)
        for rows, contexts in self._blocks:
            value, in_logits = self._estimate(rows, _softmax(contexts @ singles))
            total += value
            slope += contexts.T @ in_logits
        return total, slope


def ips(log: Log, cap: float = np.inf) -> Objective:
    """Σ r·min(π/p, cap), to which only the clicks add."""
    clicks = log[log.clicks > 0]

    def estimate(rows: slice, chances: Singles) -> tuple[float, Singles]:
        chosen = np.arange(len(chances)), clicks.actions[rows]
        ratios = chances[chosen] / clicks.propensities[rows]
        uncapped = np.where(ratios < cap, ratios, 0).astype(np.float32)
        slope = -uncapped[:, None] * chances
        slope[chosen] += uncapped
        return float(np.minimum(ratios, cap).sum()), slope

    return Objective(clicks.contexts, estimate)


def penalised_ips(log: Log, logging: Floats, weight: float = KL_WEIGHT) -> Objective:
    """Σ r·π/p − weight·KL(π₀ ‖ π), up to a constant. `logging` is π₀ in each visit."""
    payoffs = _by_visit(log, log.clicks / log.propensities)
    pulls = (weight * _impressions(log) * logging).astype(np.float32)

    def estimate(rows: slice, chances: Singles) -> tuple[float, Singles]:
        value, slope = _expectation(payoffs[rows], chances)
        slope += pulls[rows] - pulls[rows].sum(axis=1, keepdims=True) * chances
        return value + float((pulls[rows] * np.log(chances)).sum(dtype=float)), slope

    return Objective(log.visits.contexts, estimate)


def doubly_robust(log: Log, means: Floats) -> Objective:
    """Σ Σₐ π(a)·r̂(a) + (r − r̂)·π/p. `means` is r̂ in each visit."""
    errors = log.clicks - means[log.visit, log.actions]
    payoffs = _by_visit(log, errors / log.propensities)
    payoffs += _impressions(log) * means
    return Objective(
        log.visits.contexts, lambda rows, chances: _expectation(payoffs[rows], chances)
    )


def maximise(objective: Objective) -> Floats:
    """W after a fixed number of L-BFGS steps from the uniform policy."""
    items = objective.contexts.shape[1]
    # Steps are scaled by how much each feature is seen, or rare items would hardly move.
    steps = 1 / np.sqrt(objective.contexts.power(2).sum(axis=0) + 1)[:, None]

    def loss(flat: Floats) -> tuple[float, Floats]:
        value, slope = objective.value_and_slope(steps * flat.reshape(items, items))
        return -value, -(steps * slope).ravel()

    start = np.zeros(items * items)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
    weights: Floats = steps * found.x.reshape(items, items)
    return weights


def _softmax(logits: Singles) -> Singles:
    logits -= logits.max(axis=1, keepdims=True)
    # Denormal numbers would be many times slower.
    chances: Singles = np.exp(np.maximum(logits, _LOWEST_LOGIT, out=logits), out=logits)
    chances /= chances.sum(axis=1, keepdims=True)
    return chances


def _expectation(payoffs: Singles, chances: Singles) -> tuple[float, Singles]:
    expected = np.einsum("ij,ij->i", payoffs, chances)
    return float(expected.sum(dtype=float)), chances * (payoffs - expected[:, None])


def _by_visit(log: Log, values: Floats) -> Singles:
    totals = csr_array((values, (log.visit, log.actions)), shape=log.visits.contexts.shape)
    return totals.astype(np.float32).toarray()


def _impressions(log: Log) -> np.ndarray:
    return np.bincount(log.visit, minlength=len(log.visits))[:, None]
