"""The least that a choice costs when its score has the winner's exact width."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numba
import numpy as np

from benchmarks.rows import Limit, Plan, rates
from benchmarks.world import World

_ROWS, _STREAMED_CELLS, _SQUARE = 2_000, 200_000, 768
_SAMPLED, _LINE = 20, 8  # contexts, and doubles to a cache line


def choosing_a_batch(plan: Plan, world: World) -> Limit:
    """The slower of the arithmetic at BLAS's best rate, and a pass over the input and output."""
    actions, features = world.size.actions, world.size.active
    contexts = world.dense[: _STREAMED_CELLS // features]
    square, product = np.ones((2, _SQUARE, _SQUARE))
    factor, outputs = square.copy(), np.empty((3, len(contexts)))

    def multiply() -> int:
        np.dot(square, factor, out=product)
        return _SQUARE**3

    def stream() -> int:
        np.vdot(contexts, contexts)
        outputs.fill(1.0)
        return len(contexts)

    products = actions * features + features * (features + 1) // 2
    return min(
        Limit("the means and one width at BLAS's peak", _rate(plan, multiply) / products),
        Limit("reading the rows and writing the decisions", _rate(plan, stream)),
        key=lambda limit: limit.figure,
    )


def choosing_one(plan: Plan, world: World) -> Limit:
    """One pass over what a context needs of its best action's inverse."""
    contexts = world.sparse[:_ROWS]
    winners = (contexts @ world.slopes + world.base).argmax(axis=1)
    inverses = np.ones((world.size.actions, numbers_read(world)))
    reading = partial(_read, inverses, winners, np.empty(len(winners)))
    return Limit("reading one action's inverse", _rate(plan, reading))


def numbers_read(world: World) -> int:
    """In the cache lines of a packed matrix that hold a context's pairs of features, on average.

    The columns are ordered by how often they are set, which keeps those lines few.
    """
    counts = np.bincount(world.sparse.indices, minlength=world.size.features)
    places = np.argsort(np.argsort(-counts, kind="stable"))
    starts, lines = world.sparse.indptr[: _SAMPLED + 1], []
    for start, stop in pairwise(starts):
        columns = np.sort(places[world.sparse.indices[start:stop]])
        rows, across = columns[np.array(np.tril_indices(len(columns)))]
        lines.append(len(np.unique((rows * (rows + 1) // 2 + across) // _LINE)))
    features = world.size.features
    return min(int(np.mean(lines)) * _LINE, features * (features + 1) // 2)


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
