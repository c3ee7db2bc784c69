"""Learning a history of events, as `run` would have."""

from typing import NamedTuple

from stream_bandit.bandit import Bandit
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.join.counts import Counts
from stream_bandit.pipeline.decoding.catalogue import warn_if_unused
from stream_bandit.pipeline.training.history import History, HistoryJoin
from stream_bandit.pipeline.training.seed import Seed
from stream_bandit.pipeline.training.warm_start import WarmStart
from stream_bandit.settings.period import PeriodSettings
from stream_bandit.settings.pipeline import PipelineSettings


class Replayed(NamedTuple):
    bandit: Bandit
    counts: Counts


def replay(
    history: History,
    settings: PipelineSettings,
    period: PeriodSettings | None = None,
    warm_start: WarmStart | None = None,
    catalogue: Catalogue | None = None,
) -> Replayed:
    period = period or PeriodSettings()
    bandit = warm_start.bandit() if warm_start else Bandit(**vars(settings.bandit))
    if catalogue is not None:
        bandit.catalogue = catalogue
    seed = (warm_start.seed if warm_start else Seed()).skipping(period.skipped)
    clock = history.clock if period.until is None else period.until
    join = HistoryJoin(history, settings, clock, seed)
    join.counts.warm_start_examples = bandit.summary().examples
    for _ in join.steps(bandit.learn_valid):
        pass
    join.check()
    bandit.refit()
    warn_if_unused(bandit)
    read = None if warm_start else join.read
    bandit.note_provenance(skipped=seed.skipped, join=settings.join.meaning(), read=read)
    return Replayed(bandit, join.counts)
