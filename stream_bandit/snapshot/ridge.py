"""The ridge model's section. Every number is checked before a kernel sees it."""

import msgspec
import numpy as np

from stream_bandit.bandit import Bandit
from stream_bandit.bandits.ridge import RidgeBandit
from stream_bandit.errors import InputError, quote
from stream_bandit.features.context import Name
from stream_bandit.features.vocabulary import (
    CONSTANT,
    FIRST_FEATURE,
    MAX_FEATURES,
    REWARD,
    Vocabulary,
)
from stream_bandit.ids import Id, check_id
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
    packed_size,
)
from stream_bandit.model.state import State
from stream_bandit.snapshot.parts import PartsIn, PartsOut
from stream_bandit.snapshot.records import Count, Finite, Positive, Size, require
from stream_bandit.snapshot.ridge_expired import (
    ExpiredEntry,
    are_sums,
    diagonal_of,
    read_expired,
    write_expired,
)
from stream_bandit.snapshot.ridge_pages import LARGEST_SUM, Pages, read_pages, write_pages

_SHELVES = "shelves/"  # before the names of the parts of the shelves' model


class ActionEntry(msgspec.Struct, frozen=True, array_like=True):
    id: Id
    count: Count
    reward_sum: Finite
    epoch: Finite


class Document(msgspec.Struct, frozen=True, omit_defaults=True):
    """All but the sums and pulls. The lists of numbers have one entry for each column."""

    features: list[Name]
    dropped_fields: list[str]
    actions: list[ActionEntry]
    support: list[Size]
    energy: list[Size]
    peak: list[Size]
    prior_mean: list[Finite]
    prior_variance: list[Size]
    centre: list[Finite]
    anchor: Size
    pulls_shape: tuple[Count, Count]  # actions and columns; beyond it the pulls are 0
    penalty: Positive
    noise: Positive
    epoch: Finite
    fitted_at: Count
    largest_weights: tuple[Size, ...] = ()  # by action, under ncis
    expired: ExpiredEntry | None = None
    pages: Pages | None = None
    shelves: Document | None = None  # a model whose actions are the shelves


def write(bandit: RidgeBandit, parts: PartsOut) -> Document:
    with bandit.locked_state() as state:
        shelves = _document(state.shelves.state, parts, _SHELVES) if state.shelves else None
        own, pages = _document(state, parts, ""), write_pages(state, parts)
        expired = write_expired(state.model, parts)
        return msgspec.structs.replace(own, expired=expired, pages=pages, shelves=shelves)


def read(bandit: RidgeBandit, parts: PartsIn, previous: Bandit | None) -> None:
    index = parts.document("ridge", Document)
    with bandit.locked_state() as state:
        for own, document, prefix in (
            (state, index, ""),
            (state.shelves.state, index.shelves, _SHELVES),
        ):
            if document is not None:
                _restore_shared(own, document)
                _restore_actions(own, document, parts, prefix)
                _restore_pulls(own, document, parts, prefix)
        if index.expired is not None:
            read_expired(state.model, index.expired, parts)
        if index.pages is not None:
            read_pages(state, index.pages, parts)
    if isinstance(previous, RidgeBandit):
        _reuse_solutions(state, previous)
        state.model.maintain(state.model.everyone)


def _write_actions(state: State, parts: PartsOut, prefix: str) -> list[ActionEntry]:
    """List every action, and add the sums of those that may have changed."""
    model, entries = state.model, []
    ledger = model.arrays.ledger[: len(state.actions)].tolist()
    for slot, (count, reward_sum, epoch, _) in enumerate(ledger):
        part = f"{prefix}action/{state.actions[slot]}"
        written_at, digests = state.digests.get(slot, (None, []))
        if written_at != count or not parts.keep(part, digests):
            # Without trailing zeros, the record stays the same when a feature is added.
            sums = np.trim_zeros(model.arrays.sums[slot, : packed_size(model.size)], "b")
            state.digests[slot] = count, parts.add(part, sums.astype("<f8").tobytes())
        entries.append(ActionEntry(state.actions[slot], int(count), reward_sum, epoch))
    return entries


