"""A hash of each example that is the same from any file format, batch or order of fields."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import exact_kernel
from stream_bandit.features.batch import ContextBatch, MatrixBatch
from stream_bandit.features.context import Name, label, text_hash
from stream_bandit.features.joined import Joined

Hashes = NDArray[np.uint64]
FIELD_BITS = 8_192


def hashes(values: Iterable[int]) -> Hashes:
    return np.fromiter(values, np.uint64)


def field_bits(contexts: ContextBatch) -> int:
    """A bit for each field, by its hash."""
    return sum({_field_bit(name) for name in set(map(_field_of, contexts.names))})


def fingerprints_of(joined: Joined, fields: int | None) -> Hashes:
    """With `fields`, as `field_bits` gave them, any other field is ignored."""
    contexts, actions = joined.contexts, joined.actions
    names = hashes(
        text_hash(label(name)) | 1 if fields is None or fields & _field_bit(_field_of(name)) else 0
        for name in contexts.names
    )
    shown = hashes(text_hash(str(action)) for action in actions.values).take(actions.codes)
    rewards = np.array(joined.rewards, np.float64)
    if isinstance(contexts, MatrixBatch):
        return matrix_fingerprints(contexts.matrix, names, shown, rewards)
    return fingerprints(contexts.starts, contexts.codes, contexts.values, names, shown, rewards)


def _field_of(name: Name) -> str:
    return name if isinstance(name, str) else name[0]


def _field_bit(name: str) -> int:
    return 1 << text_hash(name) % FIELD_BITS


@exact_kernel
def _mix(value: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@exact_kernel
def _bits(value: float) -> np.uint64:
    """In single precision, which every format keeps. Both zeros give 0, as an absent value does."""
    return np.uint64(np.float32(value + 0.0).view(np.uint32))


@exact_kernel
def _finish(context: np.uint64, action: np.uint64, reward: float) -> np.uint64:
    return _mix(_mix(context + action) + _bits(reward))


@exact_kernel
def fingerprints(
    starts: NDArray[np.int64],
    codes: NDArray[np.int32],
    values: NDArray[np.float64],
    names: Hashes,
    actions: Hashes,
    rewards: NDArray[np.float64],
) -> Hashes:
    """Of each row's context, action and reward. A name whose hash is 0 is ignored."""
    found = np.empty(len(rewards), np.uint64)
    for row in range(len(rewards)):
        total = np.uint64(0)
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += names[np.uint32(codes[entry])] * _bits(values[entry])
        found[row] = _finish(total, actions[row], rewards[row])
    return found


@exact_kernel
def matrix_fingerprints(
    matrix: NDArray[np.float64], names: Hashes, actions: Hashes, rewards: NDArray[np.float64]
) -> Hashes:
    """The same for rows that each have every name."""
    found = np.empty(len(rewards), np.uint64)
    for row in range(len(rewards)):
        total = np.uint64(0)
        for column in range(len(names)):
            total += names[column] * _bits(matrix[row, column])
        found[row] = _finish(total, actions[row], rewards[row])
    return found


@exact_kernel
def with_times(prints: Hashes, milliseconds: NDArray[np.int64]) -> Hashes:
    found = np.empty_like(prints)
    for row in range(len(prints)):
        found[row] = _mix(prints[row] + np.uint64(milliseconds[row]))
    return found
