"""The ridge model's parts for the shelves and features of actions."""

import math

import msgspec
import numpy as np

from stream_bandit.features.context import Name
from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE, Vocabulary
from stream_bandit.model.kinship import Kinship
from stream_bandit.model.layout import Floats
from stream_bandit.model.pages import PageState
from stream_bandit.model.tally import MAX_COLUMNS, Tally
from stream_bandit.snapshot.parts import PartsIn, PartsOut
from stream_bandit.snapshot.records import Count, Finite, require

LARGEST_SUM = 1e200  # 2⁵³ examples with the largest weight and values


class TallyEntry(msgspec.Struct, frozen=True):
    names: list[Name]
    dropped_fields: list[str]
    actions: list[Count]  # the place among the actions of each row of the sums
    expired: list[Count]  # likewise among the best-known expired actions, for the rows after those
    epoch: Finite


class Pages(msgspec.Struct, frozen=True):
    features: TallyEntry
    shelves: TallyEntry
    kinship_shape: tuple[Count, Count] | None  # the columns of the features, and of the model
    kinship_at: Count


def write_pages(state: PageState, parts: PartsOut) -> Pages | None:
    tallies = {"features": state.features, "shelves": state.shelves.tally}
    if not any(each or each.vocabulary.dropped for each in tallies.values()):
        return None
    shape = None
    if state.kinship is not None:
        parts.add("kinship", packed(*state.kinship))
        shape = len(state.kinship.effects), state.kinship.effects.shape[1]
    features, shelves = (_write_tally(name, tally, parts) for name, tally in tallies.items())
    return Pages(features, shelves, shape, state.kinship_at)


def read_pages(state: PageState, pages: Pages, parts: PartsIn) -> None:
    sizes = len(state.actions), len(state.model.expired.labels)
    _read_tally("features", state.features, pages.features, parts, *sizes)
    _read_tally("shelves", state.shelves.tally, pages.shelves, parts, *sizes)
    titles = all(isinstance(name, tuple) for name in pages.shelves.names)
    require(titles and state.model.settings.ridge is None, "its shelves are corrupt")
    if pages.kinship_shape is not None:
        size, columns = pages.kinship_shape
        fits = FIRST_FEATURE <= size <= len(state.features.pooled) and columns <= state.model.size
        require(fits, "its kinship does not match its features")
        shapes = (size, columns), (2, size, size), (2,), (size,)
        state.kinship = Kinship(*unpacked(parts, "kinship", *shapes))
    state.kinship_at, state.shares = pages.kinship_at, bool(state.features or state.shelves)


def _write_tally(name: str, tally: Tally, parts: PartsOut) -> TallyEntry:
    slots, expired = (
        np.argsort(rows)[np.count_nonzero(rows == 0) :] for rows in (tally.rows, tally.expired)
    )
    firsts = tally.firsts[np.append(tally.rows[slots], tally.expired[expired])]
    parts.add(f"tally/{name}", packed(tally.pooled, firsts))
    names, dropped = tally.vocabulary.names, list(tally.vocabulary.dropped)
    return TallyEntry(names, dropped, slots.tolist(), expired.tolist(), tally.epoch)


def _read_tally(
    name: str, tally: Tally, entry: TallyEntry, parts: PartsIn, actions: int, expired: int
) -> None:
    places = entry.actions + [actions + place for place in entry.expired]
    size, rows = FIRST_FEATURE + len(entry.names), len(places)
    corrupt = f"its tally of {name} is corrupt"
    require(len(set(entry.names)) == len(entry.names) <= MAX_COLUMNS, corrupt)
    require(len(set(places)) == rows and max(entry.actions, default=-1) < actions, corrupt)
    require(max(entry.expired, default=-1) < expired, corrupt)
    tally.pooled, firsts = unpacked(parts, f"tally/{name}", (size, size), (rows, size))
    require((tally.pooled.diagonal() >= 0).all() and (firsts[:, CONSTANT] >= 0).all(), corrupt)
    tally.vocabulary = Vocabulary(tally.vocabulary.buckets, entry.names, entry.dropped_fields)
    tally.firsts, tally.epoch = np.pad(firsts, ((1, 0), (0, 0))), entry.epoch
    numbered = np.zeros(actions + expired, np.int32)
    numbered[places] = np.arange(1, rows + 1)
    tally.rows, tally.expired = np.split(numbered, [actions])


def packed(*arrays: Floats) -> bytes:
    return b"".join(array.astype("<f8").tobytes() for array in arrays)


def unpacked(parts: PartsIn, name: str, *shapes: tuple[int, ...]) -> list[Floats]:
    content, ends = parts.content(name), np.cumsum([math.prod(shape) for shape in shapes])
    require(len(content) == 8 * ends[-1], f"its part {name} has the wrong size")
    numbers = np.frombuffer(content, "<f8")
    require((np.abs(numbers) <= LARGEST_SUM).all(), f"its part {name} is corrupt")
    pieces = zip(np.split(numbers, ends[:-1]), shapes, strict=True)
    return [piece.reshape(shape).copy() for piece, shape in pieces]
