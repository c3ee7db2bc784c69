"""The least that choosing a batch costs when each score has the winner's exact width."""

from collections.abc import Callable

import numpy as np

from benchmarks.rows import Limit, Plan, rates
from benchmarks.world import World

_STREAMED_CELLS, _SQUARE = 200_000, 768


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


def _rate(plan: Plan, work: Callable[[], int]) -> float:
    work()
    return rates(plan.rounds, {"limit": work})["limit"]
