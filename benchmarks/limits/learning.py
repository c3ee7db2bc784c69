"""The least that learning a batch costs in double precision, with no prior and no checks."""

from typing import Any

import numba
import numpy as np

from benchmarks.rows import Limit, Plan, rates
from benchmarks.world import World
from stream_bandit.model.vectors import LANES, WIDEST_TILE, add_tile, aligned_zeros

_DEPTH, _REPEATS = 128, 20_000


def learning_a_batch(plan: Plan, world: World, *, sparse: bool) -> Limit:
    """The longer of two: the memory's part, and the arithmetic at the processor's peak.

    The model keeps a triangle of sums and one of their inverse for each action, so both must be
    written to fresh memory, and the log read. The arithmetic is a multiply-add for each pair of a
    row's entries, and a dense inverse for each action. One that has fewer rows than features could
    invert a matrix of its rows instead. A log that is not `sparse` has its zeros to be read too.
    """
    size, events = world.size, len(world.actions)
    values = world.sparse.data if sparse else world.dense.ravel()
    orders = np.minimum(np.bincount(world.actions), size.features)
    needed = events * size.active * (size.active + 1) / 2 + (orders**3).sum() / 2

    def move() -> int:
        values @ values, world.rewards @ world.rewards, world.actions.max()
        np.ones(size.actions * size.features * (size.features + 1))
        return events

    _multiply_in_registers()
    measured = rates(plan.rounds, {"move": move, "peak": _multiply_in_registers})
    return min(
        Limit("reading the log and writing the model", measured["move"]),
        Limit("sums and inverses at peak arithmetic", measured["peak"] * events / needed),
        key=lambda limit: limit.figure,
    )


@numba.njit
def _multiply_in_registers() -> Any:
    """Returns how many multiply-adds it did. Its operands never leave the first cache."""
    apart = _DEPTH * LANES
    factor, out = aligned_zeros(_DEPTH * WIDEST_TILE), aligned_zeros(LANES * WIDEST_TILE)
    for _ in range(_REPEATS):
        add_tile(
            LANES, WIDEST_TILE, out, 0, WIDEST_TILE, LANES, factor, 0, factor, 0, apart, _DEPTH
        )
    return _REPEATS * _DEPTH * LANES * WIDEST_TILE + int(out.sum())
