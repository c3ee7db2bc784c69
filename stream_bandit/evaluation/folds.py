"""Cross-fitting: a row is judged by models that learned only from the other folds."""

import numpy as np
from numpy.typing import NDArray

from stream_bandit.evaluation.slots import leaders, page_starts
from stream_bandit.features.joined import Joined
from stream_bandit.model.layout import Floats

FOLDS = 3


def draws(first_row: int, rows: int, purpose: int) -> Floats:
    """A number in [0, 1) for each row of the log, the same however the log is cut into chunks."""
    return np.random.Generator(np.random.PCG64(purpose).advance(first_row)).random(rows)


def draws_by_page(block: Joined, first_row: int, purpose: int) -> Floats:
    """The rows of a page share one."""
    drawn = draws(first_row, len(block), purpose)
    return drawn if (pages := page_starts(block)) is None else drawn[leaders(pages)]


def folds_of(block: Joined, first_row: int) -> NDArray[np.int8]:
    """Random, since every third row may well be a top slot. A page stays in one fold."""
    return (draws_by_page(block, first_row, purpose=0) * FOLDS).astype(np.int8)


class Folds:
    """Each row's fold, and each fold's rows."""

    def __init__(self, block: Joined, first_row: int) -> None:
        self.of_rows = folds_of(block, first_row)
        self.rows = [np.flatnonzero(self.of_rows == fold) for fold in range(FOLDS)]
