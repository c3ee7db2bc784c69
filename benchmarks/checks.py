"""The check of stream-bandit's own answers."""

import numpy as np

from benchmarks.world import World
from stream_bandit import Bandit
from stream_bandit.model.layout import ANCHOR, PRIOR_MEAN, PULL

MAX_ERROR = 1e-8
MIN_REGRET_REMOVED = 0.1


def distance_from_direct_solve(
    bandit: Bandit, world: World, weights: np.ndarray | None = None
) -> float:
    """The largest error in some means and widths, after learning the whole log once.

    The bandit's actions are `range(actions)`, and its features are `world.names`.
    """
    with bandit.locked_state() as state:
        columns = [1, *state.vocabulary.columns_of(world.names)]
        arrays = state.model.arrays
        mean, variance, centre = arrays.stats[PRIOR_MEAN:, columns]
        pulls = arrays.table[PULL, columns].T
    precision = np.diag(1 / variance) + arrays.meter[ANCHOR] * np.outer(centre, centre)
    probe = np.append(1, world.sparse[[0]].toarray())
    estimates, worst = bandit.estimate(world.context(0)), 0.0
    for action in range(0, world.size.actions, max(7, world.size.actions // 15)):
        rows = np.flatnonzero(world.actions == action)
        x = np.column_stack([np.ones(len(rows)), world.sparse[rows].toarray()])
        weighted = x.T if weights is None else x.T * weights[rows]
        solved = np.linalg.solve(weighted @ x + precision, probe)
        expected = (
            solved @ (weighted @ world.rewards[rows] + precision @ (mean + pulls[action])),
            (solved @ probe) ** 0.5,
        )
        worst = max(worst, float(np.abs(np.subtract(estimates[action], expected)).max()))
    return worst
