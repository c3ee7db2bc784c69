"""What a reward model tells the policy."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from stream_bandit.ids import Id
from stream_bandit.model.layout import Floats, Offsets

#: Each shelf's id, or None outside a grid, with its candidates as the caller gave them.
Shelves = Sequence[tuple[Id | None, Iterable[Id] | None]]


class Forecast(NamedTuple):
    """An entry for each candidate of each shelf. Shelf s has those from `starts[s]` on."""

    actions: list[Id]
    starts: Offsets  # and then the number of entries
    means: Floats
    widths: Floats  # the standard error of a mean is noise · width
    counts: Floats  # the examples that the action has had
    noise: float
