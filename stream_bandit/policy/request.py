"""A caller's shelves, candidates and sizes, checked before the model sees any of them."""

from collections.abc import Iterable, Mapping, Sized
from typing import Any

import numpy as np

from stream_bandit.errors import InputError, quote
from stream_bandit.features.batch import ContextBatch
from stream_bandit.ids import Id, check_id
from stream_bandit.model.arguments import are_plain, check_candidates, refuse_rows

MAX_SLOTS = 10_000

Offer = list[Id] | dict[Id, Any]
#: By shelf, with None for no shelf and for all known actions.
Offers = Mapping[Any, Offer | None]


def check_count(value: object, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{what} is {quote(value)}, expected a whole number from 1")
    return int(value)


def fit_page(lengths: list[int], rows: int, columns: int) -> tuple[int, int]:
    """The rows and columns that shelves of these lengths can fill."""
    rows, columns = min(rows, len(lengths)), min(columns, max(lengths))
    if rows * columns > MAX_SLOTS:
        raise InputError(f"the page has {rows * columns:,} slots; the limit is {MAX_SLOTS:,}")
    return rows, columns


def contexts(given: Any) -> ContextBatch:
    batch, reasons = ContextBatch.build(given)
    refuse_rows(reasons)
    return batch


def offer(candidates: Any) -> Offer | None:
    return None if candidates is None else distinct(candidates)


def distinct(candidates: Any) -> Offer:
    """Each candidate once, as first given, with its features if a mapping gives any."""
    if type(candidates) is tuple:
        candidates = list(candidates)
    if type(candidates) in (list, dict) and are_plain(candidates):
        return candidates  # type: ignore[no-any-return]
    ids = check_candidates(candidates)
    return {each: candidates[each] for each in ids} if isinstance(candidates, Mapping) else ids


def without(retired: frozenset[str], shelves: Mapping[Any, Offer]) -> dict[Any, Offer]:
    """The shelves that have other candidates than the retired ones, with those others."""
    left: dict[Any, Offer] = {}
    for shelf, given in shelves.items():
        if ids := [action for action in given if str(action) not in retired]:
            left[shelf] = {each: given[each] for each in ids} if isinstance(given, dict) else ids
    if not left:
        raise InputError("all of the candidates are retired, so there is nothing to choose from")
    return left


def check_actions(actions: Any) -> list[Id]:
    if isinstance(actions, str | bytes) or not isinstance(actions, Iterable):
        raise InputError(f"actions is {quote(actions)}, expected a list of ids")
    return [check_id(action, "an action") for action in actions]


def check_shelves(shelves: Any) -> dict[Id, Offer]:
    """The shelves that have candidates, each with its `distinct` ones."""
    if not isinstance(shelves, Mapping):
        raise InputError(f"shelves is {quote(shelves)}, expected a mapping from id to candidates")
    stocked, seen = {}, set()
    for key, candidates in shelves.items():
        shelf = check_id(key, "a shelf's id")
        if str(shelf) in seen:
            raise InputError(f"shelves has {quote(shelf)} twice, as a number and as a string")
        seen.add(str(shelf))
        if hasattr(candidates, "__next__"):
            candidates = list(candidates)
        if (
            isinstance(candidates, str | bytes)
            or not isinstance(candidates, Sized)
            or len(candidates)
        ):
            try:
                stocked[shelf] = distinct(candidates)
            except InputError as error:
                raise InputError(f"shelf {quote(shelf)}: {error}") from None
    if not stocked:
        raise InputError("no shelf has a candidate, so there is nothing to choose from")
    return stocked


def check_titles(titles: Any) -> dict[str, Id]:
    if titles is not None and not isinstance(titles, Mapping):
        raise InputError(f"titles is {quote(titles)}, expected a mapping from a shelf's id to text")
    return {str(shelf): title for shelf, title in (titles or {}).items()}
