"""The policies that can be put to a log: uniform, a fixed bandit, and one that keeps learning."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from stream_bandit.bandit import Bandit
from stream_bandit.evaluation.blocks import cut, page_end
from stream_bandit.evaluation.marginals import DRAWS, slot_chances
from stream_bandit.evaluation.slots import Slots, leaders, list_starts, page_starts, sums_by
from stream_bandit.evaluation.survey import Survey
from stream_bandit.features.joined import Joined
from stream_bandit.features.menus import Menus
from stream_bandit.ids import Id
from stream_bandit.model.layout import Floats, Ints
from stream_bandit.policy.forecast import each_menu
from stream_bandit.policy.outlook import Outlook, rule_of
from stream_bandit.settings.bandit import BanditSettings

# A learner catches up after this share of the rows so far, or after this many if that is fewer.
_STEP_SHARE, _LONGEST_STEP = 1 / 64, 4096
_DRAWS_TO_A_ROW = 2**20  # so that no two blocks share a stretch of the random sequence

Items = Mapping[Any, Any] | None


class Choices(NamedTuple):
    menus: Menus
    chances: Floats  # of each cell
    forecasts: Floats | None  # of each row


class Policy(Protocol):
    #: What it chooses among where the log has no candidates.
    actions: list[Id]

    def choose(self, block: Joined, first_row: int) -> Choices: ...


def menus_of(block: Joined, otherwise: Sequence[Id]) -> Menus:
    """Each row's candidates. The slots of a list all have those of its first."""
    if (logged := block.details.candidates) is None:
        return Menus.of([otherwise], np.zeros(len(block), np.int32))
    firsts = leaders(list_starts(block)) if block.details.pages else slice(None)
    used, codes = np.unique(logged.codes[firsts], return_inverse=True)
    return Menus.of((logged.values[code] or otherwise for code in used.tolist()), codes)


def logged_places(block: Joined, menus: Menus) -> Ints:
    """Each row's action as a place in `menus.actions`, or −1."""
    places = {str(action): place for place, action in enumerate(menus.actions)}
    logged = np.array([places.get(str(action), -1) for action in block.actions.values], np.int32)
    return logged.take(block.actions.codes)


def chances_in_slots(outlook: Outlook, slots: Slots, menus: Menus, first_row: int) -> Floats:
    """Of each cell, from an outlook that has a shelf for each list."""
    lists = slots.lists, slots.depths, menus.cells
    return slot_chances(*outlook.arguments, *lists, first_row * _DRAWS_TO_A_ROW, DRAWS)


def _stock(bandit: Bandit, survey: Survey, catalogue: Items) -> None:
    """A row's `action_features` would tell its action from the others, so all rows get them."""
    logged = survey.features.items()
    bandit.stock({item: features for item, features in logged if item not in bandit.catalogue})
    bandit.stock(catalogue or {})


def _choose(bandit: Bandit, block: Joined, menus: Menus, first_row: int, survey: Survey) -> Choices:
    details = block.details
    if not (survey.slotted or details.shelves or details.candidate_features):
        return Choices(menus, *bandit.chances_of(block.contexts, menus, first_row))
    slots = Slots.of(block, survey.origin)
    firsts = slots.lists[:-1]
    forecast = bandit.forecast_of(block.take(firsts), menus.take(firsts))
    outlook = Outlook(forecast, rule_of(bandit.settings))
    chances = chances_in_slots(outlook, slots, menus, first_row)
    if survey.slotted:
        return Choices(menus, chances, np.full(len(block), np.nan))
    return Choices(menus, chances, sums_by(menus.cells, chances * outlook.scores()))


class Uniform:
    def __init__(self, actions: list[Id]) -> None:
        self.actions = actions

    def choose(self, block: Joined, first_row: int) -> Choices:
        menus = menus_of(block, self.actions)
        sizes = np.diff(menus.cells)
        return Choices(menus, np.repeat(1 / sizes, sizes), None)


