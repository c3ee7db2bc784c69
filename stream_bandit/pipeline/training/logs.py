"""Joined rows from files or topics, cut to a period, and a policy learned from them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError
from stream_bandit.events.dropping import without_fields
from stream_bandit.events.records import IMPRESSION, Source
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.features.joined import Joined
from stream_bandit.join.counts import Counts
from stream_bandit.pipeline.broker import Broker
from stream_bandit.pipeline.decoding.catalogue import warn_if_unused
from stream_bandit.pipeline.training.history import HistoryJoin
from stream_bandit.pipeline.training.seed import Seed
from stream_bandit.pipeline.training.topic_history import TopicHistory
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.period import PeriodSettings
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.stretches import milliseconds, within

log = logging.getLogger(__name__)


class Rows(Protocol):
    """Gives the same chunks, none empty, each time that it is iterated."""

    @property
    def name(self) -> str: ...
    @property
    def paths(self) -> Sequence[Path]: ...
    @property
    def rejected(self) -> int: ...
    def __iter__(self) -> Iterator[Joined]: ...
    def refuse(self, reasons: Mapping[int, str]) -> None:
        """Reject rows of the last chunk, given by their place in it."""


class JoinedLog(Rows, Protocol):
    left_out: int
    period: PeriodSettings


class Trimmed:
    """A log without the rows that lie outside a period, or have no time to tell by."""

    def __init__(self, rows: Rows, period: PeriodSettings) -> None:
        self.name, self.paths, self.period, self.left_out = rows.name, rows.paths, period, 0
        self._rows, self._kept = rows, np.zeros(0, np.int64)

    @property
    def rejected(self) -> int:
        return self._rows.rejected

    def __iter__(self) -> Iterator[Joined]:
        outside, left_out, kept = self.period.outside, 0, 0
        for joined in self._rows:
            self._kept = np.arange(len(joined))
            if outside:
                if joined.times is None:
                    raise InputError(
                        f"{self.name} has no time column for since, until or skip; "
                        "name it with --time"
                    )
                dated = np.flatnonzero(~np.isnan(joined.times))
                self._kept = dated[~within(outside, milliseconds(joined.times[dated]))]
            left_out, kept = left_out + len(joined) - len(self._kept), kept + len(self._kept)
            if len(self._kept):
                yield joined if len(self._kept) == len(joined) else joined.take(self._kept)
        self.left_out = left_out
        if left_out and not kept:
            raise InputError(f"since, until and skip leave none of {self.name}'s {left_out:,} rows")

    def refuse(self, reasons: Mapping[int, str]) -> None:
        self._rows.refuse({int(self._kept[row]): reason for row, reason in reasons.items()})


class Dropped:
    """A log without the fields of `drop_context`."""

    def __init__(self, rows: JoinedLog, paths: Sequence[str]) -> None:
        self.name, self.paths, self.period, self.left_out = rows.name, rows.paths, rows.period, 0
        self._rows, self._dropped = rows, paths

    @property
    def rejected(self) -> int:
        return self._rows.rejected

    def __iter__(self) -> Iterator[Joined]:
        for joined in self._rows:
            yield replace(joined, contexts=without_fields(joined.contexts, self._dropped))
        self.left_out = self._rows.left_out

    def refuse(self, reasons: Mapping[int, str]) -> None:
        self._rows.refuse(reasons)


class TopicLog:
    """The topics as they are now, joined. It writes nothing, and leaves out what is pending."""

    def __init__(
        self,
        broker: Broker,
        settings: PipelineSettings,
        period: PeriodSettings,
        now: float,
        *,
        all_details: bool = True,
    ) -> None:
        self.name, self.period = settings.topics.source(IMPRESSION), period
        self.paths: Sequence[Path] = ()
        self.join = settings.join
        self.rejected = self.left_out = 0
        self.counts = Counts()  # of the last whole pass
        self._broker, self._settings, self._now = broker, settings, now
        self._all_details = all_details
        self._ends: Mapping[Source, int] | None = None

    def __iter__(self) -> Iterator[Joined]:
        first_pass = self._ends is None
        history = TopicHistory(
            self._broker,
            self._settings,
            self._now,
            self.period.since,
            ends=self._ends,
            all_details=self._all_details,
            quiet=not first_pass,
        )
        self._ends = history.ends
        with closing(history):
            join = HistoryJoin(
                history, self._settings, self._now, Seed(skipped=self.period.outside)
            )
            yield from join
        self.rejected += join.counts.rejected - self.counts.rejected
        self.counts, self.left_out = join.counts, join.counts.left_out
        join.check()
        if not self.counts.examples:
            pending = f"{self.counts.pending:,} are pending"
            raise InputError(f"no impression in {self.name} has a closed window; {pending}")

    def refuse(self, reasons: Mapping[int, str]) -> None:
        if reasons and not self.rejected:
            log.warning("rejected an impression in %s: %s", self.name, min(reasons.items())[1])
        self.rejected += len(reasons)


def fit(rows: JoinedLog, settings: BanditSettings, catalogue: Catalogue | None = None) -> Bandit:
    """Learn every valid row."""
    bandit = Bandit(**vars(settings))
    if catalogue is not None:
        bandit.catalogue = catalogue
    for joined in rows:
        if joined.times is None and (timed := settings.needs_times):
            raise InputError(f"{rows.name} has no time column for {timed}; name it with --time")
        rows.refuse(bandit.learn_valid(joined))
    bandit.refit()
    warn_if_unused(bandit)
    bandit.note_provenance(skipped=rows.period.skipped)
    if isinstance(rows, TopicLog):
        bandit.note_provenance(join=rows.join.meaning())
    return bandit
