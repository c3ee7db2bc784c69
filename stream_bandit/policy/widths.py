"""Widths for a block of dense rows. Arrays are [candidate, row], and z is [row, column]."""

import math

import numpy as np

from stream_bandit.compiled import long_kernel
from stream_bandit.features.vocabulary import CONSTANT
from stream_bandit.model.entries import row_kernel
from stream_bandit.model.layout import Floats, Ints, Offsets, row_start
from stream_bandit.model.predict import prior_ceiling
from stream_bandit.policy.leads import CLEAR_LEAD
from stream_bandit.policy.sieve import Sieve, round_rows, sift
from stream_bandit.policy.tiles import Room, exact_widths


@long_kernel
def pair_forms(inverse: Floats, size: int, slots: Ints) -> Floats:
    """[candidate, pair]: the factor of each xᵢxⱼ in xᵀA⁻¹x."""
    forms = np.empty((len(slots), row_start(size - CONSTANT)))
    for k, slot in enumerate(slots):
        for i in range(CONSTANT, size):
            for j in range(CONSTANT, i + 1):
                entry = inverse[slot, row_start(i) + j]
                forms[k, row_start(i - CONSTANT) + j - CONSTANT] = entry if i == j else 2 * entry
    return forms


@long_kernel
def all_widths(forms: Floats, z: Floats, pairs: Floats, widths: Floats) -> None:
    """For a small model, where one product costs less than finding out which are needed.

    Here z is [column, row].
    """
    pair = 0
    for i in range(CONSTANT, len(z)):
        for j in range(CONSTANT, i + 1):
            for row in range(z.shape[1]):
                pairs[np.uint64(pair), row] = z[i, row] * z[j, row]
            pair += 1
    np.dot(forms, pairs, widths)
    for k in range(len(widths)):
        for row in range(z.shape[1]):
            widths[k, row] = math.sqrt(max(widths[k, row], 0.0))


@long_kernel
def highest_scores(
    ceilings: Floats,
    constants: tuple[float, Floats],
    z: Floats,
    means: Floats,
    worth: Floats,
    spread: float,
    squares: Floats,
    highest: Floats,
) -> None:
    """A ceiling on each score, for as many rows at a time as `squares` has.

    The last row of `ceilings` is the features' prior variance. `constants` are the constant's,
    and each candidate's ceiling for it.
    """
    stretch, up = len(squares), max(spread, 0.0)
    sums, priors, roots = np.empty((len(ceilings), stretch)), np.empty(stretch), np.empty(stretch)
    for start in range(0, len(z), stretch):
        first = np.uint64(min(start, len(z) - stretch))
        for row in range(np.uint64(stretch)):
            for column in range(z.shape[1]):
                squares[row, column] = z[first + row, column] * z[first + row, column]
        np.dot(ceilings, squares.T, sums)
        for row in range(stretch):
            priors[row], roots[row] = sums[-1, row] + constants[0], math.sqrt(sums[-1, row])
        for k in range(len(means)):
            value, constant = worth[k], constants[1][k]
            for row in range(np.uint64(stretch)):
                own, variance = sums[k, row], prior_ceiling(priors[row], roots[row], constant)
                reach = up * math.sqrt(variance if variance < own else own)
                highest[k, first + row] = value * (means[k, first + row] + reach)


@long_kernel
def needed_widths(
    inverse: Floats,
    slots: Ints,
    z: Floats,
    means: Floats,
    highest: Floats,
    worth: Floats,
    examples: Floats,
    spread: float,
    widths: Floats,
    sieve: Sieve,
    room: Room,
) -> None:
    """A candidate that cannot reach its row's favourite gets the width 0.

    The favourite is the one with examples whose score has the `highest` ceiling.
    """
    rows, up = len(z), max(spread, 0.0)
    favourites, bars = np.full(rows, -1), np.full(rows, -np.inf)
    for k in range(len(slots)):
        for row in range(rows):
            widths[k, row] = 0.0
        for row in range(rows if examples[k] else 0):
            score, best, favourite = highest[k, row], bars[row], favourites[row]
            favourites[row] = k if score > best else favourite
            bars[row] = score if score > best else best
    widths_of(inverse, slots, z, favourites, widths, room)
    for row, k in enumerate(favourites):
        if k >= 0:
            mean, reach = means[k, row], spread * widths[k, row]
            bars[row] = worth[k] * (mean + reach - CLEAR_LEAD * (abs(mean) + abs(reach)))
            highest[k, row] = math.nan  # it is done
    needing, enough = np.empty(rows, np.int64), np.zeros(rows)
    round_rows(z, sieve)
    for k in range(len(slots)):
        found = _within_reach(highest[k], bars, needing)
        for row in needing[: found if up > 0 else 0]:
            enough[row] = (bars[row] / worth[k] - means[k, row]) / up
        if found and up > 0:
            found = sift(inverse[slots[k]], sieve, needing[:found], enough, room)
        if found:
            exact_widths(inverse[slots[k]], z, needing[:found], widths[k], room)


@long_kernel
def widths_of(
    inverse: Floats, slots: Ints, z: Floats, places: Offsets, widths: Floats, room: Room
) -> None:
    """Set each row's width for the candidate in `places`, unless that is negative."""
    latest, earlier = np.full(len(slots), -1), np.empty(len(places), np.int64)
    for row, k in enumerate(places):
        if k >= 0:
            earlier[row], latest[k] = latest[k], row
    rows = np.empty(len(places), np.int64)
    for k in range(len(slots)):
        row, found = latest[k], 0
        while row >= 0:
            rows[found], row, found = row, earlier[row], found + 1
        if found:
            exact_widths(inverse[slots[k]], z, rows[:found], widths[k], room)


@row_kernel
def _within_reach(highest: Floats, bars: Floats, rows: Offsets) -> int:
    found = 0
    for row in range(len(bars)):
        rows[np.uint64(found)] = row
        found += highest[row] >= bars[row]
    return found
