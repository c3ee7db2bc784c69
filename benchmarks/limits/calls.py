"""What single calls cannot skip, if every action keeps the inverse of its covariance current.

Each limit adds up parts that are timed alone: the calls from Python, reading a mapping, arithmetic
in blocks by BLAS, and the cache lines of an inverse that must be read. Only the features that a
context sets count. Nothing is checked, no prior is fitted, and no loser's width is computed.
"""

import threading
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice, pairwise
from typing import Any

import numba
import numpy as np
from numba import types
from scipy.linalg import blas, lapack

from benchmarks.caller import Caller
from benchmarks.rows import Limit, Plan, rates
from benchmarks.world import World

_BLOCK, _BLOCKS, _CALLS = 256, 40, 2_000
_LINE, _MOST_LINES = 8, 50_000  # doubles to a cache line, and lines listed for all contexts
_LEAST_CHANCE = 1e-9

#: Does some work, and returns for how many events.
Part = Callable[[], int]


def learning_one(plan: Plan, ours: Caller) -> Limit:
    """The closing choice needs each action solved once."""
    parts = _calls(ours), *_reading(ours, 1), _squares(_active(ours.world)), _factors(ours)
    work = "an empty call, reading its context, the sums by BLAS, and factoring them once"
    return Limit(work, _in_turn(plan, *parts))


def choosing_one(plan: Plan, ours: Caller) -> Limit:
    parts = _calls(ours), *_reading(ours, 1), _means(ours), _widths(ours, _inverses(ours.world))
    work = f"an empty call, the means by BLAS, and reading the context and {_needed(ours)}"
    return Limit(work, _in_turn(plan, *parts))


def alternating(plan: Plan, ours: Caller) -> Limit:
    """An update must read A⁻¹x at once, but its terms of rank one can wait for a block."""
    world, inverses = ours.world, _inverses(ours.world)
    calls = _calls(ours), _calls(ours), *_reading(ours, 2)
    arithmetic = _means(ours), _squares(_active(world)), _squares(world.size.features)
    rate = _in_turn(plan, *calls, *arithmetic, _widths(ours, inverses), _images(world, inverses))
    read = f"reading their context, {_needed(ours)} and A⁻¹x"
    return Limit(f"two empty calls, the means and updates by BLAS, and {read}", rate)


def _needed(ours: Caller) -> str:
    return "each contender's width" if ours.variant == "thompson" else "the winner's width"


def _in_turn(plan: Plan, *parts: Part) -> float:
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
        self._kernel(action, reward)
        self._lock.release()


def _calls(ours: Caller) -> Part:
    call, events = _Empty().call, ours.log[:_CALLS]

    def run() -> int:
        for context, action, reward in events:
            call(context, action, reward)
        return len(events)

    return run


def _active(world: World) -> int:
    active: int = world.sparse.nnz // len(world.actions)
    return active


_next_item = types.ExternalFunction("PyDict_Next", types.intc(*[types.intp] * 4))
_look_up = types.ExternalFunction("PyDict_GetItemWithError", types.intp(types.intp, types.intp))
_as_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(types.intp))


def _reading(ours: Caller, times: int) -> list[Part]:
    """A mapping through CPython's API, with its keys and types taken on trust. An array is free."""
    contexts = [context for context, _, _ in ours.log[:_CALLS]]
    if type(contexts[0]) is not dict:
        return []
    fields = [field for field, value in contexts[0].items() if type(value) is str]
    texts = [dict.fromkeys(context[field] for context in contexts) for field in fields]
    addresses = np.array(list(map(id, contexts)))
    return [lambda: _read(addresses, np.array(list(map(id, texts)), np.int64), times)]


@numba.njit
def _read(mappings: Any, texts: Any, times: int) -> int:
    """Look up the text of each of the first fields, and unbox the numbers after them."""
    cursor = np.zeros(3, np.int64)  # the position, the key and the value
    at, word = np.int64(cursor.ctypes.data), cursor.itemsize
    for mapping in np.repeat(mappings, times):
        cursor[0] = field = 0
        while _next_item(mapping, at, at + word, at + 2 * word):
            if field < len(texts):
                _look_up(texts[field], cursor[2])
            else:
                _as_float(cursor[2])
            field += 1
    return len(mappings)


def _squares(columns: int) -> Part:
    """Terms of rank one, from blocks that are cached."""
    block, sums = np.ones((_BLOCK, columns), order="F"), np.zeros((columns, columns), order="F")

    def run() -> int:
        for _ in range(_BLOCKS):
            blas.dsyrk(1.0, block, 1.0, sums, trans=True, overwrite_c=True)
        return _BLOCKS * _BLOCK

    return run


def _means(ours: Caller) -> Part:
    active, offered = _active(ours.world), len(ours.offers[0] or range(ours.world.size.actions))
    block, thetas = np.ones((_BLOCK, active)), np.ones((active, offered))
    means = np.empty((_BLOCK, offered))

    def run() -> int:
        for _ in range(_BLOCKS):
            np.matmul(block, thetas, out=means)
        return _BLOCKS * _BLOCK

    return run


def _factors(ours: Caller) -> Part:
    """By Cholesky's method, which leaves the identity as it is."""
    size = ours.world.size
    matrix = np.eye(min(size.features, ours.learned // size.actions), order="F")

    def run() -> int:
        for _ in range(size.actions):
            lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True)
        return ours.learned

    return run


def _inverses(world: World) -> Any:
    return np.ones((world.size.actions, world.size.features * (world.size.features + 1) // 2))


def _widths(ours: Caller, inverses: Any) -> Part:
    return partial(_go_through, inverses, *_runs(_contenders(ours)), *_runs(_lines(ours.world)))


def _images(world: World, inverses: Any) -> Part:
    """A⁻¹x takes the rows of x's features. They are read as if they lay together."""
    active, pairs = _active(world), inverses.shape[1]
    needed = np.arange(0, active * world.size.features - active * (active - 1) // 2, _LINE)
    lines = [start + needed for start in range(0, pairs - needed[-1], _LINE * len(needed))]
    shown = list(world.actions[:_CALLS, None])
    return partial(_go_through, inverses, *_runs(shown), *_runs(lines))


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
def _go_through(inverses: Any, actions: Any, of_actions: Any, lines: Any, of_lines: Any) -> int:
    """Read one number from each of a context's lines, for each of its actions."""
    total = 0.0
    for row in range(len(of_actions) - 1):
        own = row % (len(of_lines) - 1)
        for action in actions[of_actions[row] : of_actions[row + 1]]:
            for at in range(of_lines[own], of_lines[own + 1]):
                total += inverses[action, lines[np.uint64(at)]]
    inverses[0, 0] += 1e-30 * total  # so that the reading is not compiled away
    return len(of_actions) - 1
