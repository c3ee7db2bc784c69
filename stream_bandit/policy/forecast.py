"""What a reward model tells the policy."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import flat_features
from stream_bandit.features.menus import Menus
from stream_bandit.ids import Id
from stream_bandit.model.layout import Floats, Offsets
from stream_bandit.model.roster import slots_of

#: Each shelf's id, or None outside a grid, with its candidates as the caller gave them.
Shelves = Sequence[tuple[Id | None, Iterable[Id] | None]]
_ENTRIES_AT_A_TIME = 2**18


class Forecast(NamedTuple):
    """An entry for each candidate of each shelf. Shelf s has those from `starts[s]` on."""

    actions: list[Id]  # each as the model first got it, so 7 and "7" do not both occur
    starts: Offsets  # and then the number of entries
    means: Floats
    widths: Floats  # the standard error of a mean is noise · width
    counts: Floats  # the examples that the action has had
    noise: float


def look_up(
    offers: list[Any], actions: list[Id], slots: dict[Id, int]
) -> tuple[list[Id], Offsets] | None:
    """The ids and slots of all candidates, if each offer lists some and they are all known."""
    if not all(offers):
        return None
    ids = list(chain.from_iterable(offers))
    if (found := slots_of(slots, ids)) is None:
        return None
    if len(slots) > len(actions):  # a text may stand for an action that is an integer
        ids = [actions[slot] for slot in found.tolist()]
    return ids, found


def each_context(contexts: ContextBatch) -> Iterator[dict[str, Any]]:
    """The rows of a batch, each as a context that flattens to the same features."""
    for start, stop in pairwise(contexts.starts.tolist()):
        names = [contexts.names[code] for code in contexts.codes[start:stop].tolist()]
        yield flat_features(names, contexts.values[start:stop].tolist())


def each_menu(menus: Menus) -> Iterator[list[Id]]:
    for code in menus.codes:
        entries = menus.entries[menus.starts[code] : menus.starts[code + 1]]
        yield [menus.actions[entry] for entry in entries.tolist()]


def concat(parts: Sequence[Forecast]) -> Forecast:
    """Forecasts of one shelf each, from one state of the model, as the shelves of one."""
    means, widths, counts = (
        np.concatenate([np.empty(0), *(getattr(part, name) for part in parts)])
        for name in ("means", "widths", "counts")
    )
    starts = np.cumsum([0, *(len(part.actions) for part in parts)])
    actions = [action for part in parts for action in part.actions]
    return Forecast(actions, starts, means, widths, counts, parts[0].noise if parts else 1.0)


def estimates(forecast: Forecast) -> dict[Id, tuple[float, float]]:
    pairs = zip(forecast.means.tolist(), forecast.widths.tolist(), strict=True)
    return dict(zip(forecast.actions, pairs, strict=True))


def chunks(rows: int, candidates: int) -> list[Offsets]:
    """Runs of rows whose forecasts fit in little memory. There is always one."""
    step = max(_ENTRIES_AT_A_TIME // candidates, 1)
    return np.split(np.arange(rows), range(step, rows, step))
