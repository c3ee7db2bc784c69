"""Learn a policy from a joined log."""

from dataclasses import dataclass
from typing import Any

import stream_bandit
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.catalogue import CatalogueSettings
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit.settings.period import PeriodSettings
from stream_bandit_connectors.files.catalogue import catalogue_of
from stream_bandit_connectors.files.inputs import Where
from stream_bandit_connectors.files.log import Log


@dataclass(frozen=True)
class Fitted:
    bandit: stream_bandit.Bandit  # looked up on use, so that reading files needs no numba
    rejected: int


def fit(where: Where, **settings: Any) -> Fitted:
    """Learn every valid row. It takes a bandit's settings, with `delay` inf, and the files'."""
    from stream_bandit.pipeline.training import logs

    refuse_unknown(settings, BanditSettings, ColumnSettings, PeriodSettings, CatalogueSettings)
    chosen = BanditSettings.pick({"delay": "inf", **settings})
    catalogue = catalogue_of(CatalogueSettings.pick(settings))
    columns = ColumnSettings.pick(settings).for_model(chosen.model, stocked=bool(catalogue))
    log = logs.Trimmed(Log(where, columns, all_details=False), PeriodSettings.pick(settings))
    return Fitted(logs.fit(log, chosen, catalogue), log.rejected)
