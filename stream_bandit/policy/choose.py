"""Kernels that choose: the exact distribution over the candidates, then one draw from it."""

import math
from typing import Any

import numpy as np

from stream_bandit.compiled import inner, kernel, long_kernel
from stream_bandit.features.vocabulary import FIRST_FEATURE
from stream_bandit.model.bundle import Bundle
from stream_bandit.model.layout import (
    CHECK_AT_WEAR,
    COUNT,
    NOISE,
    THETA,
    WEAR,
    Floats,
    Ints,
    Offsets,
    gather,
)
from stream_bandit.model.predict import means_and_ceilings, pair_up, unseen_variance, width
from stream_bandit.policy.thompson import REACH, win_chances

# Entries of a `Rule` as an array.
_SPREAD, _FLOOR, _THOMPSON, _CAPS_NEWCOMERS, _TRIAL = range(5)
# Rows of the scratch array, which has a column for each candidate.
CHANCE, _MEAN, _CEILING, _WIDTH, _WORTH, _HIGHEST, _KEPT, _CLAIM = range(8)
SCRATCH_ROWS = 8
WORN, INVALID = -1, -2
# Together, candidates with no examples get at most this, or their even share if that is more.
NEWCOMER_SHARE = 0.1
# A candidate is on trial while it is within this many standard errors of the best mean.
TRIAL_REACH = 3.0
# Scores this close, relative to their terms, differ only by rounding.
_TIE = 1e-11


@inner
def _uniform(position: int) -> float:
    """The number at `position` in the SplitMix64 sequence, in [0, 1)."""
    bits = np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inner
def _draw(chances: Floats, count: int, position: int) -> int:
    left, last = _uniform(position), 0
    for k in range(count):
        if chances[k] > 0:
            left, last = left - chances[k], k
            if left < 0:
                break
    return last


@inner
def _contest(
    inverse: Floats,
    actions: Ints,
    positions: Offsets,
    factors: Floats,
    unseen: float,
    spread: float,
    thompson: bool,
    scratch: Floats,
) -> None:
    """Set each candidate's chance of the highest score. One with a mean of NaN stays out.

    A width is the costly part, so it is computed only for a candidate whose ceiling could win.
    """
    count = len(actions)
    chance, mean, widths = scratch[CHANCE], scratch[_MEAN], scratch[_WIDTH]
    ceiling, worth, highest = scratch[_CEILING], scratch[_WORTH], scratch[_HIGHEST]
    up, down = (REACH * spread, -REACH * spread) if thompson else (spread, spread)
    for k in range(count):
        chance[k] = 0.0
        highest[k] = worth[k] * (mean[k] + max(up, 0.0) * math.sqrt(ceiling[k] + unseen))
    favourite, bar = 0, -np.inf
    for k in range(count):
        if highest[k] > bar:
            favourite, bar = k, highest[k]
    bar = -np.inf
    for turn in range(-1, count):
        k = favourite if turn < 0 else turn
        if highest[k] >= bar and turn != favourite:
            widths[k] = width(inverse[actions[k]], positions, factors, unseen)
            highest[k] = worth[k] * (mean[k] + up * widths[k])
            rounding = _TIE * (abs(mean[k]) + abs(down) * widths[k])
            bar = max(bar, worth[k] * (mean[k] + down * widths[k] - rounding))
    contenders, found = np.empty(count, np.int64), 0
    for k in range(count):
        if highest[k] >= bar:
            contenders[found] = k
            found += 1
    if not thompson or found == 1:
        for i in range(found):
            chance[contenders[i]] = 1 / found
        return
    centres, deviations = np.empty(found), np.empty(found)
    for i in range(found):
        k = contenders[i]
        centres[i], deviation = worth[k] * mean[k], worth[k] * spread * widths[k]
        deviations[i] = deviation if deviation > _TIE * abs(centres[i]) else 0.0
    chances = win_chances(centres, deviations)
    for i in range(found):
        chance[contenders[i]] = chances[i]


@inner
def _set_newcomers_aside(ledger: Floats, actions: Ints, scratch: Floats) -> float:
    """If candidates with no examples have too much, cut it down. Return what was taken away."""
    newcomers, share = 0, 0.0
    for k in range(len(actions)):
        if ledger[actions[k], COUNT] == 0:
            newcomers, share = newcomers + 1, share + scratch[CHANCE, k]
    cap = max(NEWCOMER_SHARE, newcomers / len(actions))
    if share <= cap or newcomers == len(actions):
        return 0.0
    for k in range(len(actions)):
        scratch[_KEPT, k] = scratch[CHANCE, k]
        if ledger[actions[k], COUNT] == 0:
            scratch[_KEPT, k] *= cap / share
            scratch[_MEAN, k] = math.nan
    return share - cap


