"""Learn a policy from a joined log."""

from dataclasses import dataclass
from typing import Any

import stream_bandit
from stream_bandit.errors import InputError
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit_connectors.files.inputs import Where
from stream_bandit_connectors.files.log import Log


@dataclass(frozen=True)
class Fitted:
    bandit: "stream_bandit.Bandit"  # looked up on use, so that reading files needs no numba
    rejected: int


def fit(where: Where, **settings: Any) -> Fitted:
    """Learn every valid row. It takes a bandit's settings, with `delay` inf, and the columns'."""
    refuse_unknown(settings, BanditSettings, ColumnSettings)
    chosen = BanditSettings.pick({"delay": "inf", **settings})
    bandit = stream_bandit.Bandit(**vars(chosen))
    log = Log(where, ColumnSettings.pick(settings))
    for joined in log:
        if joined.times is None and chosen.meaning()["half_life"]:
            raise InputError(f"{log.name} has no time column for half_life; name it with --time")
        log.refuse(bandit.learn_valid(joined))
    bandit.refit()
    return Fitted(bandit, log.rejected)
