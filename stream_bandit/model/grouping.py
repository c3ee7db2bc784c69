"""A counting sort of rows by action.

With few actions, each count would wait for the one before it. So the rows are cut into parts,
which are counted side by side.
"""

import numpy as np

from stream_bandit.compiled import inner, long_kernel
from stream_bandit.model.layout import Ints, Offsets

_PARTS = 4


@inner
def _tally(actions: Ints, known: int) -> Offsets:
    """As [action, part], flat. The last part also has the rows that are left over."""
    counts, length = np.zeros(known * _PARTS, np.int64), len(actions) // _PARTS
    for turn in range(length):
        for part in range(_PARTS):
            counts[np.uint64(actions[np.uint64(part * length + turn)] * _PARTS + part)] += 1
    for row in range(_PARTS * length, len(actions)):
        counts[actions[row] * _PARTS + _PARTS - 1] += 1
    return counts


@long_kernel
def shares_of(actions: Ints, known: int) -> Offsets:
    """How many rows each action has."""
    counts, shares = _tally(actions, known), np.zeros(known, np.int64)
    for action in range(known):
        for part in range(_PARTS):
            shares[action] += counts[action * _PARTS + part]
    return shares


@long_kernel
def group(actions: Ints, known: int, first: int, order: Offsets) -> Offsets:
    """Write the rows' numbers, from `first` on, by action. Returns where each one's rows end."""
    places, length, done = _tally(actions, known), len(actions) // _PARTS, 0
    for at in range(len(places)):
        places[at], done = done, done + places[at]
    for turn in range(length):
        for part in range(_PARTS):
            row = part * length + turn
            own = np.uint64(actions[np.uint64(row)] * _PARTS + part)
            order[np.uint64(places[own])], places[own] = first + row, places[own] + 1
    for row in range(_PARTS * length, len(actions)):
        last = actions[row] * _PARTS + _PARTS - 1
        order[places[last]], places[last] = first + row, places[last] + 1
    return places[_PARTS - 1 :: _PARTS]
