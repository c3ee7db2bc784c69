"""What single calls cannot skip, if every action keeps the inverse of its covariance current.

Each limit adds up the calls from Python, with a mapping's values read, and one pass over the model.
Learning counts only the features that a context sets, and a width only their cache lines.
"""

import threading
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice, pairwise
from typing import Any

import numba
import numpy as np
from scipy.linalg import blas

from benchmarks.caller import Caller
from benchmarks.rows import Limit, Plan, rates
from benchmarks.world import World

_BLOCK, _BLOCKS, _CALLS = 256, 40, 2_000
_LINE, _MOST_LINES = 8, 50_000  # doubles to a cache line, and lines listed for all contexts
_LEAST_CHANCE = 1e-9


def learning_one(plan: Plan, ours: Caller) -> Limit:
    """No prior is fitted and nothing is solved, and the rows come in blocks that are cached."""
    block = np.ones((_BLOCK, ours.world.sparse.nnz // len(ours.world.actions)), order="F")
    sums = np.zeros((block.shape[1],) * 2, order="F")

    def multiply() -> int:
        for _ in range(_BLOCKS):
            blas.dsyrk(1.0, block, 1.0, sums, trans=True, overwrite_c=True)
        return _BLOCKS * _BLOCK

    return Limit("an empty call, and the sums by BLAS", _in_turn(plan, _calls(ours), multiply))


def choosing_one(plan: Plan, ours: Caller) -> Limit:
    rate = _in_turn(plan, _calls(ours), _passes(ours, rewriting=False))
    return Limit(f"an empty call, and reading {_needed(ours)}", rate)


def alternating(plan: Plan, ours: Caller) -> Limit:
    rate = _in_turn(plan, _calls(ours), _calls(ours), _passes(ours, rewriting=True))
    return Limit(f"two empty calls, reading {_needed(ours)}, and rewriting an inverse", rate)


def _needed(ours: Caller) -> str:
    return "each contender's width" if ours.variant == "thompson" else "the winner's width"


def _in_turn(plan: Plan, *parts: Callable[[], int]) -> float:
    named = {str(at): part for at, part in enumerate(parts)}
    rates(1, named)
    return 1 / sum(1 / rate for rate in rates(plan.rounds, named).values())


class _Empty:
    """A method that takes a lock and enters compiled code, past numba's check of types."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._kernel = numba.njit(lambda action, reward: 0).compile("int64(int64, float64)")

    def call(self, context: Any, action: int, reward: float) -> None:
        self._lock.acquire()
        if type(context) is dict:
            list(context.values())
        self._kernel(action, reward)
        self._lock.release()


def _calls(ours: Caller) -> Callable[[], int]:
    call, events = _Empty().call, ours.log[:_CALLS]

    def run() -> int:
        for context, action, reward in events:
            call(context, action, reward)
        return len(events)

    return run


def _passes(ours: Caller, *, rewriting: bool) -> Callable[[], int]:
    world, features = ours.world, ours.world.size.features
    inverses = np.ones((world.size.actions, features * (features + 1) // 2))
    shown = world.actions[: _CALLS if rewriting else 0]
    return partial(_go_through, inverses, *_runs(_contenders(ours)), *_runs(_lines(world)), shown)


def _contenders(ours: Caller) -> list[Any]:
    """For each context, the actions whose width enters its propensity or its score."""
    world = ours.world
    if ours.variant == "thompson":
        rated = (ours.bandit.probabilities(context) for context, _, _ in ours.log[:_CALLS])
        chances = np.array([list(each.values()) for each in rated])
        return [np.flatnonzero(row > row.min() + _LEAST_CHANCE) for row in chances]
    truths, everyone = world.sparse[:_CALLS] @ world.slopes + world.base, range(world.size.actions)
    offers = zip(truths, cycle(ours.offers))
    return [[max(offer or everyone, key=truth.__getitem__)] for truth, offer in offers]


def _lines(world: World) -> list[Any]:
    """For the first contexts, the cache lines of a packed matrix that hold their pairs of features.

    The columns are ordered by how often they are set, which keeps those lines few.
    """
    counts = np.bincount(world.sparse.indices, minlength=world.size.features)
    places, lines, listed = np.argsort(np.argsort(-counts, kind="stable")), [], 0
    for start, stop in islice(pairwise(world.sparse.indptr), _CALLS):
        columns = np.sort(places[world.sparse.indices[start:stop]])
        rows, across = columns[np.array(np.tril_indices(len(columns)))]
        lines.append(np.unique((rows * (rows + 1) // 2 + across) // _LINE) * _LINE)
        if (listed := listed + len(lines[-1])) > _MOST_LINES:
            break
    return lines


def _runs(lists: list[Any]) -> tuple[Any, Any]:
    return np.concatenate(lists).astype(np.uint32), np.cumsum([0, *map(len, lists)])


@numba.njit(fastmath=True)
def _go_through(
    inverses: Any, actions: Any, of_actions: Any, lines: Any, of_lines: Any, shown: Any
) -> int:
    """Read one number from each line that a width needs, and rewrite the inverse of one `shown`."""
    total = 0.0
    for row in range(len(of_actions) - 1):
        own = row % (len(of_lines) - 1)
        for action in actions[of_actions[row] : of_actions[row + 1]]:
            for at in range(of_lines[own], of_lines[own + 1]):
                total += inverses[action, lines[np.uint64(at)]]
        if len(shown):
            inverse = inverses[shown[row]]
            for pair in range(len(inverse)):
                inverse[pair] += 1e-30 * total
    inverses[0, 0] += 1e-30 * total  # so that the reading is not compiled away
    return len(of_actions) - 1
