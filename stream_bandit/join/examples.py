"""The rows of waiting batches that have closed, gathered as examples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.events.batches import ImpressionBatch, Rows, concat_rows
from stream_bandit.events.records import Source
from stream_bandit.features.joined import Joined
from stream_bandit.join.lanes import Waiting


class Piece(NamedTuple):
    source: Source
    waiting: Waiting
    taken: NDArray[np.int64]


def in_order(pieces: Sequence[Piece]) -> tuple[Rows, NDArray[np.int64]]:
    """The pieces' rows by their stamps, and the place of each among those of the pieces."""
    rows = concat_rows([_rows_of(waiting.batch.rows, taken) for _, waiting, taken in pieces])
    stamps = rows["stamp"]
    if (stamps[1:] >= stamps[:-1]).all():
        return rows, np.arange(len(rows))
    order = np.argsort(stamps, kind="stable")
    return rows.take(order), order


def _rows_of(rows: Rows, taken: NDArray[np.int64]) -> Rows:
    is_run = len(taken) and taken[-1] - taken[0] == len(taken) - 1
    return rows[taken[0] : taken[-1] + 1] if is_run else rows.take(taken)


def example_times(rows: Rows, grace: int) -> NDArray[np.int64]:
    """Each impression's own time, or else its stamp, in microseconds."""
    stamps, times = rows["stamp"], rows["time"]
    # A time ahead of its own record would make the model forget too soon.
    return np.where(times >= 0, np.minimum(times, stamps + grace), stamps)


def portions(
    pieces: Sequence[Piece], rows: NDArray[np.int64], size: int
) -> list[NDArray[np.int64]]:
    """Cut some of the pieces' `rows` into runs of about `size` bytes at most."""
    total = sum(waiting.size * len(taken) // len(waiting.open) for _, waiting, taken in pieces)
    return np.array_split(rows, min(total // size + 1, len(rows))) if len(rows) else []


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
        ends = np.cumsum([len(piece.taken) for piece in pieces])
        is_chosen = np.zeros(ends[-1], bool)
        is_chosen[chosen] = True
        parts = [
            _take(_unrewarded(waiting.batch), taken[mask])
            for (_, waiting, taken), mask in zip(pieces, np.split(is_chosen, ends), strict=False)
            if mask.any()
        ]
        joined = _take(Joined.concat(parts), (np.cumsum(is_chosen) - 1)[chosen])
    return replace(joined, rewards=rewards, times=times)


def _unrewarded(batch: ImpressionBatch) -> Joined:
    return Joined(batch.contexts, batch.actions, np.zeros(len(batch.rows)), None, batch.details)


def _take(joined: Joined, rows: NDArray[np.int64]) -> Joined:
    is_all = len(rows) == len(joined) and (rows[1:] > rows[:-1]).all()
    return joined if is_all else joined.take(rows)
