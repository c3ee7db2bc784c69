"""The rows of waiting batches that have closed, gathered as examples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.events.batches import ImpressionBatch, Rows
from stream_bandit.events.records import Source
from stream_bandit.features.joined import Joined
from stream_bandit.join.lanes import Waiting


class Piece(NamedTuple):
    source: Source
    waiting: Waiting
    taken: NDArray[np.int64]


def example_times(rows: Rows, grace: int) -> NDArray[np.int64]:
    """Each impression's own time, or else its stamp, in microseconds."""
    stamps, times = rows["stamp"], rows["time"]
    # A time ahead of its own record would make the model forget too soon.
    return np.where(times >= 0, np.minimum(times, stamps + grace), stamps)


def gather(
    pieces: Sequence[Piece],
    chosen: NDArray[np.int64],
    rewards: NDArray[np.float64],
    times: NDArray[np.float64],
) -> Joined:
    """`chosen` counts through the pieces' rows. A batch that closes whole is not copied first."""
    if len(pieces) == 1:
        joined = _take(_unrewarded(pieces[0].waiting.batch), pieces[0].taken[chosen])
    else:
        parts = [_take(_unrewarded(waiting.batch), taken) for _, waiting, taken in pieces]
        joined = _take(Joined.concat(parts), chosen)
    return replace(joined, rewards=rewards, times=times)


def _unrewarded(batch: ImpressionBatch) -> Joined:
    return Joined(batch.contexts, batch.actions, np.zeros(len(batch.rows)), None, batch.details)


def _take(joined: Joined, rows: NDArray[np.int64]) -> Joined:
    is_all = len(rows) == len(joined) and (rows[1:] > rows[:-1]).all()
    return joined if is_all else joined.take(rows)
