"""A log and some policies become `Scored` blocks, in one pass."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from stream_bandit.evaluation.blocks import BLOCK_ROWS, blocks
from stream_bandit.evaluation.policies import Policy
from stream_bandit.evaluation.rewards import RewardModel
from stream_bandit.evaluation.scored import Scored
from stream_bandit.evaluation.support import spread_of
from stream_bandit.evaluation.survey import Survey
from stream_bandit.features.joined import Joined
from stream_bandit.features.menus import Menus
from stream_bandit.model.layout import Floats

# Rows × candidates in memory at a time.
BLOCK_CELLS = 2**20
_NEVER = math.inf, -math.inf


def score(
    log: Iterable[Joined],
    survey: Survey,
    policies: Sequence[Policy],
    hash_features: int | None = None,
) -> Iterator[list[Scored]]:
    """For each block of the log, what each policy makes of it."""
    widest = max(survey.longest_menu, len(survey.shown), *(len(each.actions) for each in policies))
    rows = min(max(BLOCK_CELLS // widest, 1), BLOCK_ROWS)
    rewards, logger = RewardModel(log, hash_features=hash_features), None
    if survey.rows_with_propensity < survey.rows:
        from stream_bandit.evaluation.propensities import PropensityModel  # SciPy is slow to import

        logger = PropensityModel(blocks(log, rows), survey, hash_features)
    first_row = 0
    for block in blocks(log, rows):
        given, weights = block.details.propensities, block.details.weights
        weights = None if weights is None else np.nan_to_num(weights, nan=1.0)
        propensities = np.full(len(block), np.nan) if given is None else given
        if logger:
            estimates, unlikely = logger.estimate(block, first_row)
            unlikely &= np.isnan(propensities)[:, None]
            propensities = np.where(np.isnan(propensities), estimates, propensities)
        predicted, scored = rewards.predict(block, first_row), []
        for policy in policies:
            menus, chances, forecasts = policy.choose(block, first_row)
            ruled_out = logger.cells_of(unlikely, menus) if logger else np.empty(0, bool)
            of_logged, unsupported, shares = _spread(
                block, survey, menus, chances, propensities, weights, ruled_out
            )
            scored.append(
                Scored(
                    actions=block.actions,
                    rewards=block.rewards,
                    times=block.times if survey.timed else None,
                    weights=weights,
                    propensities=propensities,
                    chances=of_logged,
                    predicted=predicted,
                    expected=rewards.expect(block, first_row, menus, chances),
                    forecasts=forecasts,
                    unsupported=unsupported,
                    shares=dict(zip(menus.actions, shares.tolist(), strict=True)),
                )
            )
        yield scored
        first_row += len(block)


def _spread(
    block: Joined,
    survey: Survey,
    menus: Menus,
    chances: Floats,
    propensities: Floats,
    weights: Floats | None,
    ruled_out: NDArray[np.bool_],
) -> tuple[Floats, Floats, Floats]:
    places = {str(action): place for place, action in enumerate(menus.actions)}
    logged = np.array([places.get(str(action), -1) for action in block.actions.values], np.int32)
    return spread_of(
        menus.entries,
        menus.starts,
        menus.codes,
        chances,
        logged[block.actions.codes],
        np.array(propensities),
        np.ones(len(block)) if weights is None else weights,
        np.array(block.times) if survey.timed else np.zeros(len(block)),
        np.array([survey.lifetimes.get(name, _NEVER) for name in places]),
        ruled_out,
    )
