"""The kernel that fills a page, slot by slot in reading order."""

import numpy as np

from stream_bandit.compiled import inner, long_kernel
from stream_bandit.model.layout import Floats, Offsets
from stream_bandit.policy.distribution import (
    CEILING,
    CHANCE,
    EXAMPLES,
    GIVEN_ROWS,
    MEAN,
    SCRATCH_ROWS,
    THOMPSON,
    WORTH,
    distribute_among,
    draw,
)
from stream_bandit.policy.thompson import forget, room_for_integral

#: In `picks`: a slot that is still to be drawn, or that stayed empty.
OPEN = -1


@inner
def _rate(
    given: Floats, best: Offsets, items: Offsets, taken: Offsets, columns: int, rating: Floats
) -> int:
    """Rate a shelf as the average slot of a row of its best free cards. Return their number."""
    mean, width, examples, worth, found = 0.0, 0.0, 0.0, 0.0, 0
    for entry in best:
        if found == columns:
            break
        if not taken[items[entry]]:
            mean += given[WORTH, entry] * given[MEAN, entry]
            width += given[WORTH, entry] * given[CEILING, entry]
            examples, worth = examples + given[EXAMPLES, entry], worth + given[WORTH, entry]
            found += 1
    rating[MEAN], rating[CEILING] = (mean / worth, width / worth) if worth > 0 else (0.0, 0.0)
    rating[EXAMPLES], rating[WORTH] = examples / max(found, 1), worth / columns
    return found


@inner
def _pick(among: Offsets, chances: Floats, wanted: int, position: int) -> tuple[int, float]:
    """Draw one of `among`, unless one is `wanted`. Return it with its chance."""
    if wanted == OPEN:
        k = draw(chances, len(among), position)
        return among[k], chances[k]
    for k in range(len(among)):
        if among[k] == wanted:
            return wanted, chances[k]
    return wanted, 0.0


@long_kernel
def fill_pages(
    rule: Floats,
    noise: float,
    given: Floats,
    starts: Offsets,
    items: Offsets,
    by_score: Offsets,
    picks: Offsets,
    position: int,
) -> tuple[Floats, int]:
    """Draw each OPEN pick. Return every pick's chance, and the next place in the random sequence.

    `picks[page, row]` is a shelf and then its cards' entries. Entries with the same number in
    `items` exclude each other. `by_score` lists each shelf's entries, best first.
    """
    shelves, columns = len(starts) - 1, picks.shape[2] - 1
    chances = np.zeros(picks.shape)
    scratch, among = np.empty((SCRATCH_ROWS, len(items))), np.empty(len(items), np.int64)
    ratings, chance = np.empty((GIVEN_ROWS, shelves)), scratch[CHANCE]
    last = room_for_integral(max(shelves, np.diff(starts).max()) if rule[THOMPSON] else 0)
    for page in range(len(picks)):
        taken, placed = np.zeros(len(items), np.int64), np.zeros(shelves, np.int64)
        for row in range(picks.shape[1]):
            slots, count = picks[page, row], 0
            for shelf in range(shelves):
                best = by_score[starts[shelf] : starts[shelf + 1]]
                if not placed[shelf] and _rate(
                    given, best, items, taken, columns, ratings[:, shelf]
                ):
                    among[count] = shelf
                    count += 1
            if count == 0:
                break
            forget(last)  # so that no row's chances depend on the cards above it
            distribute_among(rule, noise, ratings, among[:count], scratch, last)
            forget(last)
            shelf, chances[page, row, 0] = _pick(among[:count], chance, slots[0], position)
            slots[0], placed[shelf] = shelf, 1
            position += shelves > 1  # so that a list of one is drawn as `choose` draws
            for column in range(1, columns + 1):
                count = 0
                for entry in range(starts[shelf], starts[shelf + 1]):
                    among[count] = entry
                    count += 1 - taken[np.uint64(items[np.uint64(entry)])]
                if count == 0:
                    break
                distribute_among(rule, noise, given, among[:count], scratch, last)
                entry, chances[page, row, column] = _pick(
                    among[:count], chance, slots[column], position
                )
                slots[column], taken[items[entry]] = entry, 1
                position += 1
    return chances, position
