"""A log and some policies become `Scored` blocks, in one pass."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stream_bandit.evaluation import lists
from stream_bandit.evaluation.blocks import BLOCK_ROWS, blocks
from stream_bandit.evaluation.folds import Folds
from stream_bandit.evaluation.policies import Choices, Policy, logged_places, menus_of
from stream_bandit.evaluation.rewards import RewardModel
from stream_bandit.evaluation.scored import Scored
from stream_bandit.evaluation.slots import Slots, page_starts
from stream_bandit.evaluation.support import CERTAIN, spread_of
from stream_bandit.evaluation.survey import Survey
from stream_bandit.features.joined import Joined
from stream_bandit.features.menus import Menus
from stream_bandit.model.layout import Floats, Offsets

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
    rewards, logger = RewardModel(log, survey, hash_features=hash_features), None
    if survey.rows_with_propensity < survey.rows:
        from stream_bandit.evaluation.propensities import PropensityModel  # SciPy is slow to import

        logger = PropensityModel(blocks(log, rows), survey, hash_features)
    in_lists = survey.paged and survey.slotted
    even = in_lists and not logger and all(_is_even(chunk, survey) for chunk in log)
    first_row = 0
    for block in blocks(log, rows):
        given, weights = block.details.propensities, block.details.weights
        weights = None if weights is None else np.nan_to_num(weights, nan=1.0)
        propensities = np.full(len(block), np.nan) if given is None else given
        if even:  # whatever came before, each candidate had the same chance of this slot
            propensities = 1 / _sizes(block, survey)
        if logger:
            estimates, unlikely = logger.estimate(block, first_row)
            unlikely &= np.isnan(propensities)[:, None]
            propensities = np.where(np.isnan(propensities), estimates, propensities)
        slots = Slots.of(block, survey.origin) if survey.slotted else None
        folds = Folds(block, first_row)
        attention = rewards.attention(folds, slots) if slots else np.ones(1)
        predicted, scored = attention * rewards.predict(block, folds), []
        for policy in policies:
            menus, chances, forecasts = choices = policy.choose(block, first_row)
            ruled_out = logger.cells_of(unlikely, menus) if logger else np.empty(0, bool)
            of_logged, unsupported, shares = _spread(
                block, survey, menus, chances, propensities, weights, ruled_out
            )
            part = Scored(
                actions=block.actions,
                rewards=block.rewards,
                times=block.times if survey.timed else None,
                weights=weights,
                propensities=propensities,
                chances=of_logged,
                predicted=predicted,
                expected=attention * rewards.expect(block, folds, menus, chances),
                forecasts=None if slots else forecasts,  # they are for the top slot
                unsupported=unsupported,
                shares=dict(zip(menus.actions, shares.tolist(), strict=True)),
                places=slots.places if slots else None,
                pages=page_starts(block),
            )
            if slots and in_lists:
                part = _as_lists(part, block, survey, choices, slots, attention, even)
            scored.append(part)
        yield scored
        first_row += len(block)


def _as_lists(
    part: Scored,
    block: Joined,
    survey: Survey,
    choices: Choices,
    slots: Slots,
    attention: Floats,
    even: bool,
) -> Scored:
    """Add what follows from the slots of one list excluding each other."""
    assert part.pages is not None
    menus, sizes, given = choices.menus, _sizes(block, survey), block.details.propensities
    if given is None:  # estimated propensities are those of a slot, whatever came before
        return part
    outcomes = np.array([part.rewards, part.rewards - part.predicted])
    columns = np.vstack([np.ones(len(block)), given < CERTAIN, outcomes / attention])
    crossed = lists.crossings(
        menus, choices.chances, logged_places(block, menus), slots.lists, columns
    )
    offered = np.ones(len(block)) if survey.longest_menu else 1 - part.unsupported
    page_weights = lists.pseudo_inverse_weights(
        part.chances, crossed.anywhere, offered, sizes, slots.lists, part.pages
    )
    if even:
        return replace(part, page_weights=page_weights, evening=np.ones(len(page_weights)))
    # An item that the logger put earlier had no chance here, so its outcome there stands in.
    before = crossed.before * np.isfinite(given)
    own = part.chances / part.propensities
    weights, totals = own + before[0], own * outcomes + attention * before[2:]
    return replace(
        part,
        page_weights=page_weights,
        evening=lists.evening_weights(given, sizes, slots, part.pages),
        borrowed=before[0],
        outcomes=np.divide(totals, weights, out=outcomes, where=weights > 0).T,
        unsupported=np.maximum(part.unsupported - before[1] * (given >= CERTAIN), 0.0),
    )


def _sizes(block: Joined, survey: Survey) -> Offsets:
    """How many candidates the logger had for each row's list."""
    return np.diff(menus_of(block, survey.actions).cells)


def _is_even(block: Joined, survey: Survey) -> bool:
    assert block.details.propensities is not None
    slots = Slots.of(block, survey.origin)
    return lists.is_even(block.details.propensities, _sizes(block, survey), slots)


def _spread(
    block: Joined,
    survey: Survey,
    menus: Menus,
    chances: Floats,
    propensities: Floats,
    weights: Floats | None,
    ruled_out: NDArray[np.bool_],
) -> tuple[Floats, Floats, Floats]:
    return spread_of(
        menus.entries,
        menus.starts,
        menus.codes,
        chances,
        logged_places(block, menus),
        np.array(propensities),
        np.ones(len(block)) if weights is None else weights,
        np.array(block.times) if survey.timed else np.zeros(len(block)),
        np.array([survey.lifetimes.get(str(action), _NEVER) for action in menus.actions]),
        ruled_out,
    )
