"""The exact distribution over some candidates, and one draw from it, for every reward model."""

import math

import numpy as np

from stream_bandit.compiled import inner, kernel
from stream_bandit.model.layout import Floats, Offsets
from stream_bandit.model.predict import Query, candidate_width, sparse_widths
from stream_bandit.policy.thompson import REACH, Integral, win_chances

# Entries of a `Rule` as an array.
SPREAD, _FLOOR, THOMPSON, _CAPS_NEWCOMERS, _TRIAL = range(5)
# Rows of the scratch array, which has a column for each candidate. The first four are given.
MEAN, CEILING, EXAMPLES, WORTH, CHANCE, WIDTH, _HIGHEST, _KEPT, _CLAIM = range(9)
GIVEN_ROWS, SCRATCH_ROWS = 4, 9
# Together, candidates with no examples get at most this, or their even share if that is more.
NEWCOMER_SHARE = 0.1
# A candidate is on trial while it is within this many standard errors of the best mean.
TRIAL_REACH = 3.0
# Scores this close, relative to their terms, differ only by rounding.
_TIE = 1e-11

#: What the ridge model needs to compute a width. With None, each ceiling is the width itself.
Lazy = Query | None


@inner
def uniform(position: int) -> float:
    """The number at `position` in the SplitMix64 sequence, in [0, 1)."""
    bits = np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inner
def draw(chances: Floats, count: int, position: int) -> int:
    left, last = uniform(position), 0
    for k in range(count):
        if chances[k] > 0:
            left, last = left - chances[k], k
            if left < 0:
                break
    return last


@inner
def _in_reach(highest: Floats, count: int, bar: float) -> Offsets:
    among, found = np.empty(count, np.int64), 0
    for k in range(count):
        among[found] = k
        found += highest[k] >= bar
    return among[:found]


@inner
def _contest(
    spread: float, thompson: bool, scratch: Floats, count: int, lazy: Lazy, kept: Integral | None
) -> None:
    """Set each candidate's chance of the highest score. One with a mean of NaN stays out.

    A width is the costly part, so it is computed only for a candidate whose ceiling could win.
    The others are left as NaN.
    """
    chance, mean, widths = scratch[CHANCE], scratch[MEAN], scratch[WIDTH]
    ceiling, worth, highest = scratch[CEILING], scratch[WORTH], scratch[_HIGHEST]
    up, down = (REACH * spread, -REACH * spread) if thompson else (spread, spread)
    for k in range(count):
        chance[k], widths[k] = 0.0, math.nan
        highest[k] = worth[k] * (mean[k] + max(up, 0.0) * ceiling[k])
    favourite, bar = 0, -np.inf
    for k in range(count):
        if highest[k] > bar:
            favourite, bar = k, highest[k]
    bar = -np.inf
    for turn in range(-1, count):
        k = favourite if turn < 0 else turn
        if lazy is not None and thompson and turn == 0 and len(lazy[2]) == len(lazy[3]):
            # Later candidates seldom raise Thompson's bar, so all in reach will be needed.
            sparse_widths(lazy, _in_reach(highest, count, bar), widths)
        if highest[k] >= bar and turn != favourite:
            if lazy is None:
                widths[k] = ceiling[k]
            elif math.isnan(widths[k]):
                enough = (bar / worth[k] - mean[k]) / up if up > 0 else 0.0
                own = candidate_width(lazy, k, enough)
                if own < enough:
                    highest[k] = math.nan
                    continue
                widths[k] = own
            highest[k] = worth[k] * (mean[k] + up * widths[k])
            rounding = _TIE * (abs(mean[k]) + abs(down) * widths[k])
            bar = max(bar, worth[k] * (mean[k] + down * widths[k] - rounding))
    found = 0
    for k in range(count):
        found += highest[k] >= bar
    if not thompson or found <= 1:
        for k in range(count):
            chance[k] = 1 / found if highest[k] >= bar else 0.0
        return
    contenders = _in_reach(highest, count, bar)
    centres, deviations = np.empty(found), np.empty(found)
    for i in range(found):
        k = contenders[i]
        centres[i], deviation = worth[k] * mean[k], worth[k] * spread * widths[k]
        deviations[i] = deviation if deviation > _TIE * abs(centres[i]) else 0.0
    chances = win_chances(centres, deviations, kept)
    for i in range(found):
        chance[contenders[i]] = chances[i]


