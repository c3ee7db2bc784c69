"""What single calls cannot skip, if every action keeps the covariance of its features.

Learning counts only the features that a context sets, and reading only their cache lines.
"""

from typing import Any

import numba
import numpy as np
from scipy.linalg import blas

from benchmarks.limits.choosing import numbers_read
from benchmarks.rows import Limit, Plan, rates
from benchmarks.world import World

_BLOCK, _BLOCKS, _CALLS = 256, 40, 2_000


def learning_one(plan: Plan, world: World) -> Limit:
    """No prior is fitted and nothing is solved, and the rows come in blocks that are cached."""
    block = np.ones((_BLOCK, _entries(world)), order="F")
    sums = np.zeros((block.shape[1],) * 2, order="F")

    def multiply() -> int:
        for _ in range(_BLOCKS):
            blas.dsyrk(1.0, block, 1.0, sums, trans=True, overwrite_c=True)
        return _BLOCKS * _BLOCK

    return Limit("BLAS: the sums alone", rates(plan.rounds, {"limit": multiply})["limit"])


def alternating(plan: Plan, world: World) -> Limit:
    inverses = np.ones((world.size.actions, numbers_read(world)))
    winners = (world.sparse[:_CALLS] @ world.slopes + world.base).argmax(axis=1)
    turns = {"limit": lambda: _read_and_rewrite(inverses, winners, world.actions)}
    rates(1, turns)
    return Limit("reading one inverse, and rewriting one", rates(plan.rounds, turns)["limit"])


def _entries(world: World) -> int:
    return world.sparse.nnz // len(world.actions)


@numba.njit(fastmath=True)
def _read_and_rewrite(inverses: Any, winners: Any, shown: Any) -> int:
    for row, winner in enumerate(winners):
        total, own = 0.0, inverses[shown[row]]
        for pair in range(len(own)):
            total += inverses[winner, pair]
        for pair in range(len(own)):
            own[pair] += 1e-12 * total
    return len(winners)
