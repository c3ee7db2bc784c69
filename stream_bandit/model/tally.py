"""Sums of what came with each action's examples, such as its own features or its shelf."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stream_bandit.compiled import inner, kernel, long_kernel
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.context import Name
from stream_bandit.features.objects import (
    KINDS,
    address_of,
    integer_item,
    list_item,
    list_size,
    number,
)
from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE, UNKNOWN, Vocabulary
from stream_bandit.model.bundle import Bundle, bind
from stream_bandit.model.layout import EPOCHS_PER_HALF_LIFE, Floats, Ints, Offsets, gather
from stream_bandit.model.ridge import NO_EPOCH

MAX_COLUMNS = 512
_ROUNDING = 1e-11
#: The columns and values of one example's features.
Known = tuple[list[int], list[float]]


class Tally:
    """With z = (reward, 1, features…): Σ w·z for each action, and Σ w·zzᵀ for all together."""

    def __init__(self, buckets: int | None) -> None:
        self.vocabulary = Vocabulary(buckets)
        self.epoch = NO_EPOCH
        #: By slot, the action's row of `firsts`. Row 0 stays empty, for the actions that have none.
        self.rows: Ints = np.zeros(0, np.int32)
        #: Likewise for the best-known expired actions, in the order of `Expired`.
        self.expired: Ints = np.zeros(0, np.int32)
        self.firsts = np.zeros((1, FIRST_FEATURE))
        self.pooled = np.zeros((FIRST_FEATURE, FIRST_FEATURE))
        # The kernel for one example, with the two arrays that it is bound to.
        self._bound: tuple[Callable[..., None], Floats, Floats] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bound": None}

    def __bool__(self) -> bool:
        return bool(self.vocabulary.names)

    def rows_of(self, slots: Ints) -> Ints:
        if (missing := int(slots.max(initial=-1)) + 1 - len(self.rows)) > 0:
            self.rows = np.pad(self.rows, (0, missing))
        return self.rows[slots]

    def fade_to(self, epoch: float) -> None:
        if self.epoch not in (epoch, NO_EPOCH):
            kept = 0.5 ** ((epoch - self.epoch) / EPOCHS_PER_HALF_LIFE)
            self.firsts *= kept
            self.pooled *= kept
        self.epoch = epoch

    def add(self, slots: Ints, features: ContextBatch, rewards: Floats, weights: Floats) -> None:
        """Rows without features are left out."""
        features = features.compact()
        if UNKNOWN in (columns := self.vocabulary.columns_of(features.names)):
            self._use(self.vocabulary.extended(features.names, MAX_COLUMNS))
            columns = self.vocabulary.columns_of(features.names)
        new = np.unique(slots[(self.rows_of(slots) == 0) & (np.diff(features.starts) > 0)])
        if len(new):
            self.rows[new] = len(self.firsts) + np.arange(len(new))
            self.firsts = np.pad(self.firsts, ((0, len(new)), (0, 0)))
        entries = features.starts, columns.take(features.codes), features.values
        _add_rows(self.firsts, self.pooled, self.rows[slots], *entries, rewards, weights)

    def add_one(self, slot: int, entries: Known, reward: float, weight: float) -> None:
        """`entries` are what `known` gave."""
        bound = self._bound
        if not (bound and bound[1] is self.firsts and bound[2] is self.pooled):
            sums = np.ascontiguousarray(self.firsts), np.ascontiguousarray(self.pooled)
            self.firsts, self.pooled = sums
            adder = bind(_add_row, (*sums, KINDS), 0, object, object, 0.0, 0.0)
            bound = self._bound = adder, *sums
        bound[0](self.rows.item(slot), entries[0], entries[1], reward, weight)

    def known(self, slot: int, names: list[Name], values: list[float]) -> Known | None:
        """These features for `add_one`, unless one of them is new or the action has no sums."""
        if slot >= len(self.rows) or not self.rows.item(slot):
            return None
        columns = list(map(self.vocabulary.column, names))
        return None if UNKNOWN in columns else (columns, values)

    def expire(self, slots: Offsets, known: int, best: Offsets) -> None:
        """Of the `known` expired actions and then these, `best` are to keep their rows."""
        rows = np.pad(self.expired, (0, known - len(self.expired)))
        self.expired = np.append(rows, self.rows_of(slots.astype(np.int32)))[best]

    def keep(self, slots: Ints) -> None:
        """Number these slots anew. Of the others, only the scatter about their own means stays."""
        rows = self.rows_of(slots)
        kept = np.union1d(rows, [0, *self.expired])
        gone = np.delete(self.firsts, kept, axis=0)
        left = self.pooled - gone.T @ (gone / np.maximum(gone[:, CONSTANT, None], 1e-200))
        left[abs(left) <= _ROUNDING * abs(self.pooled)] = 0
        np.fill_diagonal(left, np.maximum(left.diagonal(), 0))
        self.pooled, self.firsts = left, self.firsts[kept]
        self.rows = np.searchsorted(kept, rows).astype(np.int32)
        self.expired = np.searchsorted(kept, self.expired).astype(np.int32)

    def means(self, slots: Ints) -> Floats:
        """Each action's mean z, which is all 0 for one that has no sums."""
        return self.means_of_rows(self.rows_of(slots))

    def means_of_rows(self, rows: Ints) -> Floats:
        firsts = self.firsts[rows]
        means: Floats = firsts / np.maximum(firsts[:, CONSTANT, None], 1e-200)
        return means

    def _use(self, new: Vocabulary) -> None:
        kept = [column for name, column in self.vocabulary.columns.items() if name in new.columns]
        added, kept = (0, len(new.names) - len(kept)), [*range(FIRST_FEATURE), *kept]
        self.firsts = np.pad(self.firsts.take(kept, axis=1), ((0, 0), added))
        self.pooled = np.pad(self.pooled[np.ix_(kept, kept)], added)
        self.vocabulary = new


@long_kernel
def _add_rows(
    firsts: Floats,
    pooled: Floats,
    rows: Ints,
    starts: Offsets,
    columns: Ints,
    values: Floats,
    rewards: Floats,
    weights: Floats,
) -> None:
    index, z = np.empty(len(pooled), np.int32), np.empty(len(pooled))
    for row in range(len(rows)):
        if starts[row] == starts[row + 1]:
            continue
        count = gather(columns, values, starts[row], starts[row + 1], rewards[row], index, z)
        _add_entries(firsts[rows[row]], pooled, index, z, count, weights[row])


@kernel
def _add_row(
    bundle: Bundle, row: int, columns: Any, values: Any, reward: float, weight: float
) -> None:
    firsts, pooled, kinds = bundle.arrays
    length = list_size(address_of(columns))
    # The entries as given, and then as gathered.
    index, z = np.empty(length + len(pooled), np.int32), np.empty(length + len(pooled))
    for at in range(length):
        index[at] = integer_item(address_of(columns), at)
        z[at] = number(kinds, list_item(address_of(values), at))
    count = gather(index, z, 0, length, reward, index[length:], z[length:])
    _add_entries(firsts[row], pooled, index[length:], z[length:], count, weight)


@inner
def _add_entries(
    first: Floats, pooled: Floats, index: Ints, z: Floats, count: int, weight: float
) -> None:
    for i in range(count):
        weighted = weight * z[i]
        first[index[i]] += weighted
        for j in range(count):
            pooled[index[i], index[j]] += weighted * z[j]