def _document(state: State, parts: PartsOut, prefix: str) -> Document:
    model, actions = state.model, _write_actions(state, parts, prefix)
    pulls = model.arrays.table[PULL].T
    # Without trailing zeros, they stay the same from one refit to the next.
    rows, columns = (len(np.trim_zeros(pulls.any(axis=axis), "b")) for axis in (1, 0))
    parts.add(f"{prefix}pulls", pulls[:rows, :columns].astype("<f8").tobytes())
    stats = model.arrays.stats[:, : model.size].tolist()
    support, energy, peak, _, prior_mean, prior_variance, centre = stats
    return Document(
        features=state.vocabulary.names,
        dropped_fields=list(state.vocabulary.dropped),
        actions=actions,
        support=support,
        energy=energy,
        peak=peak,
        prior_mean=prior_mean,
        prior_variance=prior_variance,
        centre=centre,
        anchor=float(model.arrays.meter[ANCHOR]),
        pulls_shape=(rows, columns),
        penalty=float(model.arrays.meter[PENALTY]),
        noise=model.noise,
        epoch=float(model.arrays.meter[EPOCH]),
        fitted_at=model.fitted_at,
        largest_weights=tuple(state.normaliser.largest.tolist()),
    )


def _restore_shared(state: State, index: Document) -> None:
    model, size = state.model, FIRST_FEATURE + len(index.features)
    refused = [0.0] * size  # left out, so that a refusal changes no snapshot
    prior = index.prior_mean, index.prior_variance, index.centre
    stats = index.support, index.energy, index.peak, refused, *prior
    require(len(set(index.features)) == len(index.features), "a feature is listed twice")
    require(len(index.features) <= MAX_FEATURES, "it has too many features")
    require(all(len(row) == size for row in stats), "its prior does not match its features")
    require(index.prior_variance[REWARD] == 0, "the reward's column has a prior")
    require(
        bool(index.prior_variance[CONSTANT]) == model.settings.intercept, "its intercept is wrong"
    )
    state.use(Vocabulary(model.settings.hash_features, index.features, index.dropped_fields))
    model.grow(0, size)
    model.arrays.stats[:, :size] = stats
    examples = sum(entry.count for entry in index.actions)
    examples += index.expired.examples if index.expired else 0
    model.arrays.meter[[EXAMPLES, EPOCH]] = examples, index.epoch
    model.arrays.meter[[PENALTY, ANCHOR, NOISE]] = index.penalty, index.anchor, index.noise
    model.fitted_at = index.fitted_at
    model.schedule_refit()


def _restore_actions(state: State, index: Document, parts: PartsIn, prefix: str) -> None:
    state.add_actions(check_id(entry.id, "an action") for entry in index.actions)
    require(len(state.actions) == len(index.actions), "an action is listed twice")
    require(len(index.largest_weights) <= len(index.actions), "it has too many weights")
    state.normaliser.largest = np.array(index.largest_weights, np.float64)
    arrays, room = state.model.arrays, 8 * packed_size(state.model.size)
    diagonal = diagonal_of(state.model)
    for slot, entry in enumerate(index.actions):
        content = parts.content(part := f"{prefix}action/{entry.id}")
        fits = len(content) % 8 == 0 and len(content) <= room and entry.epoch <= index.epoch
        if not (fits and are_sums(sums := np.frombuffer(content, "<f8"), diagonal)):
            raise InputError(f"the sums of action {quote(entry.id)} are corrupt")
        arrays.sums[slot, : len(sums)] = sums
        arrays.ledger[slot] = entry.count, entry.reward_sum, entry.epoch, STALE
        state.digests[slot] = entry.count, parts.digests[part]


def _restore_pulls(state: State, index: Document, parts: PartsIn, prefix: str) -> None:
    (rows, columns), content = index.pulls_shape, parts.content(f"{prefix}pulls")
    fits = rows <= len(state.actions) and columns <= state.model.size
    require(fits and len(content) == 8 * rows * columns, "its pulls do not match its actions")
    pulls = np.frombuffer(content, "<f8").reshape(rows, columns)
    require((np.abs(pulls) <= LARGEST_SUM).all(), "its pulls are corrupt")
    state.model.arrays.table[PULL, :columns, :rows] = pulls.T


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
