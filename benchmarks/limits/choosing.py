"""The least that a choice costs when its score has the winner's exact width."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from scipy.linalg.blas import dtrmm

from benchmarks.rows import Limit, Plan, rates
from benchmarks.world import World

_ROWS = 2_000


def choosing_a_batch(plan: Plan, world: World) -> Limit:
    """All means as one product, and one width for each row as a triangular one."""
    contexts = np.ascontiguousarray(world.dense[:_ROWS])
    triangle, images = np.eye(world.size.features, order="F"), contexts.T.copy("F")

    def multiply() -> int:
        contexts @ world.slopes
        dtrmm(1.0, triangle, images, lower=True, overwrite_b=True)
        return len(contexts)

    return Limit("BLAS: the means and one width", _rate(plan, multiply))


def choosing_one(plan: Plan, world: World) -> Limit:
    """One pass over as many numbers as a context has pairs of features, of its best action."""
    contexts = world.sparse[:_ROWS]
    winners = (contexts @ world.slopes + world.base).argmax(axis=1)
    entries = contexts.nnz // len(winners)
    inverses = np.ones((world.size.actions, entries * (entries + 1) // 2))
    reading = partial(_read, inverses, winners, np.empty(len(winners)))
    return Limit("reading one action's inverse", _rate(plan, reading))


@numba.njit(fastmath=True)
def _read(inverses: Any, winners: Any, totals: Any) -> int:
    for row, winner in enumerate(winners):
        total = 0.0
        for pair in range(inverses.shape[1]):
            total += inverses[winner, pair]
        totals[row] = total
    return len(winners)


def _rate(plan: Plan, work: Callable[[], int]) -> float:
    work()
    return rates(plan.rounds, {"limit": work})["limit"]
