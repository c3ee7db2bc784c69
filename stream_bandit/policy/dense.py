"""`choose` for many dense rows, with the means and widths of a block of them as matrix products."""

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import long_kernel
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.vocabulary import CONSTANT
from stream_bandit.model.entries import Entries, is_dense, row_kernel, write_row
from stream_bandit.model.layout import CEILING as CEILINGS
from stream_bandit.model.layout import (
    COUNT,
    NOISE,
    PRIOR_VARIANCE,
    THETA,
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
from stream_bandit.policy.widths import (
    CLEAR_LEAD,
    all_widths,
    exact_widths,
    needed_widths,
    pair_forms,
)

_FEWEST_ROWS = 256
# Up to this many candidates times pairs of columns, all widths are computed.
_SMALL_MODEL = 4_000
_SHORT_BLOCK, _LONG_BLOCK, _BLOCK_CELLS = 128, 1_032, 2**19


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
    forms, block = np.empty((0, 0)), min(max(_BLOCK_CELLS // len(slots), 8), _LONG_BLOCK, rows)
    if len(slots) * packed_size(size) <= _SMALL_MODEL:
        forms, block = pair_forms(arrays.inverse, size, slots), _SHORT_BLOCK
    noise, named = float(arrays.meter[NOISE]), Rule._make(rule)
    # Under a plain rule, a clear lead fixes all chances. This says who may take that shortcut.
    plain = np.full(len(slots), not named.trial)
    if named.caps_newcomers:
        plain &= given[EXAMPLES] > 0
    model = arrays.inverse, slots, theta, ceilings, forms, block
    policy = rule, noise, given, plain, *_clear_chances(rule, len(slots))
    drawn = np.empty(rows, np.int64), np.empty(rows), np.empty(rows)
    _choose_blocks(*model, *policy, *entries, position, *drawn)
    return drawn


def _clear_chances(rule: Floats, count: int) -> tuple[float, float]:
    """The chance of a clear leader, and that of each other candidate."""
    given, scratch = np.zeros((GIVEN_ROWS, count)), np.empty((SCRATCH_ROWS, count))
    given[MEAN, 0] = given[EXAMPLES] = given[WORTH] = 1.0
    distribute_among(rule, 1.0, given, np.arange(count), scratch)
    return scratch[CHANCE, 0], scratch[CHANCE, -1]


@row_kernel
def _write_block(
    columns: Ints, values: Floats, starts: Offsets, first: int, count: int, size: int, z: Floats
) -> None:
    """z[column, row], flattened."""
    step = len(z) // size
    for row in range(count):
        z[np.uint64(CONSTANT * step + row)] = 1.0
        write_row(columns, values, starts, first + row, size, z, row, step)


@long_kernel
def _rank(
    means: Floats, widths: Floats, worth: Floats, spread: float, leaders: Offsets, tops: Floats
) -> None:
    """Note each row's leader, its score and the next best score."""
    for row in range(len(leaders)):
        leaders[row], tops[0, row], tops[1, row] = 0, -np.inf, -np.inf
    for k in range(len(means)):
        value = worth[k]
        for row in range(len(leaders)):
            score = value * (means[k, row] + spread * widths[k, row])
            best, second, leader = tops[0, row], tops[1, row], leaders[row]
            beaten = best if score > best else score
            tops[0, row] = score if score > best else best
            tops[1, row] = beaten if beaten > second else second
            leaders[row] = k if score > best else leader


@row_kernel
def _draw_clear(
    means: Floats,
    widths: Floats,
    worth: Floats,
    spread: float,
    leaders: Offsets,
    tops: Floats,
    plain: NDArray[np.bool_],
    leading: float,
    chances: Floats,
    position: int,
    places: Offsets,
    propensities: Floats,
) -> None:
    """`chances` are all that of a trailing candidate. A row without a clear leader gets -1."""
    for row in range(len(places)):
        k, places[row] = np.uint64(leaders[row]), -1
        terms = worth[k] * (abs(means[k, row]) + abs(spread) * widths[k, row])
        if plain[k] and tops[0, row] - tops[1, row] > CLEAR_LEAD * terms:
            trailing, chances[k] = chances[k], leading
            places[row] = draw(chances, len(chances), position + row)
            propensities[row], chances[k] = chances[np.uint64(places[row])], trailing


@long_kernel
def _choose_blocks(
    inverse: Floats,
    slots: Ints,
    theta: Floats,
    ceilings: Floats,
    forms: Floats,
    block: int,
    rule: Floats,
    noise: float,
    given: Floats,
    plain: NDArray[np.bool_],
    leading: float,
    trailing: float,
    columns: Ints,
    values: Floats,
    starts: Offsets,
    position: int,
    places: Offsets,
    propensities: Floats,
    scores: Floats,
) -> None:
    (count, size), spread, worth = theta.shape, rule[SPREAD] * noise, given[WORTH]
    z, pairs = np.zeros((size, block)), np.empty((forms.shape[1], block))
    means, widths = np.empty((count, block)), np.empty((count, block))
    leaders, tops = np.empty(block, np.int64), np.empty((2, block))
    scratch, everyone = np.empty((SCRATCH_ROWS, count)), np.arange(count)
    chances, clear = scratch[CHANCE], np.full(count, trailing)
    for first in range(0, len(places), block):
        rows = min(block, len(places) - first)
        _write_block(columns, values, starts, first, rows, size, z.ravel())
        np.dot(theta, z, means)
        if len(forms):
            all_widths(forms, z, pairs, widths)
        else:
            needed_widths(
                inverse, slots, ceilings, z, means, worth, given[EXAMPLES], spread, widths
            )
        _rank(means, widths, worth, spread, leaders, tops)
        chosen, chance = places[first : first + rows], propensities[first : first + rows]
        ranks = means, widths, worth, spread, leaders, tops
        _draw_clear(*ranks, plain, leading, clear, position + first, chosen, chance)
        for row in range(rows):
            if chosen[row] < 0:
                for k in range(count):
                    given[MEAN, k], given[CEILING, k] = means[k, row], widths[k, row]
                distribute_among(rule, noise, given, everyone, scratch)
                chosen[row] = draw(chances, count, position + first + row)
                chance[row] = chances[chosen[row]]
        for row in range(rows):
            drawn = np.uint64(chosen[row])
            if widths[drawn, row] == 0:  # drawn by the floor or for a trial
                exact_widths(inverse[slots[drawn]], z, np.full(1, row), widths[drawn])
            bound = means[drawn, row] + spread * widths[drawn, row]
            scores[np.uint64(first + row)] = worth[drawn] * bound
