"""A log of pages, put in the order that scoring needs: page by page, each in reading order."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.evaluation.blocks import blocks, cut
from stream_bandit.evaluation.spool import Spool
from stream_bandit.evaluation.survey import Survey
from stream_bandit.features.joined import Joined
from stream_bandit.ids import Coded, Id
from stream_bandit.model.layout import Floats, Offsets

_Keys = NDArray[np.uint64]
_MIX = np.uint64(0x9E3779B97F4A7C15)


def arrange(log: Spool, survey: Survey, into: Spool) -> int:
    """Fill `into` with chunks of whole pages, in time order, each at the time of its first slot.

    A row without a page is a page of its own. So is each row of a page id that has one slot twice,
    such as "home": that names no single page. Return the number of the latter rows.
    """
    pages, reused = _number_pages(log)
    if pages.max() + 1 == survey.rows:
        for chunk in log:
            details = replace(chunk.details, pages=None)
            into.add(_with_shelf_candidates(replace(chunk, details=details), survey))
        return reused
    times = np.full(pages.max() + 1, np.nan)
    if survey.timed_rows:
        parts = [np.full(len(each), np.nan) if each.times is None else each.times for each in log]
        np.fmin.at(times, pages, np.concatenate(parts))
    order = np.argsort(times, kind="stable") if survey.timed else np.arange(len(times))
    ranks, times = np.argsort(order)[pages].astype(np.float64), times[order]
    with closing(Spool()) as ranked:  # a spool sorts by time, so the page's rank stands in for it
        first_row = 0
        for chunk in log:
            details = replace(chunk.details, pages=None)
            ranked.add(replace(chunk, times=ranks[first_row:][: len(chunk)], details=details))
            first_row += len(chunk)
        ranked.sort(np.sort(ranks[::64]))
        for chunk in _whole_pages(ranked):
            page = _in_reading_order(chunk, times if survey.timed_rows else None)
            for block in blocks([_with_shelf_candidates(page, survey)]):
                into.add(block)
    return reused


def _number_pages(log: Spool) -> tuple[Offsets, int]:
    """Each row's page, numbered in the order in which they first appear."""
    pages, slots = map(np.concatenate, zip(*map(_keys, log), strict=True))
    slots, firsts, counts = np.unique(slots, return_index=True, return_counts=True)
    reused = np.isin(pages, pages[firsts[counts > 1]]) & (pages != 0)
    _, firsts, numbers = np.unique(pages, return_index=True, return_inverse=True)
    firsts = np.where(reused | (pages == 0), np.arange(len(pages)), firsts[numbers])
    return np.unique(firsts, return_inverse=True)[1], int(reused.sum())


def _keys(chunk: Joined) -> tuple[_Keys, _Keys]:
    """A hash of each row's page, which is 0 for none, and one of its page and slot."""
    details, absent = chunk.details, np.full(len(chunk), np.nan)
    pages = _hashes(details.pages, len(chunk))
    rows, positions = (
        absent if each is None else each for each in (details.rows, details.positions)
    )
    cards = np.where(np.isnan(positions), _hashes(chunk.actions, len(chunk)), _bits(positions))
    slots = pages
    for part in (_bits(rows), _hashes(details.shelves, len(chunk)), cards):
        slots = (slots ^ part ^ (part >> np.uint64(32))) * _MIX
        slots ^= slots >> np.uint64(29)
    return pages, slots


def _bits(numbers: Floats) -> _Keys:
    return np.nan_to_num(numbers, nan=np.inf).view(np.uint64)


def _hashes(column: Coded[Any] | None, rows: int) -> _Keys:
    if column is None:
        return np.zeros(rows, np.uint64)
    used, codes = np.unique(column.codes, return_inverse=True)
    ids = (column.values[code] for code in used.tolist())
    digests = (
        bytes(8)
        if each is None
        else blake2b(json.dumps(str(each)).encode(), digest_size=8).digest()
        for each in ids
    )
    return np.frombuffer(b"".join(digests), np.uint64)[codes]


def _whole_pages(ranked: Spool) -> Iterator[Joined]:
    held: list[Joined] = []
    for part in ranked:
        chunk = Joined.concat([*held, part])
        assert chunk.times is not None
        if last := int(np.searchsorted(chunk.times, chunk.times[-1])):
            yield cut(chunk, 0, last)
        held = [cut(chunk, last, len(chunk))]
    yield from held


def _in_reading_order(chunk: Joined, times: Floats | None) -> Joined:
    assert chunk.times is not None
    ranks, details = chunk.times.astype(np.int64), chunk.details
    shelves = None if details.shelves is None else details.shelves.codes
    keys = details.positions, shelves, details.rows, ranks
    order = np.lexsort([key for key in keys if key is not None])
    chunk, codes = chunk.take(order), (ranks - ranks[0]).astype(np.int32)
    pages: Coded[Id | None] = Coded(list(range(ranks[0], ranks[-1] + 1)), codes)
    return replace(
        chunk,
        times=None if times is None else times[ranks],
        details=replace(chunk.details, pages=pages),
    )


def _with_shelf_candidates(chunk: Joined, survey: Survey) -> Joined:
    """A shelf's slot without candidates could have had any item that the log shows on it."""
    shelves, given = chunk.details.shelves, chunk.details.candidates
    if shelves is None or (given is not None and all(given.values)):
        return chunk
    menus = [None if each is None else survey.shelf_items(each) for each in shelves.values]
    codes = shelves.codes
    if given is not None:
        known = np.array([bool(menu) for menu in given.values])[given.codes]
        codes, menus = np.where(known, given.codes + len(menus), codes), [*menus, *given.values]
    return replace(chunk, details=replace(chunk.details, candidates=Coded(menus, codes)))