class Fixed:
    def __init__(self, bandit: Bandit, survey: Survey, catalogue: Items = None) -> None:
        self.bandit = bandit.copy()  # the log's candidates would join the caller's own
        self._survey, self.actions = survey, list(bandit.totals()) or survey.actions
        _stock(self.bandit, survey, catalogue)

    def choose(self, block: Joined, first_row: int) -> Choices:
        return _choose(self.bandit, block, self.menus(block), first_row, self._survey)

    def menus(self, block: Joined) -> Menus:
        menus = menus_of(block, self.actions)
        if retired := self.bandit.retired:
            each = each_menu(replace(menus, codes=np.arange(len(menus.starts) - 1, dtype=np.int32)))
            left = ([action for action in menu if str(action) not in retired] for menu in each)
            menus = Menus.of((menu or self.actions for menu in left), menus.codes)
        return menus


class Learner:
    """Decides each row knowing only rows that are more than `lag` seconds older.

    `log` is in time order. Without times, a row is one step older than the next.
    """

    def __init__(
        self,
        settings: BanditSettings,
        lag: float,
        log: Iterable[Joined],
        survey: Survey,
        catalogue: Items = None,
    ) -> None:
        self._bandit, self._survey = Bandit(**vars(settings)), survey
        _stock(self._bandit, survey, catalogue)
        self._lag = lag if survey.timed else 0.0
        self.actions = Menus.of([[*settings.actions, *survey.actions]], np.zeros(0, int)).actions
        self._past: Iterator[Joined] = iter(log)
        self._waiting: Joined | None = next(self._past, None)
        #: How many rows it has learned.
        self.learned = 0

    def choose(self, block: Joined, first_row: int) -> Choices:
        clock = self._clock(block, first_row)
        menus, pages = self._menus(block, clock), page_starts(block)
        chances, start = [], 0
        forecasts: list[Any] = []
        while start < len(block):
            self._learn_before(clock[start] - self._lag)
            stop = start + min(int((first_row + start) * _STEP_SHARE) + 1, _LONGEST_STEP)
            stop = page_end(pages, min(stop, len(block)))
            rows, offered = cut(block, start, stop), menus.take(slice(start, stop))
            step = _choose(self._bandit, rows, offered, first_row + start, self._survey)
            chances.append(step.chances)
            forecasts.append(step.forecasts)
            start = stop
        return Choices(menus, np.concatenate(chances), np.concatenate(forecasts))

    def _menus(self, block: Joined, clock: Floats) -> Menus:
        """It is offered what was on offer then: it could never learn to leave the rest alone."""
        if self._survey.longest_menu:
            return menus_of(block, self.actions)
        always, lifetimes = (-np.inf, np.inf), self._survey.lifetimes
        opens, closes = np.array([lifetimes.get(str(each), always) for each in self.actions]).T
        eras = np.searchsorted(np.sort(opens), clock, "right")
        eras += np.searchsorted(np.sort(closes), clock)
        changes = np.diff(eras, prepend=-1) > 0
        on_offer = (np.flatnonzero((opens <= now) & (now <= closes)) for now in clock[changes])
        menus = ([self.actions[place] for place in places.tolist()] for places in on_offer)
        return Menus.of(menus, np.cumsum(changes) - 1)

    def _learn_before(self, moment: float) -> None:
        while (waiting := self._waiting) is not None:
            due = int(np.searchsorted(self._clock(waiting, self.learned), moment))
            if due:
                self._bandit.learn_valid(cut(waiting, 0, due), noted=False)
                self.learned += due
            if due < len(waiting):
                self._waiting = cut(waiting, due, len(waiting))
                return
            self._waiting = next(self._past, None)

    def _clock(self, rows: Joined, first_row: int) -> Floats:
        if self._survey.timed and rows.times is not None:
            return rows.times
        return np.arange(first_row, first_row + len(rows), dtype=np.float64)
