"""Values a million times the size of their column's others, which would ruin the shared prior.

A column's usual size leaves out its largest value, so that an early wild one can still be found.
"""

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import inner, long_kernel
from stream_bandit.features.batch import ContextBatch
from stream_bandit.model.layout import (
    ENERGY,
    MIN_MAGNITUDE,
    PEAK,
    REFUSED,
    SUPPORT,
    Floats,
    Ints,
    Offsets,
)

WILD_RATIO = 1e6
WARM_UP_EXAMPLES = 100
WARM_UP_SUPPORT = 5
# Once a column has refused more values than it has learned, and at least this many, it is the
# first values that were off. It then admits two, which set the new size; REFUSED counts up to 0.
FEWEST_TO_RESCALE = 32
RESCALING = -2
TAME, WILD_REWARD = -1, -2


@inner
def is_wild(stats: Floats, column: int, square: float, examples: float) -> bool:
    support, energy = stats[SUPPORT, column], stats[ENERGY, column]
    wild: bool = square * (support - 1) > WILD_RATIO**2 * energy
    return wild and examples >= WARM_UP_EXAMPLES and support >= WARM_UP_SUPPORT and energy > 0


@inner
def observe(stats: Floats, column: int, value: float) -> None:
    # Free of branches and of negative indices, so that a loop over columns vectorises.
    at, is_set = np.uint64(column), abs(value) >= MIN_MAGNITUDE
    square, peak = value * value * is_set, stats[PEAK, at]
    stats[SUPPORT, at] += is_set
    stats[ENERGY, at] += square if square < peak else peak
    stats[PEAK, at] = peak if square < peak else square


@inner
def _refuses(stats: Floats, column: int, value: float, examples: float) -> bool:
    if not is_wild(stats, column, value * value, examples):
        return False
    if stats[REFUSED, column] >= 0:
        return True
    stats[REFUSED, column] += 1
    return False


@long_kernel
def _screen_rows(
    stats: Floats,
    examples: float,
    starts: Offsets,
    codes: Ints,
    values: Floats,
    rewards: Floats,
    verdicts: Offsets,
    outvoted: NDArray[np.bool_],
) -> None:
    """Judge the rows that are TAME so far, as if learning one at a time into `stats`."""
    last = stats.shape[1] - 1
    for row in range(len(rewards)):
        verdict, entries = verdicts[row], range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
        if _refuses(stats, last, rewards[row], examples):
            verdict = WILD_REWARD
        for entry in entries:
            if _refuses(stats, np.uint32(codes[entry]), values[entry], examples):  # type: ignore[arg-type]
                verdict = np.int64(entry)
        verdicts[row] = verdict
        if verdict == TAME:
            examples += 1
            observe(stats, last, rewards[row])
            for entry in entries:
                observe(stats, codes[entry], values[entry])
        else:
            column = last if verdict == WILD_REWARD else codes[verdict]
            stats[REFUSED, column] += 1
            if stats[REFUSED, column] > max(stats[SUPPORT, column], FEWEST_TO_RESCALE):
                outvoted[column] = True


@long_kernel
def wild_peaks(stats: Floats, examples: float) -> NDArray[np.bool_]:
    """For each column, whether its largest value is wild beside the others."""
    wild = np.zeros(stats.shape[1], np.bool_)
    for column in range(len(wild)):
        wild[column] = is_wild(stats, column, stats[PEAK, column], examples)
    return wild


def screen(
    known: Floats, examples: int, contexts: ContextBatch, rewards: Floats
) -> tuple[Offsets, Floats, NDArray[np.bool_]]:
    """Judge a batch by the model's stats `known`, ordered as its names and then the reward.

    Returns each row's wild entry (or WILD_REWARD, or TAME), the stats once the tame rows are in,
    and the columns whose largest value, learned earlier, has now turned out to be wild.
    """
    verdicts = np.full(len(rewards), TAME, np.int64)
    starts, codes, values = contexts.starts, contexts.codes, contexts.values
    known, rescaled = known.copy(), np.zeros(known.shape[1], bool)
    while True:
        stats, outvoted = known.copy(), rescaled.copy()
        _screen_rows(stats, float(examples), starts, codes, values, rewards, verdicts, outvoted)
        if (outvoted != rescaled).any():
            known[REFUSED, outvoted], verdicts[:], rescaled = RESCALING, TAME, outvoted
            continue
        learned = examples + np.count_nonzero(verdicts == TAME)
        wild = wild_peaks(stats, float(learned)) & (stats[REFUSED] >= 0)
        # Later rows can show that one in the warm-up was wild.
        arriving = np.flatnonzero(wild & (stats[PEAK] > known[PEAK]))
        if not len(arriving):
            return verdicts, stats, wild
        for code in arriving.tolist():
            if code == len(contexts.names):
                verdicts[rewards * rewards == stats[PEAK, code]] = WILD_REWARD
            else:
                entries = np.flatnonzero((codes == code) & (values * values == stats[PEAK, code]))
                verdicts[np.searchsorted(starts, entries, side="right") - 1] = entries
