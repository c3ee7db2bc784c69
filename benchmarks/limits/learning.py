"""The least that learning a batch costs in double precision, with no prior and no checks."""

from typing import Any

import numba

from benchmarks.rows import Limit, Plan, rates
from benchmarks.world import World
from stream_bandit.model.vectors import LANES, add_two_tiles, aligned_zeros

_DEPTH, _REPEATS = 128, 20_000


def learning_a_batch(plan: Plan, world: World) -> Limit:
    """The longer of two: one pass over the log, and the arithmetic at the processor's peak.

    That is a multiply-add for each pair of a row's entries, and a Cholesky factor for each action.
    """
    size, events, values = world.size, len(world.actions), world.sparse.data
    needed = events * size.active * (size.active + 1) / 2 + size.actions * size.features**3 / 6

    def read() -> int:
        values @ values, world.rewards @ world.rewards, world.actions.max()
        return events

    _multiply_in_registers()
    measured = rates(plan.rounds, {"read": read, "peak": _multiply_in_registers})
    return min(
        Limit("reading the log", measured["read"]),
        Limit("sums and Cholesky factors at peak arithmetic", measured["peak"] * events / needed),
        key=lambda limit: limit.figure,
    )


@numba.njit
def _multiply_in_registers() -> Any:
    """Returns how many multiply-adds it did. Its operands never leave the first cache."""
    step = 2 * LANES
    factor, out = aligned_zeros(_DEPTH * step), aligned_zeros(LANES * step)
    for _ in range(_REPEATS):
        add_two_tiles(out, 0, factor, 0, factor, 0, step, _DEPTH)
    return _REPEATS * _DEPTH * LANES * step + int(out.sum())
