"""`choose` for many dense rows, with the means and widths of a block of them as matrix products."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import long_kernel
from stream_bandit.features.vocabulary import CONSTANT
from stream_bandit.model.entries import Entries, row_kernel, write_row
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

#: With fewer rows, copying the candidates' inverses costs more than the products save.
FEWEST_ROWS = 256
_BLOCK_ROWS = 128
_PANEL_PAIRS = 384
# A lead this large, relative to the score's terms, is far beyond what counts as a tie.
_CLEAR_LEAD = 1e-9
# In multiplications of a product: what a row costs on its own, and each pair of each width there.
_ROW_COST, _PAIR_COST = 16_000, 12
_PROBES = 16


def products_pay(arrays: Arrays, size: int, rule: Floats, slots: Ints, entries: Entries) -> bool:
    """Whether all widths by BLAS cost less than one by one those that their ceilings leave in."""
    if Rule._make(rule).thompson:  # its chances would differ from `choose`'s in their last digits
        return False
    z = np.zeros((size, _PROBES))
    _write_block(*entries, 0, _PROBES, size, z.ravel())
    theta, ceilings = arrays.table[[THETA, CEILINGS], :size][:, :, slots]
    with np.errstate(all="ignore"):
        means = z.T @ theta
        reach = abs(rule[SPREAD]) * arrays.meter[NOISE] * np.sqrt((z * z).T @ ceilings)
        needed = np.count_nonzero(means + reach >= means.max(axis=1, keepdims=True)) / _PROBES
    pairs_set = packed_size(int(np.count_nonzero(z)) // _PROBES + 1)
    return bool(len(slots) * packed_size(size) < _ROW_COST + _PAIR_COST * pairs_set * (needed + 2))


def all_set(arrays: Arrays, columns: Ints) -> bool:
    """Whether examples have set all of these columns, so that the inverses hold all variance."""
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
    """As `choose_rows`, for columns that are `all_set`."""
    given = np.zeros((GIVEN_ROWS, len(slots)))
    given[EXAMPLES], given[WORTH] = arrays.ledger[slots, COUNT], worth if len(worth) else 1.0
    theta = np.ascontiguousarray(arrays.table[THETA, :size][:, slots].T)
    high, low = np.add(np.tril_indices(size - CONSTANT), CONSTANT)
    forms = arrays.inverse[slots].take(high * (high + 1) // 2 + low, axis=1).T.copy()
    forms[high != low] *= 2  # in xᵀA⁻¹x each pair off the diagonal counts twice
    noise, named = float(arrays.meter[NOISE]), Rule._make(rule)
    # Under a plain rule, a clear lead fixes all chances. This says who may take that shortcut.
    plain = np.full(len(slots), not named.trial)
    if named.caps_newcomers:
        plain &= given[EXAMPLES] > 0
    model = theta, forms, rule, noise, given, plain, *_clear_chances(rule, len(slots))
    drawn = np.empty(rows, np.int64), np.empty(rows), np.empty(rows)
    _choose_blocks(*model, *entries, position, *drawn)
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
def _variances(forms: Floats, z: Floats, pairs: Floats, variances: Floats, part: Floats) -> None:
    """variances[candidate, row] = xᵀA⁻¹x, from a panel of the products xᵢxⱼ at a time."""
    done = filled = 0
    for i in range(CONSTANT, len(z)):
        for j in range(CONSTANT, i + 1):
            for row in range(_BLOCK_ROWS):
                pairs[np.uint64(filled), row] = z[i, row] * z[j, row]
            filled += 1
            if filled == len(pairs) or done + filled == len(forms):
                np.dot(forms[done : done + filled].T, pairs[:filled], part if done else variances)
                for k in range(len(part) if done else 0):
                    for row in range(_BLOCK_ROWS):
                        variances[k, row] += part[k, row]
                done, filled = done + filled, 0


@long_kernel
def _rank(
    means: Floats, widths: Floats, worth: Floats, spread: float, leaders: Offsets, tops: Floats
) -> None:
    """Turn variances into widths. Note each row's leader, its score and the next best score."""
    for row in range(_BLOCK_ROWS):
        leaders[row], tops[0, row], tops[1, row] = 0, -np.inf, -np.inf
    for k in range(len(means)):
        for row in range(_BLOCK_ROWS):
            widths[k, row] = math.sqrt(max(widths[k, row], 0.0))
        value = worth[k]
        for row in range(_BLOCK_ROWS):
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
        if plain[k] and tops[0, row] - tops[1, row] > _CLEAR_LEAD * terms:
            trailing, chances[k] = chances[k], leading
            places[row] = draw(chances, len(chances), position + row)
            propensities[row], chances[k] = chances[np.uint64(places[row])], trailing


@long_kernel
def _choose_blocks(
    theta: Floats,
    forms: Floats,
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
    z, pairs = np.zeros((size, _BLOCK_ROWS)), np.empty((_PANEL_PAIRS, _BLOCK_ROWS))
    means, widths = np.empty((count, _BLOCK_ROWS)), np.empty((count, _BLOCK_ROWS))
    leaders, tops = np.empty(_BLOCK_ROWS, np.int64), np.empty((2, _BLOCK_ROWS))
    scratch, everyone = np.empty((SCRATCH_ROWS, count)), np.arange(count)
    chances, clear = scratch[CHANCE], np.full(count, trailing)
    for first in range(0, len(places), _BLOCK_ROWS):
        rows = min(_BLOCK_ROWS, len(places) - first)
        _write_block(columns, values, starts, first, rows, size, z.ravel())
        _variances(forms, z, pairs, widths, means)
        np.dot(theta, z, means)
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
            bound = means[drawn, row] + spread * widths[drawn, row]
            scores[np.uint64(first + row)] = worth[drawn] * bound