@inner
def _set_newcomers_aside(scratch: Floats, count: int) -> float:
    """If candidates with no examples have too much, cut it down. Return what was taken away."""
    newcomers, share = 0, 0.0
    for k in range(count):
        if scratch[EXAMPLES, k] == 0:
            newcomers, share = newcomers + 1, share + scratch[CHANCE, k]
    cap = max(NEWCOMER_SHARE, newcomers / count)
    if share <= cap or newcomers == count:
        return 0.0
    for k in range(count):
        scratch[_KEPT, k] = scratch[CHANCE, k]
        if scratch[EXAMPLES, k] == 0:
            scratch[_KEPT, k] *= cap / share
            scratch[MEAN, k] = math.nan
    return share - cap


@inner
def _claim_trials(noise: float, scratch: Floats, count: int) -> float:
    """Give a claim of 1/n to each candidate that n examples cannot rule out. Return their sum.

    Counts stand in for widths: they cost nothing, and a confident prior cannot shrink them.
    """
    mean, worth, best, total = scratch[MEAN], scratch[WORTH], -np.inf, 0.0
    for k in range(count):
        best = max(best, worth[k] * mean[k])
    for k in range(count):
        examples = scratch[EXAMPLES, k] + 1
        gap, reach = best - worth[k] * mean[k], worth[k] * TRIAL_REACH * noise
        scratch[_CLAIM, k] = 1 / examples if gap * gap * examples <= reach * reach else 0.0
        total += scratch[_CLAIM, k]
    return total


@inner
def distribute(
    rule: Floats,
    noise: float,
    scratch: Floats,
    count: int,
    lazy: Lazy,
    last: Integral | None = None,
) -> None:
    """Set the chances of the first `count` candidates from their given rows. It spoils MEAN."""
    spread, chance = rule[SPREAD] * noise, scratch[CHANCE]
    freed, trial = 0.0, rule[_TRIAL]
    claims = _claim_trials(noise, scratch, count) if trial > 0 else 0.0
    while True:
        _contest(spread, rule[THOMPSON] > 0, scratch, count, lazy, last)
        if freed > 0 or not rule[_CAPS_NEWCOMERS]:
            break
        freed = _set_newcomers_aside(scratch, count)
        if freed == 0:
            break
    kept, even, total = 1 - rule[_FLOOR], rule[_FLOOR] / count, 0.0
    for k in range(count):
        share = scratch[_KEPT, k] + freed * chance[k] if freed > 0 else chance[k]
        if claims > 0:
            share += trial * (scratch[_CLAIM, k] / claims - share)
        chance[k] = min(kept * share + even, 1.0)
        total += chance[k]
    if not abs(total - 1) < 1e-9:  # scores that overflowed rank nothing
        for k in range(count):
            chance[k] = 1 / count


@kernel
def distribute_among(
    rule: Floats,
    noise: float,
    given: Floats,
    among: Offsets,
    scratch: Floats,
    last: Integral | None = None,
) -> None:
    """`distribute`, for the columns `among` of `given`, whose ceilings are the widths."""
    for row in range(GIVEN_ROWS):
        for k in range(len(among)):
            scratch[row, k] = given[row, np.uint64(among[k])]
    distribute(rule, noise, scratch, len(among), None, last)


@kernel
def draw_one(rule: Floats, noise: float, given: Floats, position: int) -> tuple[int, float]:
    """The column drawn from all of them, and its chance."""
    chances, drawn = distribute_each(rule, noise, given, np.array([0, given.shape[1]]), position)
    return drawn[0], chances[drawn[0]]


@kernel
def distribute_each(
    rule: Floats, noise: float, given: Floats, starts: Offsets, position: int
) -> tuple[Floats, Offsets]:
    """Every column's chance within its run of columns, and the column drawn from each run."""
    chances, drawn = np.empty(starts[-1]), np.empty(len(starts) - 1, np.int64)
    for run in range(len(drawn)):
        among = np.arange(starts[run], starts[run + 1])
        scratch = np.empty((SCRATCH_ROWS, len(among)))
        distribute_among(rule, noise, given, among, scratch)
        for k in range(len(among)):
            chances[among[k]] = scratch[CHANCE, k]
        drawn[run] = among[draw(scratch[CHANCE], len(among), position + run)]
    return chances, drawn
