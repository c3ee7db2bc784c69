"""How a factorization machine lies in memory.

A *term* is anything with weights: a feature, an item, a shelf, a position. It is known by a 64-bit
key, whose lowest 3 bits are its kind. A feature's key begins with 24 bits that stand for its field.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.int64]
Places = NDArray[np.int32]
Floats = NDArray[np.float64]

CONTEXT_CATEGORY, CONTEXT_NUMBER, ITEM_CATEGORY, ITEM_NUMBER, ITEM, SHELF, SLOT, FIELD = range(8)
KIND_BITS, FIELD_BITS = 7, -(2**40)
# A slot's key is 16 · its number + one of these.
POSITION, ROW = SLOT, 8 + SLOT
BIAS_KEY = -16 + POSITION
BIAS = 0  # its place, whose stats are those of the rewards
ABSENT = -1

WIDTH = 16  # a term's weight, and then its factors
# A term's belief is its mean, and then the columns of L, where L·Lᵀ is its covariance.
MEAN, ROOT, VECTORS = 0, 1, 1 + WIDTH

# A term's stats. A field counts its features. The recent moments restart as the count doubles.
COUNT, SINCE, WEIGHT, AVERAGE, SQUARES, RECENT_WEIGHT, RECENT_AVERAGE, RECENT_SQUARES = range(8)
STATS = 8

# The meter. UNIT is the reward that means yes, and GAIN is 0 while the loss is logistic.
SIZE, TRAINED, FEATURES, UNIT, GAIN, RESIDUAL, TOP_POSITION, TOP_ROW = range(8)
METER = 8

EPISODE = 256
MAX_CATEGORIES = 10_000
MAX_FEATURES = 100_000
LAST_SLOT = 100  # later positions and rows count as this one
BLOCK = 32  # terms to a part of a snapshot


class Table(NamedTuple):
    """The first `meter[SIZE]` terms are in use, in the order in which training met them."""

    keys: Keys
    beliefs: NDArray[np.float32]
    stats: Floats
    places: Places  # the index from key to place, by linear probing
    meter: Floats


class Terms(NamedTuple):
    """Row i has the terms `keys[j]`, of value `values[j]`, from `starts[i]` to `starts[i + 1]`."""

    starts: Keys
    keys: Keys
    values: Floats
