"""What becomes of one action that is new, or was unlucky, among others that are well known."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stream_bandit.experiments.delay.loop import Loop, started
from stream_bandit.experiments.delay.worlds import Log, Recipe, World, adverts
from stream_bandit.model.layout import Floats

DELAYS_WATCHED = 10
_TICKS_PER_DELAY = 5
_VISITORS_PER_DELAY = 5_000


class Stranger(NamedTuple):
    merit: float  # its click rate, over that of the best other action
    misses: int  # its impressions in the log, none of them clicked
    known: int  # the other actions


STRANGERS = {
    "good and new": Stranger(1.5, 0, 20),
    "good but unlucky": Stranger(1.5, 40, 20),
    # The best of many actions is above the upper bound of a new one. The best of few is not.
    "poor and new": Stranger(0.3, 0, 4),
}


def world_with(stranger: Stranger, seed: int) -> World:
    """The first half of the visitors made a log by uniform choice among the known actions.

    The stranger is the last action.
    """
    half, known = DELAYS_WATCHED * _VISITORS_PER_DELAY, stranger.known
    whole = Recipe("adverts", 2 * half, partial(adverts, known + 1)).draw([3, seed])
    rates = whole.rates
    rates[:, known] = np.minimum(stranger.merit * rates[:, :known].max(axis=1), 1)
    shown = np.arange(half) % known
    clicks = whole.rewards(slice(half), shown)
    shown[: stranger.misses], clicks[: stranger.misses] = known, 0
    log = Log(whole.contexts[:half], shown, clicks)
    return World(whole.contexts[half:], rates[half:], whole.luck[half:], log)


def stranger_shares(world: World, delay: float, **settings: Any) -> Floats:
    """The stranger's share of the traffic in each delay. `delay` is a share of the horizon."""
    bandit = started(world, delay=_TICKS_PER_DELAY, horizon=_TICKS_PER_DELAY / delay, **settings)
    loop = Loop(world, bandit, _TICKS_PER_DELAY)
    actions = [loop.step(tick) for tick in world.ticks(DELAYS_WATCHED * _TICKS_PER_DELAY)]
    is_stranger = np.concatenate(actions) == world.actions - 1
    shares: Floats = is_stranger.reshape(DELAYS_WATCHED, -1).mean(axis=1)
    return shares
