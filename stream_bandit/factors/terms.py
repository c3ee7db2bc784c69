"""Features, items, shelves and slots as terms."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import repeat

import numpy as np

from stream_bandit.compiled import kernel
from stream_bandit.factors.layout import (
    FIELD,
    FIELD_BITS,
    KIND_BITS,
    LAST_SLOT,
    Floats,
    Keys,
    Terms,
)
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.context import Name, text_hash
from stream_bandit.features.vocabulary import HASHED_FIELD
from stream_bandit.ids import Id


def id_key(name: Id, kind: int) -> int:
    return (text_hash(f"{kind}{name}") - 2**63) & ~KIND_BITS | kind


def field_key(key: int) -> int:
    return key & FIELD_BITS | FIELD


@lru_cache(2**14)
def feature_key(name: Name, category: int, buckets: int | None) -> int:
    """`category` is the kind of a category on the feature's side. A number's is the next."""
    if isinstance(name, str):
        return id_key(name, category + 1)
    if buckets:
        name = HASHED_FIELD, str(text_hash("=".join(name)) % buckets)
    return id_key(name[0], category) & FIELD_BITS | id_key("=".join(name), category) & ~FIELD_BITS


def feature_keys(names: Iterable[Name], category: int, buckets: int | None) -> Keys:
    return np.fromiter(map(feature_key, names, repeat(category), repeat(buckets)), np.int64)


def of_features(batch: ContextBatch, category: int, buckets: int | None) -> Terms:
    keys = feature_keys(batch.names, category, buckets).take(batch.codes)
    # Copies are contiguous and writable, so that each kernel is compiled only once.
    return Terms(batch.starts.copy(), keys, batch.values.copy())


def of_ids(ids: Sequence[Id | None], kind: int) -> Terms:
    """A row for each id, which is empty for None."""
    keys = np.array([id_key(each, kind) for each in ids if each is not None], np.int64)
    starts = np.array([0, *(each is not None for each in ids)]).cumsum()
    return Terms(starts, keys, np.ones(len(keys)))


def of_slots(numbers: Floats, axis: int) -> Terms:
    given = ~np.isnan(numbers)
    keys = 16 * numbers[given].clip(0, LAST_SLOT).astype(np.int64) + axis
    return Terms(np.append(0, given.cumsum()), keys, np.ones(len(keys)))


def concat(first: Terms, second: Terms) -> Terms:
    starts = np.concatenate([first.starts, second.starts[1:] + first.starts[-1]])
    keys, values = (np.concatenate(pair) for pair in zip(first[1:], second[1:], strict=True))
    return Terms(starts, keys, values)


@kernel
def take(terms: Terms, rows: Keys) -> Terms:
    old_starts, old_keys, old_values = terms
    starts = np.zeros(len(rows) + 1, np.int64)
    for at, row in enumerate(rows):
        starts[at + 1] = starts[at] + old_starts[row + 1] - old_starts[row]
    keys, values = np.empty(starts[-1], np.int64), np.empty(starts[-1])
    for at, row in enumerate(rows):
        shift = old_starts[row] - starts[at]
        for entry in range(starts[at], starts[at + 1]):
            keys[entry], values[entry] = old_keys[entry + shift], old_values[entry + shift]
    return Terms(starts, keys, values)


@kernel
def beside(left: Terms, right: Terms) -> Terms:
    """Each row of `left`, followed by the same row of `right`."""
    starts = left.starts + right.starts
    keys, values = np.empty(starts[-1], np.int64), np.empty(starts[-1])
    at = 0
    for row in range(len(starts) - 1):
        for entry in range(left.starts[row], left.starts[row + 1]):
            keys[at], values[at] = left.keys[entry], left.values[entry]
            at += 1
        for entry in range(right.starts[row], right.starts[row + 1]):
            keys[at], values[at] = right.keys[entry], right.values[entry]
            at += 1
    return Terms(starts, keys, values)