@inner
def _claim_trials(ledger: Floats, actions: Ints, noise: float, scratch: Floats) -> float:
    """Give a claim of 1/n to each candidate that n examples cannot rule out. Return their sum.

    Counts stand in for widths: they cost nothing, and a confident prior cannot shrink them.
    """
    mean, worth, best, total = scratch[_MEAN], scratch[_WORTH], -np.inf, 0.0
    for k in range(len(actions)):
        best = max(best, worth[k] * mean[k])
    for k in range(len(actions)):
        examples = ledger[actions[k], COUNT] + 1
        gap, reach = best - worth[k] * mean[k], worth[k] * TRIAL_REACH * noise
        scratch[_CLAIM, k] = 1 / examples if gap * gap * examples <= reach * reach else 0.0
        total += scratch[_CLAIM, k]
    return total


@kernel
def _choose(
    inverse: Floats,
    table: Floats,
    ledger: Floats,
    stats: Floats,
    meter: Floats,
    rule: Floats,
    actions: Ints,
    worth: Floats,
    scratch: Floats,
    columns: Ints,
    values: Floats,
    start: int,
    stop: int,
    position: int,
) -> tuple[int, float, float]:
    """Return the chosen place among `actions` (or WORN or INVALID), its propensity and its score.

    `worth` is empty or has a value for each candidate. The distribution is left in `scratch`.
    """
    count, everyone = len(actions), True
    for k in range(count):
        if not ledger[actions[k], WEAR] < CHECK_AT_WEAR:
            return WORN, 0.0, 0.0
        everyone &= actions[k] == k
        scratch[_WORTH, k] = worth[k] if len(worth) else 1.0
    unseen = unseen_variance(stats, meter, columns, values, start, stop)
    if math.isnan(unseen):
        return INVALID, 0.0, 0.0
    room = stop - start + FIRST_FEATURE
    index, z = np.empty(room, np.int32), np.empty(room)
    entries = gather(columns, values, start, stop, 0.0, index, z)
    means_and_ceilings(
        table, actions, everyone, index, z, entries, scratch[_MEAN], scratch[_CEILING]
    )
    positions, factors = pair_up(index, z, entries)
    spread, chance = rule[_SPREAD] * meter[NOISE], scratch[CHANCE]
    freed, trial = 0.0, rule[_TRIAL]
    claims = _claim_trials(ledger, actions, meter[NOISE], scratch) if trial > 0 else 0.0
    while True:
        _contest(inverse, actions, positions, factors, unseen, spread, rule[_THOMPSON] > 0, scratch)
        if freed > 0 or not rule[_CAPS_NEWCOMERS]:
            break
        freed = _set_newcomers_aside(ledger, actions, scratch)
        if freed == 0:
            break
    kept, even, total = 1 - rule[_FLOOR], rule[_FLOOR] / count, 0.0
    for k in range(count):
        share = scratch[_KEPT, k] + freed * chance[k] if freed > 0 else chance[k]
        if claims > 0:
            share += trial * (scratch[_CLAIM, k] / claims - share)
        chance[k] = kept * share + even
        total += chance[k]
    if not abs(total - 1) < 1e-9:  # scores that overflowed rank nothing
        for k in range(count):
            chance[k] = 1 / count
    k = _draw(chance, count, position)
    mean = 0.0
    for i in range(1, entries):
        mean += z[i] * table[THETA, index[i], actions[k]]
    bound = mean + spread * width(inverse[actions[k]], positions, factors, unseen)
    return k, chance[k], scratch[_WORTH, k] * bound


@kernel
def choose_one(
    bundle: Bundle, actions: Ints, worth: Floats, length: int, position: int
) -> tuple[int, float, float]:
    _, inverse, table, ledger, stats, meter, columns, values, rule, scratch = bundle.arrays
    start: Any = np.int64(0)  # a literal would compile the kernel a second time
    return _choose(
        inverse,
        table,
        ledger,
        stats,
        meter,
        rule,
        actions,
        worth,
        scratch,
        columns,
        values,
        start,
        length,
        position,
    )


@long_kernel
def choose_rows(
    inverse: Floats,
    table: Floats,
    ledger: Floats,
    stats: Floats,
    meter: Floats,
    rule: Floats,
    actions: Ints,
    worth: Floats,
    scratch: Floats,
    columns: Ints,
    values: Floats,
    starts: Offsets,
    position: int,
) -> tuple[Offsets, Floats, Floats]:
    rows = len(starts) - 1
    places, propensities, scores = np.empty(rows, np.int64), np.empty(rows), np.empty(rows)
    for row in range(rows):
        places[row], propensities[row], scores[row] = _choose(
            inverse,
            table,
            ledger,
            stats,
            meter,
            rule,
            actions,
            worth,
            scratch,
            columns,
            values,
            starts[row],
            starts[row + 1],
            position + row,
        )
    return places, propensities, scores
