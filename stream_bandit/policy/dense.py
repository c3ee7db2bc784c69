"""`choose` for many dense rows, a block of them at a time."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import long_kernel
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE
from stream_bandit.model.entries import Entries, is_dense, row_kernel, write_row
from stream_bandit.model.layout import CEILING as CEILINGS
from stream_bandit.model.layout import (
    COUNT,
    MIN_MAGNITUDE,
    NOISE,
    PRIOR_VARIANCE,
    THETA,
    TIGHT_CEILING,
    Arrays,
    Floats,
    Ints,
    Offsets,
    packed_size,
)
from stream_bandit.policy.dial import Rule
from stream_bandit.policy.distribution import (
    CEILING,
    CHANCE,
    EXAMPLES,
    GIVEN_ROWS,
    MEAN,
    SCRATCH_ROWS,
    SPREAD,
    WORTH,
    distribute_among,
    draw,
)
from stream_bandit.policy.leads import TOP_ROWS, draw_clear, find_leaders
from stream_bandit.policy.sieve import Sieve, make_sieve
from stream_bandit.policy.tiles import make_room
from stream_bandit.policy.widths import (
    all_widths,
    highest_scores,
    needed_widths,
    pair_forms,
    widths_of,
)

_FEWEST_ROWS = 256
# Up to this many candidates times pairs of columns, all widths are computed.
_SMALL_MODEL = 4_000
# A small model's block stays in the first cache. Another's gives each action many rows.
_SHORT_BLOCK, _SHORT_CELLS = 128, 2**12
_LONG_BLOCK, _LONG_CELLS = 2_056, 2**19
# A block reads each inverse anew, so it is longer where those are large.
_ROWS_TO_A_COLUMN, _MOST_VALUES, _CACHED_SQUARES = 8, 2**21, 2**15


def suits(arrays: Arrays, size: int, rule: Floats, contexts: ContextBatch, columns: Ints) -> bool:
    """Examples must have set all of the names' `columns`, so that the inverses hold all variance.

    Thompson's chances would differ from those of `choose` in their last digits.
    """
    if len(contexts) < _FEWEST_ROWS or Rule._make(rule).thompson or not is_dense(contexts, size):
        return False
    return bool((columns >= 0).all() and arrays.stats[PRIOR_VARIANCE, columns].all())


def choose_dense(
    arrays: Arrays,
    size: int,
    rule: Floats,
    slots: Ints,
    worth: Floats,
    entries: Entries,
    rows: int,
    position: int,
) -> tuple[Offsets, Floats, Floats]:
    """As `choose_rows`, where it `suits`."""
    given = np.zeros((GIVEN_ROWS, len(slots)))
    given[EXAMPLES], given[WORTH] = arrays.ledger[slots, COUNT], worth if len(worth) else 1.0
    theta, ceilings = (arrays.table[plane, :size].T.take(slots, 0) for plane in (THETA, CEILINGS))
    ceilings = np.vstack([ceilings, arrays.stats[PRIOR_VARIANCE, :size]])
    ceilings[-1, CONSTANT] = 0.0
    constants = arrays.stats[PRIOR_VARIANCE, CONSTANT], arrays.table[TIGHT_CEILING, CONSTANT, slots]
    small = len(slots) * packed_size(size) <= _SMALL_MODEL
    forms = pair_forms(arrays.inverse, size, slots) if small else np.empty((0, 0))
    noise, named = float(arrays.meter[NOISE]), Rule._make(rule)
    # Under a plain rule, a clear lead fixes all chances. This says who may take that shortcut.
    plain = np.full(len(slots), not named.trial)
    if named.caps_newcomers:
        plain &= given[EXAMPLES] > 0
    room = _block_arrays(forms, len(slots), size, rows)
    sieve = make_sieve(arrays.stats[PRIOR_VARIANCE, :size], len(room[0]))
    model = arrays.inverse, slots, theta, ceilings, constants, forms, *room, sieve
    policy = rule, noise, given, plain, *_clear_chances(rule, len(slots))
    drawn = np.empty(rows, np.int64), np.empty(rows), np.empty(rows)
    _choose_blocks(*model, *policy, entries, position, *drawn)
    return drawn


def _block_arrays(forms: Floats, count: int, size: int, rows: int) -> tuple[Floats, Floats]:
    """Room for a block's z, and for products of its entries: all pairs, or else some squares."""
    if len(forms):
        pairs = forms.shape[1]
        block = max(_SHORT_CELLS // (2 * count + size + pairs) // 32 * 32, _SHORT_BLOCK)
        return np.zeros((size, block)), np.empty((pairs, block))
    wanted = max(_LONG_BLOCK, _ROWS_TO_A_COLUMN * size)
    blocks = math.ceil(rows / max(min(wanted, _LONG_CELLS // count, _MOST_VALUES // size), 8))
    block = math.ceil(rows / blocks)
    stretch = math.ceil(block / math.ceil(block * size / _CACHED_SQUARES))
    # NumPy asks for huge pages, which spares thousands of faults; numba does not.
    both = np.zeros((block + stretch, size))
    return both[:block], both[block:]


def _clear_chances(rule: Floats, count: int) -> tuple[float, float]:
    """The chance of a clear leader, and that of each other candidate."""
    given, scratch = np.zeros((GIVEN_ROWS, count)), np.empty((SCRATCH_ROWS, count))
    given[MEAN, 0] = given[EXAMPLES] = given[WORTH] = 1.0
    distribute_among(rule, 1.0, given, np.arange(count), scratch)
    return scratch[CHANCE, 0], scratch[CHANCE, -1]


@row_kernel
def _write_block(entries: Entries, first: int, count: int, z: Floats, by_column: bool) -> None:
    """z is [column, row] or [row, column]."""
    columns, values, starts = entries
    size = z.shape[0 if by_column else 1]
    row_step, step = (1, z.shape[1]) if by_column else (size, 1)
    flat = z.reshape(z.size)
    for row in range(count):
        flat[np.uint64(row * row_step + CONSTANT * step)] = 1.0
    if by_column and not len(starts):  # short rows would be mostly the ends of their loops
        features = size - FIRST_FEATURE
        for feature in range(features):
            for row in range(count):
                value = values[np.uint64((first + row) * features + feature)]
                z[FIRST_FEATURE + feature, row] = value if abs(value) >= MIN_MAGNITUDE else 0.0
        return
    for row in range(count):
        write_row(columns, values, starts, first + row, size, flat, row * row_step, step)


@long_kernel
def _choose_blocks(
    inverse: Floats,
    slots: Ints,
    theta: Floats,
    ceilings: Floats,
    constants: tuple[float, Floats],
    forms: Floats,
    z: Floats,
    products: Floats,
    sieve: Sieve,
    rule: Floats,
    noise: float,
    given: Floats,
    plain: NDArray[np.bool_],
    leading: float,
    trailing: float,
    entries: Entries,
    position: int,
    places: Offsets,
    propensities: Floats,
    scores: Floats,
) -> None:
    (count, size), spread, worth = theta.shape, rule[SPREAD] * noise, given[WORTH]
    small = len(forms) > 0
    block = z.shape[1 if small else 0]
    means, widths = np.empty((count, block)), np.empty((count, block))
    highest, tops = np.empty((count, block)), np.empty((TOP_ROWS, block))
    leaders = np.empty(block, np.int64)
    scratch, everyone = np.empty((SCRATCH_ROWS, count)), np.arange(count)
    chances, others, room = scratch[CHANCE], np.empty(block, np.int64), make_room(size)
    for first in range(0, len(places), block):
        rows = min(block, len(places) - first)
        _write_block(entries, first, rows, z, small)
        if small:
            np.dot(theta, z, means)
            all_widths(forms, z, products, widths)
        else:
            np.dot(theta, z.T, means)
            highest_scores(ceilings, constants, z, means, worth, spread, products, highest)
            scoring = means, highest, worth, given[EXAMPLES], spread
            needed_widths(inverse, slots, z, *scoring, widths, sieve, room)
        find_leaders(means, widths, worth, spread, plain, leaders, tops)
        own = slice(first, first + rows)
        chosen, chance, score = places[own], propensities[own], scores[own]
        odds = count, leading, trailing, position + first
        draw_clear(leaders, tops, *odds, chosen, chance, score)
        found = 0
        for row in range(rows):
            if chosen[row] != leaders[row]:
                others[found] = row
                found += 1
        for row in others[:found]:
            if chosen[row] < 0:
                for k in range(count):
                    given[MEAN, k], given[CEILING, k] = means[k, row], widths[k, row]
                distribute_among(rule, noise, given, everyone, scratch)
                chosen[row] = draw(chances, count, position + first + row)
                chance[row] = chances[chosen[row]]
        if not small:  # the floor or a trial may draw a candidate whose width was skipped
            for row in range(rows):
                leaders[row] = chosen[row] if widths[chosen[row], row] == 0 else -1
            widths_of(inverse, slots, z, leaders[:rows], widths, room)
        for row in others[:found]:
            k = chosen[row]
            score[row] = worth[k] * (means[k, row] + spread * widths[k, row])
