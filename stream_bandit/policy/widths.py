"""Means and widths for a block of dense rows, as matrix products. Arrays are [candidate, row]."""

import math

import numpy as np

from stream_bandit.compiled import long_kernel
from stream_bandit.features.vocabulary import CONSTANT
from stream_bandit.model.entries import row_kernel
from stream_bandit.model.layout import Floats, Ints, Offsets, row_start

#: A lead this large, relative to the score's terms, is far beyond what counts as a tie.
CLEAR_LEAD = 1e-9
_PANEL_COLUMNS = 64


def pair_forms(inverse: Floats, size: int, slots: Ints) -> Floats:
    """[candidate, pair]: the factor of each xᵢxⱼ in xᵀA⁻¹x."""
    high, low = np.add(np.tril_indices(size - CONSTANT), CONSTANT)
    forms: Floats = inverse[slots].take(high * (high + 1) // 2 + low, axis=1)
    return forms * np.where(high == low, 1.0, 2.0)


@long_kernel
def all_widths(forms: Floats, z: Floats, pairs: Floats, widths: Floats) -> None:
    """For a small model, where one product costs less than finding out which are needed."""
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
def needed_widths(
    inverse: Floats,
    slots: Ints,
    ceilings: Floats,
    z: Floats,
    means: Floats,
    worth: Floats,
    examples: Floats,
    spread: float,
    widths: Floats,
) -> None:
    """A candidate whose ceiling leaves it behind one that has examples gets the width 0."""
    np.dot(ceilings, z * z, widths)
    bars, needing = np.full(z.shape[1], -np.inf), np.empty(z.shape[1] + 1, np.int64)
    up, down = max(spread, 0.0), min(spread, 0.0)
    for k in range(len(slots)):
        for row in range(len(bars)):
            widths[k, row] = math.sqrt(widths[k, row])
        value = worth[k]
        for row in range(len(bars) if examples[k] else 0):
            rounding = CLEAR_LEAD * (abs(means[k, row]) + (up - down) * widths[k, row])
            lowest = value * (means[k, row] + down * widths[k, row] - rounding)
            bars[row] = lowest if lowest > bars[row] else bars[row]
    for k in range(len(slots)):
        found = _within_reach(means[k], widths[k], worth[k], up, bars, needing)
        if found:
            exact_widths(inverse[slots[k]], z, needing[:found], widths[k])


@row_kernel
def _within_reach(
    means: Floats, widths: Floats, value: float, up: float, bars: Floats, rows: Offsets
) -> int:
    """List the rows in which a candidate's ceiling reaches the bar, and clear its ceilings."""
    for row in range(len(bars)):
        widths[row] = 0.0 if value * (means[row] + up * widths[row]) < bars[row] else 1.0
    found = 0
    for row in range(len(bars)):
        rows[np.uint64(found)] = row
        found += widths[row] != 0
    return found


@long_kernel
def exact_widths(inverse: Floats, z: Floats, rows: Offsets, widths: Floats) -> None:
    """√(xᵀA⁻¹x) of one action for these rows. Going by panels skips the upper triangle."""
    size, count = len(z), len(rows)
    x, totals = np.empty((size, count)), np.zeros(count)
    for i in range(size):
        for at in range(count):
            x[i, at] = z[i, np.uint64(rows[at])]
    for top in range(0, size, _PANEL_COLUMNS):
        end = min(top + _PANEL_COLUMNS, size)
        panel = np.zeros((end - top, end))
        for i in range(end - top):
            start = row_start(top + i)
            for j in range(top + i):
                panel[i, j] = 2 * inverse[np.uint64(start + j)]
            panel[i, top + i] = inverse[start + top + i]
        images = np.dot(panel, x[:end])
        for i in range(end - top):
            for at in range(count):
                totals[at] += images[i, at] * x[np.uint64(top + i), at]
    for at in range(count):
        widths[np.uint64(rows[at])] = math.sqrt(max(totals[at], 0.0))
