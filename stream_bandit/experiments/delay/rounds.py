"""Rounds of log, learn and deploy: how much of the catalogue survives them."""

from typing import Any, NamedTuple

import numpy as np

from stream_bandit.experiments.delay.loop import Loop, started
from stream_bandit.experiments.delay.worlds import World

ROUNDS = 10
# Of an even share. The floor alone gives an action a tenth of this.
_VISIBLE = 0.1


class Round(NamedTuple):
    reward: float
    shown: float  # the share of the actions that are visible


def deploy_in_rounds(world: World, **settings: Any) -> list[Round]:
    """Each round's policy is fixed, and has learned the logs of all the rounds before it."""
    bandit = started(world, **{"delay": 1, "horizon": ROUNDS, **settings})
    loop, rounds = Loop(world, bandit, 1), []
    for tick in world.ticks(ROUNDS):
        actions = loop.step(tick)
        bandit.refit()
        counts = np.bincount(actions, minlength=world.actions)
        shown = np.mean(counts >= _VISIBLE * counts.mean())
        rounds.append(Round(float(world.expected(tick.rows, actions).mean()), float(shown)))
    return rounds
