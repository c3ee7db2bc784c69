"""Finding the rows of a batch that hold wild values."""

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import inner, long_kernel
from stream_bandit.features.batch import ContextBatch, MatrixBatch
from stream_bandit.features.vocabulary import DROPPED
from stream_bandit.model.layout import (
    ENERGY,
    PEAK,
    REFUSED,
    SUPPORT,
    Floats,
    Ints,
    Offsets,
)
from stream_bandit.model.observing import FEWEST_IN_BULK, add_lanes, observe_matrix, observed
from stream_bandit.model.wild import WARM_UP_EXAMPLES, is_wild, observe

# Once a column has refused more values than it has learned, and at least this many, it is the
# first values that were off. It then admits two, which set the new size; REFUSED counts up to 0.
FEWEST_TO_RESCALE = 32
RESCALING = -2
TAME, WILD_REWARD = -1, -2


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


@long_kernel
def known_stats(stats: Floats, columns: Offsets) -> Floats:
    """Those that `screen` takes. An unknown column has none, and a dropped one is never wild."""
    known = np.zeros((REFUSED + 1, len(columns)))
    for at, column in enumerate(columns):
        if column == DROPPED:
            known[SUPPORT, at] = -np.inf
        for row in range(len(known) if column >= 0 else 0):
            known[row, at] = stats[row, column]
    return known


def _stats_if_tame(
    known: Floats, examples: int, batch: MatrixBatch, rewards: Floats
) -> Floats | None:
    """The stats with all rows in, if no value could be wild wherever it came in the batch.

    A value is most at risk beside the energy at the end of the warm-up and the final support.
    """
    stats, early, warm_up = known.copy(), known.copy(), max(WARM_UP_EXAMPLES - examples, 0)
    add_lanes(stats[:, :-1], observed(batch)[:, None])
    observe_matrix(stats[:, -1:], rewards)
    if warm_up:
        observe_matrix(early[:, :-1], batch.first_rows(warm_up))
        observe_matrix(early[:, -1:], rewards[:warm_up])
    worst = stats.copy()
    worst[ENERGY] = np.where(stats[ENERGY] > 0, np.maximum(early[ENERGY], 1e-300), 0)
    return None if wild_peaks(worst, np.inf).any() else stats


def screen(
    known: Floats, examples: int, contexts: ContextBatch, rewards: Floats
) -> tuple[dict[int, int], Floats, NDArray[np.bool_]]:
    """Judge a batch by the model's stats `known`, ordered as its names and then the reward.

    Returns each wild row's wild entry (or WILD_REWARD), the stats once the tame rows are in, and
    the columns whose largest value, learned earlier, has now turned out to be wild.
    """
    if isinstance(contexts, MatrixBatch) and len(rewards) >= FEWEST_IN_BULK:
        tame = _stats_if_tame(known, examples, contexts, rewards)
        if tame is not None:
            return {}, tame, np.zeros(known.shape[1], bool)
    verdicts = np.full(len(rewards), TAME, np.int64)
    starts, codes, values = contexts.starts, contexts.codes, contexts.values
    known, rescaled = known.copy(), np.zeros(known.shape[1], bool)
    while True:
        stats, outvoted = known.copy(), rescaled.copy()
        _screen_rows(stats, float(examples), starts, codes, values, rewards, verdicts, outvoted)
        if np.count_nonzero(outvoted != rescaled):
            known[REFUSED, outvoted], verdicts[:], rescaled = RESCALING, TAME, outvoted
            continue
        rows = (verdicts != TAME).nonzero()[0].tolist()
        learned = examples + len(verdicts) - len(rows)
        wild = wild_peaks(stats, float(learned)) & (stats[REFUSED] >= 0)
        # Later rows can show that one in the warm-up was wild.
        arriving = (wild & (stats[PEAK] > known[PEAK])).nonzero()[0]
        if not len(arriving):
            return {row: int(verdicts[row]) for row in rows}, stats, wild
        for code in arriving.tolist():
            if code == len(contexts.names):
                verdicts[rewards * rewards == stats[PEAK, code]] = WILD_REWARD
            else:
                entries = np.flatnonzero((codes == code) & (values * values == stats[PEAK, code]))
                verdicts[np.searchsorted(starts, entries, side="right") - 1] = entries
