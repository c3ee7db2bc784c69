"""A bandit from a whole snapshot, with every number checked before a kernel sees it."""

import numpy as np

from stream_bandit.bandit import Bandit
from stream_bandit.bandits.ridge import RidgeBandit
from stream_bandit.errors import InputError, quote
from stream_bandit.features.vocabulary import (
    CONSTANT,
    FIRST_FEATURE,
    MAX_FEATURES,
    REWARD,
    Vocabulary,
)
from stream_bandit.ids import check_id
from stream_bandit.model.layout import (
    ANCHOR,
    EPOCH,
    EXAMPLES,
    NOISE,
    PENALTY,
    PRIOR_MEAN,
    PULL,
    STALE,
    WEAR,
    Floats,
    Offsets,
    packed_size,
)
from stream_bandit.model.state import State
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit.snapshot import provenance, records
from stream_bandit.snapshot.records import Index

_LARGEST_SUM = 1e200  # 2⁵³ examples with the largest weight and values


def restore(index: Index, values: dict[bytes, bytes], previous: Bandit | None) -> Bandit:
    try:
        refuse_unknown(index.settings, BanditSettings)
        # The actions must take the slots that the index gives them, not those of the settings.
        bandit = RidgeBandit(**index.settings | {"actions": ()})
        bandit.provenance = provenance.recall(index.provenance)
        with bandit.locked_state() as state:
            _restore_shared(state, index)
            _restore_actions(state, index, values)
            _restore_pulls(state, index, values)
        bandit.reconfigure(BanditSettings(**index.settings))
    except InputError as error:
        raise InputError(f"the snapshot cannot be used: {error}") from None
    if isinstance(previous, RidgeBandit):
        _reuse_solutions(state, previous)
        state.model.maintain(state.model.everyone)
    return bandit


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise InputError(otherwise)


def _restore_shared(state: State, index: Index) -> None:
    model, size = state.model, FIRST_FEATURE + len(index.features)
    refused = [0.0] * size  # left out, so that a refusal changes no snapshot
    prior = index.prior_mean, index.prior_variance, index.centre
    stats = index.support, index.energy, index.peak, refused, *prior
    _require(len(set(index.features)) == len(index.features), "a feature is listed twice")
    _require(len(index.features) <= MAX_FEATURES, "it has too many features")
    _require(all(len(row) == size for row in stats), "its prior does not match its features")
    _require(index.prior_variance[REWARD] == 0, "the reward's column has a prior")
    _require(
        bool(index.prior_variance[CONSTANT]) == model.settings.intercept, "its intercept is wrong"
    )
    state.use(Vocabulary(model.settings.hash_features, index.features, index.dropped_fields))
    model.grow(0, size)
    model.arrays.stats[:, :size] = stats
    examples = sum(entry.count for entry in index.actions)
    model.arrays.meter[[EXAMPLES, EPOCH]] = examples, index.epoch
    model.arrays.meter[[PENALTY, ANCHOR, NOISE]] = index.penalty, index.anchor, index.noise
    model.fitted_at = index.fitted_at
    model.schedule_refit()


def _restore_actions(state: State, index: Index, values: dict[bytes, bytes]) -> None:
    state.add_actions(check_id(entry.id, "an action") for entry in index.actions)
    _require(len(state.actions) == len(index.actions), "an action is listed twice")
    arrays, room = state.model.arrays, 8 * packed_size(state.model.size)
    diagonal = np.cumsum(np.arange(1, state.model.size + 1)) - 1
    for slot, entry in enumerate(index.actions):
        content = _content(values, records.action_part(entry.id), entry.digests)
        fits = len(content) % 8 == 0 and len(content) <= room and entry.epoch <= index.epoch
        if not (fits and _are_sums(sums := np.frombuffer(content, "<f8"), diagonal)):
            raise InputError(f"the sums of action {quote(entry.id)} are corrupt")
        arrays.sums[slot, : len(sums)] = sums
        arrays.ledger[slot] = entry.count, entry.reward_sum, entry.epoch, STALE
        state.digests[slot] = entry.count, entry.digests


def _restore_pulls(state: State, index: Index, values: dict[bytes, bytes]) -> None:
    (rows, columns), content = index.pulls_shape, _content(values, records.PULLS, index.pulls)
    fits = rows <= len(state.actions) and columns <= state.model.size
    _require(fits and len(content) == 8 * rows * columns, "its pulls do not match its actions")
    pulls = np.frombuffer(content, "<f8").reshape(rows, columns)
    _require((np.abs(pulls) <= _LARGEST_SUM).all(), "its pulls are corrupt")
    state.model.arrays.table[PULL, :columns, :rows] = pulls.T


def _content(values: dict[bytes, bytes], part: bytes, digests: list[str]) -> bytes:
    return b"".join(records.payload_of(values[key]) for key in records.listed(part, digests))


def _are_sums(sums: Floats, diagonal: Offsets) -> bool:
    """No sum of squares is negative, and no other entry is beyond the largest of them."""
    squares = sums[diagonal[diagonal < len(sums)]]
    # The slack is for rounding, and for squares that underflowed.
    bound = 2 * min(squares.max(initial=0), _LARGEST_SUM) + 1
    return bool((squares >= 0).all() and (np.abs(sums) <= bound).all())


def _reuse_solutions(state: State, previous: RidgeBandit) -> None:
    """Copy the inverse of each action whose sums, prior and epoch are the same in `previous`."""
    new, size = state.model.arrays, state.model.size
    used = packed_size(size)
    for slot, action in enumerate(state.actions):
        # One action at a time, so that `previous` goes on choosing meanwhile.
        with previous.locked_state() as earlier:
            old, source = earlier.model.arrays, earlier.slots.get(action)
            if (
                source is not None
                and earlier.digests.get(source) == state.digests[slot]
                and (earlier.model.size, old.meter[EPOCH]) == (size, new.meter[EPOCH])
                and old.meter[ANCHOR] == new.meter[ANCHOR]
                and np.array_equal(old.table[PULL, :size, source], new.table[PULL, :size, slot])
                and old.ledger[source, :WEAR].tobytes() == new.ledger[slot, :WEAR].tobytes()
                and old.stats[PRIOR_MEAN:, :size].tobytes()
                == new.stats[PRIOR_MEAN:, :size].tobytes()
            ):
                new.inverse[slot, :used] = old.inverse[source, :used]
                new.table[:, :size, slot] = old.table[:, :size, source]
                new.ledger[slot, WEAR] = old.ledger[source, WEAR]
