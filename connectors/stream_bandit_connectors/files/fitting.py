"""Learn a policy from a joined log."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import stream_bandit
from stream_bandit.errors import InputError
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit_connectors.files.log import read_log
from stream_bandit_connectors.files.rejects import Rejects


@dataclass(frozen=True)
class Fitted:
    bandit: "stream_bandit.Bandit"  # looked up on use, so that reading files needs no numba
    rejected: int


def fit(path: str | Path, **settings: Any) -> Fitted:
    """Learn every valid row. It takes a bandit's settings, with `delay` inf, and the columns'."""
    refuse_unknown(settings, BanditSettings, ColumnSettings)
    chosen = BanditSettings.pick({"delay": "inf", **settings})
    bandit = stream_bandit.Bandit(**vars(chosen))
    rejects, learned = Rejects(path), 0
    for chunk in read_log(path, ColumnSettings.pick(settings)):
        refused: dict[int, str] = {}
        if len(chunk):
            if chunk.times is None and chosen.meaning()["half_life"]:
                raise InputError(f"{path} has no time column for half_life; name it with --time")
            refused = bandit.learn_valid(
                chunk.features, chunk.actions, chunk.rewards, times=chunk.times
            )
        unlearned = [(int(chunk.lines[row]), reason) for row, reason in refused.items()]
        rejects.add(sorted([*chunk.rejected, *unlearned]))
        learned += len(chunk) - len(refused)
    rejects.finish(learned)
    bandit.refit()
    return Fitted(bandit, rejects.count)
