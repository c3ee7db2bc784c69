"""A policy as a learner's start, and which of the events it has already learned."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError, quote
from stream_bandit.features.joined import Joined
from stream_bandit.model.provenance import Provenance, TopicRead
from stream_bandit.pipeline.broker import Broker
from stream_bandit.pipeline.training.history import HistoryJoin, OpenHistory
from stream_bandit.pipeline.training.seed import Seed
from stream_bandit.pipeline.training.topic_history import TopicHistory
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.snapshot.file import read_policy
from stream_bandit.stretches import END_OF_TIME, Stretch, milliseconds, within

_MOST_SENDS = 64
_FIRST_OF_A_SEND = 100  # rows, by which one that is still under way shows
# Of a log without times, the share that may turn up where it cannot be left out.
_STRAY_SHARE = 0.25
log = logging.getLogger(__name__)


class WarmStart:
    """The policy file that the setting `warm_start` names, held to the other settings."""

    def __init__(self, settings: PipelineSettings) -> None:
        self._settings, self._path = settings, settings.run.warm_start or ""
        self._snapshot, bandit = read_policy(self._path)
        self.catalogue = bandit.catalogue
        own = self._provenance = bandit.provenance
        given = settings.bandit.meaning() | settings.join.meaning()
        for name, value in (bandit.settings.meaning() | own.join).items():
            if given.get(name, value) != value:
                raise InputError(
                    f"{self._path} was learned with {name} {quote(value)}, not "
                    f"{quote(given[name])}: keep that, or learn the policy again with the new value"
                )
        digest = "".join(self._snapshot.manifest.index)
        read = own.read if own.rows else None
        self.seed = Seed(digest, own.stretches, own.skipped, read, undecided=own.rows > 0)

    @classmethod
    def of(cls, settings: PipelineSettings) -> WarmStart | None:
        return cls(settings) if settings.run.warm_start else None

    def bandit(self) -> Bandit:
        bandit = self._snapshot.bandit(seed=self._settings.bandit.seed)
        bandit.reconfigure(self._settings.bandit)
        return bandit

    def compare(self, open_history: OpenHistory) -> None:
        """Settle now, if the events allow it, what is to be left out."""
        self.seed = decide(self.seed, self._provenance, open_history, self._settings)


def topics_at(broker: Broker, settings: PipelineSettings, now: float) -> OpenHistory:
    return lambda since: TopicHistory(broker, settings, now, since, quiet=True)


def may_have_learned(provenance: Provenance, seed: Seed) -> tuple[Stretch, ...]:
    """An impression in these times calls for a decision."""
    return (Stretch(0, END_OF_TIME),) if provenance.untimed_rows else seed.learned


def decide(
    seed: Seed,
    provenance: Provenance,
    open_history: OpenHistory,
    settings: PipelineSettings,
    *,
    final: bool = False,
) -> Seed:
    """Join the events of the policy's times, and compare them with its sketch."""
    if not seed.undecided:
        return seed
    survey = _Survey(provenance, open_history, settings)
    decided = survey.timed(seed) if seed.learned else seed
    if provenance.untimed_rows:
        decided = replace(decided, learned=decided.learned + survey.untimed(seed.learned, final))
    decided = replace(decided, undecided=not (survey.saw_events or final))
    if not decided.undecided and decided.learned:
        log.info("warm start: leaving out what the policy has learned, %s", _span(decided.learned))
    elif not decided.undecided:
        log.info("warm start: the policy has learned none of these events, so none is left out")
    for stretch in decided.skipped:
        log.info("warm start: leaving out %s, as the policy did", stretch)
    return decided


class _Survey:
    def __init__(
        self, provenance: Provenance, open_history: OpenHistory, settings: PipelineSettings
    ) -> None:
        self.saw_events = False
        self._own, self._open, self._settings = provenance, open_history, settings
        self._read: TopicRead | None = None

    def timed(self, seed: Seed) -> Seed:
        overlap, exact, met_edge = self._own.overlap(), False, False
        edges = np.array(seed.learned) - [0, 1]  # each is the time of a row that was learned
        for joined in self._rows(seed.learned[0].start / 1000):
            overlap.add(_inside(joined, seed.learned))
            met_edge = met_edge or bool(np.isin(_times(joined), edges).any())
            if (exact := _continues(seed.read, self._read)) and overlap.share:
                break
        if not overlap.rows:
            return replace(seed, read=None)
        self.saw_events, share = True, overlap.share
        if share == 0 or (share is None and not met_edge):
            return Seed(seed.policy)
        if exact:
            return seed
        if share is None or share < 0.99 or overlap.rows > self._own.rows:
            log.warning(
                "warm start: the policy has learned %s of the %d examples from %s, and which "
                "cannot be told. All are left out; to learn them all, warm-start from a replay",
                *("perhaps some" if share is None else "only some", overlap.rows),
                _span(seed.learned),
            )
        return replace(seed, read=None)

    def untimed(self, timed: tuple[Stretch, ...], arriving: bool) -> tuple[Stretch, ...]:
        """`send` stamps all the rows of a log without times alike, so look for crowded moments."""
        crowds: Counter[int] = Counter()
        for joined in self._rows(None):
            self.saw_events = True
            moments, counts = np.unique(_times(joined), return_counts=True)
            crowds.update(dict(zip(moments.tolist(), counts.tolist(), strict=True)))
            crowds = Counter(dict(crowds.most_common(_MOST_SENDS)))
        overlaps = {Stretch(at, at + 1): self._own.overlap() for at in crowds if crowds[at] > 1}
        rest = self._own.overlap()
        for joined in self._rows(None) if crowds else ():
            rest.add(_inside(joined, (*overlaps, *timed), wanted=False))
            for moment, overlap in overlaps.items():
                overlap.add(_inside(joined, [moment]))
        many = _STRAY_SHARE * self._own.untimed_rows
        if (rest.share or 0) * rest.rows > many:
            raise InputError(
                "the policy of the warm start has learned some of these events, from a log without "
                "times, so they cannot be left out: fit it with --time, or make it with replay"
            )
        many = min(many, _FIRST_OF_A_SEND) if arriving else many
        unsure = [at for at, each in overlaps.items() if each.share is None and each.rows > many]
        for moment in unsure:
            log.warning(
                "warm start: leaving out the %d examples from %s, which look like the policy's log",
                *(overlaps[moment].rows, moment),
            )
        return tuple(sorted(unsure + [at for at, each in overlaps.items() if each.share]))

    def _rows(self, since: float | None) -> Iterator[Joined]:
        with closing(self._open(since)) as history:
            join = HistoryJoin(history, self._settings, history.clock, Seed())
            self._read = join.read
            yield from join


def _continues(earlier: TopicRead | None, now: TopicRead | None) -> bool:
    """Whether the topic may be the one that was replayed."""
    if not (earlier and now) or earlier.topic != now.topic or len(earlier.ends) > len(now.ends):
        return False
    return all(before <= after for before, after in zip(earlier.ends, now.ends, strict=False))


def _times(joined: Joined) -> NDArray[np.int64]:
    assert joined.times is not None  # the join gives every row one
    return milliseconds(joined.times)


def _inside(joined: Joined, stretches: Iterable[Stretch], *, wanted: bool = True) -> Joined:
    return joined.take(np.flatnonzero(within(list(stretches), _times(joined)) == wanted))


def _span(stretches: tuple[Stretch, ...]) -> Stretch:
    return Stretch(min(each.start for each in stretches), max(each.end for each in stretches))
