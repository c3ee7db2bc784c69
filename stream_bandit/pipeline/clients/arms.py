"""A request that names its unit, answered by that unit's arm of the split test."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from stream_bandit.ids import Id, check_id
from stream_bandit.pipeline.clients.live import Policy
from stream_bandit.pipeline.clients.served import Assigned, Served
from stream_bandit.pipeline.operators.split import draw_evenly, own_picks
from stream_bandit.policy import request

log = logging.getLogger(__name__)


class Ask(NamedTuple):
    """What a baseline needs to know of a request."""

    call: str  # choose, rank or grid
    offered: Any  # the candidates, or a grid's shelves
    columns: int = 1
    rows: int = 1
    titles: Any = None


def serve_unit(
    policy: Policy, serve: Callable[[Policy], Served], ask: Ask, unit: Id | None, own: Any
) -> Served:
    """`serve` answers the request with any policy.

    The bandit answers in both arms, so that they refuse the same requests.
    """
    served, trial = serve(policy), policy.trial
    unit = None if unit is None else check_id(unit, "unit")
    picks = None if own is None else own_picks(ask.call, own, ask.rows, ask.columns)
    if trial is None:
        return served._replace(unit=unit)
    split = trial.split
    if unit is None or (split.baseline == "own" and picks is None):
        _warn_once(split.test, "unit" if unit is None else "own")
        return served._replace(unit=unit)
    if (arm := split.arm_of(unit)) == "baseline" and trial.baseline:
        served = serve(trial.baseline)
    elif arm == "baseline":
        bandit = policy.bandit
        offers: dict[Any, Any] = (
            bandit.available_shelves(ask.offered)
            if ask.call == "grid"
            else {None: bandit.available(ask.offered)}
        )
        if picks is None or split.baseline == "random":
            among = (
                offers if ask.offered is not None else {None: bandit.probabilities(served.context)}
            )
            picks = draw_evenly(among, ask.rows, ask.columns, served.unique, trial.rng)
        served = served.instead(picks, policy, offers, request.check_titles(ask.titles))
    return served._replace(unit=unit, assigned=Assigned(arm, split.test, split.share))


@cache
def _warn_once(test: int, lacking: str) -> None:
    log.warning("calls without `%s` get the bandit, and stay out of test %d", lacking, test)
