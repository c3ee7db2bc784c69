"""The per-action ridge model over numbered columns and actions. It knows no names."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from stream_bandit.errors import InputError
from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE, REWARD
from stream_bandit.model.expired import Expired, best_known, widened
from stream_bandit.model.held import OF_INVERSE, OF_SUMS, Held, make_held, release
from stream_bandit.model.layout import (
    ACTIONS,
    ANCHOR,
    CEILING,
    CENTRE,
    CHECK_AT_WEAR,
    COUNT,
    EPOCH,
    EPOCHS_PER_HALF_LIFE,
    EXAMPLES,
    NEXT_REFIT,
    NOISE,
    PEAK,
    PENALTY,
    PINNED,
    PRIOR_MEAN,
    PRIOR_VARIANCE,
    PULL,
    REBUILDS,
    REWARD_SUM,
    SIZE,
    STALE,
    SUMS_EPOCH,
    SUPPORT,
    TIGHT_CEILING,
    WEAR,
    Arrays,
    Floats,
    Ints,
    Offsets,
    mean_squares,
    packed_positions,
    packed_size,
)
from stream_bandit.model.prior import Evidence, fit_prior
from stream_bandit.model.scatters import packed_line, unpacked
from stream_bandit.model.solve import maintain
from stream_bandit.settings.bandit import BanditSettings

# The epoch of a model that has been given no time yet.
NO_EPOCH = -1.0
_SHORTEST_HALF_LIFE = 0.001
_NOTHING_HELD = make_held(0, 0, 0), make_held(0, 0, 0)


class RidgeModel:
    def __init__(self, settings: BanditSettings) -> None:
        self.settings = settings
        #: The terms that single calls have learned, but not yet added to the sums and the inverse.
        self.held = _NOTHING_HELD
        self.arrays = _allocate(0, FIRST_FEATURE)
        self.arrays.meter[[SIZE, EPOCH]] = FIRST_FEATURE, NO_EPOCH
        self.everyone: Ints = np.arange(0, dtype=np.int32)
        self.fitted_at, self.expired = 0, Expired.none()
        half_life = settings.meaning()["half_life"]
        if half_life is not None and half_life < _SHORTEST_HALF_LIFE:
            raise InputError(f"half_life is {half_life:g}s, expected at least 1ms")
        self._epoch_length = None if half_life is None else half_life / EPOCHS_PER_HALF_LIFE
        self.refit([])

    def __getstate__(self) -> dict[str, Any]:
        """Both release what is held, or a copy would round differently from its original."""
        return vars(self) | {"_arrays": self.arrays, "held": _NOTHING_HELD}

    @property
    def arrays(self) -> Arrays:
        """With every held term added. Whoever reads the matrices must ask anew after a `learn`."""
        if self.held[0][2][-1] or self.held[1][2][-1]:
            self._release(self.everyone, 0.0)
        return self._arrays

    @arrays.setter
    def arrays(self, arrays: Arrays) -> None:
        self._arrays = arrays

    @property
    def size(self) -> int:
        return int(self._arrays.meter[SIZE])

    @property
    def examples(self) -> int:
        return int(self._arrays.meter[EXAMPLES])

    @property
    def noise(self) -> float:
        return float(self.arrays.meter[NOISE])

    def begin_holding(self) -> Arrays:
        """Make `held` fit the arrays as they now are, and return those."""
        arrays, shape = self.arrays, (len(self.everyone), self.size)
        # Thompson sampling reads so many widths that holding updates would slow it.
        updates = 0 if self.settings.samples else OF_INVERSE
        self.held = make_held(*shape, OF_SUMS), make_held(*shape, updates)
        return arrays

    def for_choosing(self) -> tuple[Arrays, Held]:
        """The arrays with nothing released, and the updates that their inverse lacks."""
        return self._arrays, self.held[1]

    def _release(self, actions: Ints, least_wear: float) -> None:
        sums, inverse, _, ledger, _, _ = self._arrays
        for matrices, held in (sums, self.held[0]), (inverse, self.held[1]):
            if held[2][-1]:
                release(matrices, held, self.size, actions, ledger, least_wear)

    def grow(self, actions: int, size: int) -> None:
        """Append actions and columns, all at the prior."""
        old, known, used = self.arrays, len(self.everyone), packed_size(self.size)
        action_room, column_room = len(old.ledger), old.stats.shape[1]
        if actions > action_room or size > column_room:
            new = _allocate(_room(actions, action_room), _room(size, column_room))
            # Memory that is first touched when it is filled is in the cache for that.
            if old.ledger[:known, COUNT].any():
                new.sums[:known, :used] = old.sums[:known, :used]
            if (old.ledger[:known, WEAR] < STALE).any():
                new.inverse[:known, :used] = old.inverse[:known, :used]
            new.table[:, :column_room, :known] = old.table[:, :, :known]
            new.ledger[:known], new.stats[:, :column_room] = old.ledger[:known], old.stats
            self.arrays = new._replace(meter=old.meter)
        if size > self.size:
            self.expired = self.expired.first(sample_size(size, math.inf))
        self.arrays.ledger[known:actions, SUMS_EPOCH] = old.meter[EPOCH]
        self.arrays.meter[[ACTIONS, SIZE]] = actions, size
        self.everyone = np.arange(actions, dtype=np.int32)

    def expire(self, actions: Offsets, labels: list[str]) -> Offsets:
        """Note these actions' sums, before `keep_actions`. Returns as `Expired.plus` does."""
        sums = self.arrays.sums[actions, : packed_size(self.size)]
        counts, rewards, epochs = self.arrays.ledger[actions][:, [COUNT, REWARD_SUM, SUMS_EPOCH]].T
        totals, pooled = (int(counts.sum()), float(rewards.sum())), self._kept_since(epochs) @ sums
        epoch = float(self.arrays.meter[EPOCH])
        leaving = Expired(*totals, pooled, epoch, labels, counts, epochs, sums)
        self.expired, best = self.expired.plus(leaving, sample_size(self.size, math.inf))
        return best

    def solve_expired(self, places: Offsets) -> Arrays:
        """These of the best-known expired actions, solved under the shared prior."""
        own, meter = _allocate(len(places), self.size), self.arrays.meter.copy()
        own.sums[:] = widened(self.expired.sums[places], packed_size(self.size))
        own.ledger[:, SUMS_EPOCH] = self.expired.epochs[places]
        maintain(*own[:4], self.arrays.stats, meter, np.arange(len(places), dtype=np.int32))
        return own

    def keep_actions(self, actions: Ints) -> None:
        """Free the others' memory. The prior stays as it is until the next refit."""
        sums, inverse, table, ledger, stats, meter = self.arrays
        kept = sums[actions], inverse[actions], table.take(actions, axis=2), ledger[actions]
        self.arrays = Arrays(*kept, stats, meter)
        meter[[ACTIONS, EXAMPLES]] = len(actions), ledger[actions, COUNT].sum()
        meter[EXAMPLES] += self.expired.examples
        self.everyone = np.arange(len(actions), dtype=np.int32)

    def keep_columns(self, columns: Sequence[int]) -> None:
        """Leave exactly the sums of a model that never had the other columns.

        The prior must then be refitted.
        """
        old, known = self.arrays, len(self.everyone)
        new = _allocate(len(old.ledger), len(columns))
        positions = packed_positions(np.array(columns))[np.tril_indices(len(columns))]
        new.sums[:known] = old.sums[:known, positions]
        self.expired = self.expired.taken(positions, packed_size(self.size))
        new.table[PULL] = old.table[PULL, columns]
        new.ledger[:], new.stats[:] = old.ledger, old.stats[:, columns]
        self.arrays = new._replace(meter=old.meter)
        self.arrays.meter[SIZE] = len(columns)
        self.invalidate()

    def open_columns(self, columns: Ints, squares: Floats) -> None:
        """Give columns that are about to be set for the first time their prior variance.

        `squares` are their mean x².
        """
        _, inverse, table, ledger, stats, meter = self.arrays
        variance = 1 / (meter[PENALTY] * (1.0 if meter[PINNED] else squares))
        stats[PRIOR_VARIANCE, columns] = variance
        current = np.flatnonzero(ledger[: len(self.everyone), WEAR] < STALE)
        inverse[current[:, None], packed_line(columns, columns)] = variance
        table[CEILING, columns] = table[TIGHT_CEILING, columns] = np.reshape(variance, (-1, 1))

    def kept_of(self, time: float) -> float | None:
        """What is left of the weight of an example at `time`; None if it begins a new epoch."""
        if self._epoch_length is None:
            return 1.0
        epoch = math.floor(time / self._epoch_length)
        if epoch == (current := self._arrays.meter.item(EPOCH)):
            return 1.0
        return float(self._kept_since(epoch)) if epoch < current else None

    def fades(self, times: Floats) -> Floats | float:
        """Move on to the latest of `times`, and return what is left of each one's weight."""
        if self._epoch_length is None:
            return 1.0
        meter, ledger = self.arrays.meter, self.arrays.ledger
        epochs = np.floor(times / self._epoch_length)
        if (latest := np.fmax.reduce(epochs)) > meter[EPOCH]:
            if meter[EPOCH] == NO_EPOCH:
                ledger[:, SUMS_EPOCH] = latest
                self.expired = self.expired.with_first_epoch(float(latest))
            meter[EPOCH] = latest
            self.invalidate()
        return self._kept_since(np.fmin(epochs, meter[EPOCH]))

    def forget_peak(self, column: int) -> int | None:
        """Wipe the trace of a column's largest value. Return its action, unless that has expired.

        Subtracting it would leave only rounding errors. So the action loses that feature's sums
        or, for a reward, all of its sums. The prior must then be refitted.
        """
        sums, stats = self.arrays.sums, self.arrays.stats
        line = packed_line(column, np.arange(self.size))
        wiped, used = slice(None) if column == REWARD else line, packed_size(self.size)
        holder, squares = None, sums[:, line[column]]
        pooled, _, _ = self.expired.at(self.arrays.meter[EPOCH], used)
        if self.expired.examples and pooled[line[column]] >= squares.max(initial=0):
            self.expired = self.expired.wiped(wiped, used)
        else:
            holder = int(np.argmax(squares))
            sums[holder, wiped] = 0
        stats[PEAK, column] = 0
        stats[SUPPORT, column] -= 1
        self.invalidate()
        return holder

    def maintain(self, actions: Ints) -> None:
        """Make these actions ready to be read."""
        self._release(actions, CHECK_AT_WEAR)
        maintain(*self._arrays, actions)

    def invalidate(self) -> None:
        self.arrays.ledger[:, WEAR] = STALE

    def moments(self) -> Floats:
        """Each action's (Σ w·r², Σ w·r, Σ w), as faded by now."""
        known = len(self.everyone)
        kept = self._kept_since(self.arrays.ledger[:known, SUMS_EPOCH])
        return self.arrays.sums[:known, :3] * kept[:, None]

    def pooled(self) -> Floats:
        """The full matrix Σ w·zzᵀ of all actions together, the expired too, as faded by now."""
        known, used = len(self.everyone), packed_size(self.size)
        packed = self._kept_since(self.arrays.ledger[:known, SUMS_EPOCH]) @ self.arrays.sums[:known]
        packed = packed[:used] + self.expired.at(self.arrays.meter[EPOCH], used)[0]
        return unpacked(packed, self.size)

    def root_mean_squares(self) -> Floats:
        """Each column's size over the rows where it is set, or 0 if there are none."""
        sizes: Floats = np.sqrt(mean_squares(self.arrays.stats[:, : self.size]))
        return sizes

    def refit(self, labels: Sequence[str], placement: Sequence[bool] = ()) -> None:
        """Fit the prior and the noise. `labels` rank the actions whose counts are equal, and
        `placement` says of each feature whether it is a position or a row.
        """
        _, _, table, _, stats, meter = self.arrays
        shared, pulls = stats[PRIOR_MEAN:, : self.size], table[PULL, : self.size, : len(labels)]
        # Sums at the edge of the floating-point range leave the prior as it was.
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            prior = fit_prior(self._evidence(labels, placement), self.settings)
            prior = prior._replace(pulls=prior.pulls[: len(labels)])
            fitted = np.array([prior.mean, prior.variance, prior.centre])
            finite = np.isfinite(fitted).all() and np.isfinite(prior.pulls).all()
            if finite and 0 < prior.noise < np.inf:
                same = np.array_equal(shared, fitted) and np.array_equal(pulls, prior.pulls.T)
                if not same or meter[ANCHOR] != prior.anchor:
                    shared[:], pulls[:], meter[ANCHOR] = fitted, prior.pulls.T, prior.anchor
                    self.invalidate()
                pinned = self.settings.ridge is not None
                meter[[PENALTY, PINNED, NOISE]] = prior.penalty, pinned, prior.noise
        self.fitted_at = self.examples
        self.schedule_refit()

    def schedule_refit(self) -> None:
        self.arrays.meter[NEXT_REFIT] = 2.0 ** self.fitted_at.bit_length()

    def _evidence(self, labels: Sequence[str], placement: Sequence[bool]) -> Evidence:
        """Its sample is the best-known actions. The expired ones are numbered after the others."""
        sums, _, _, ledger, stats, meter = self.arrays
        size, known, settings = self.size, len(labels), self.settings
        used, constants = packed_size(size), packed_line(CONSTANT, np.arange(size))
        kept = self._kept_since(ledger[:known, SUMS_EPOCH])
        _, old_counts, old = self.expired.at(meter[EPOCH], used)
        firsts = sums[:known].take(constants, axis=1) * kept[:, None]
        firsts = np.vstack([firsts, old[:, constants]])
        counts = np.append(ledger[:known, COUNT], old_counts) * (firsts[:, CONSTANT] > 1e-100)
        wanted = 0 if settings.ridge and settings.noise else sample_size(size, self.examples)
        chosen = best_known(counts, [*labels, *self.expired.labels])[:wanted]
        sample = np.empty((len(chosen), used))
        for row, at in zip(sample, chosen.tolist(), strict=True):
            if at < known:
                np.multiply(sums[at, :used], kept[at], out=row)
            else:
                row[:] = old[at - known]
        slots = np.array(placement, bool)
        return Evidence(self.pooled(), firsts, sample, chosen, stats[:, :size], slots)

    def _kept_since(self, epochs: Floats | int) -> Floats:
        kept: Floats = 0.5 ** ((self._arrays.meter[EPOCH] - epochs) / EPOCHS_PER_HALF_LIFE)
        return kept


def sample_size(size: int, examples: float) -> int:
    """As many actions as the examples have paid for."""
    affordable = min((2e8 + 2e3 * examples) / size**3, 2**22 / size**2, 256)
    return max(2, math.ceil(affordable))


def _room(needed: int, room: int) -> int:
    return room if needed <= room else max(needed, room + room // 4 + 2)


def _allocate(actions: int, size: int) -> Arrays:
    ledger = np.zeros((actions, WEAR + 1))
    ledger[:, WEAR] = STALE
    sums, inverse = (np.zeros((actions, packed_size(size))) for _ in range(2))
    table, stats = np.zeros((PULL + 1, size, actions)), np.zeros((CENTRE + 1, size))
    return Arrays(sums, inverse, table, ledger, stats, np.zeros(REBUILDS + 1))
