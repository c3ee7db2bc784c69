"""How far a policy's estimate would be too high if, unknown to us, it had learned these rows.

A row that was learned has drawn its action's mean toward its own reward, and so the policy leans
toward the lucky rows. Each row's pull is taken out again, as in leave-one-out cross-validation.
"""

from collections.abc import Iterator, Mapping
from math import sqrt

import numpy as np

from stream_bandit.evaluation.blocks import blocks
from stream_bandit.evaluation.folds import draws_by_page
from stream_bandit.evaluation.policies import Fixed, chances_in_slots, logged_places
from stream_bandit.evaluation.scoring import BLOCK_CELLS
from stream_bandit.evaluation.slots import Slots, page_starts
from stream_bandit.evaluation.spool import Spool
from stream_bandit.evaluation.survey import Survey
from stream_bandit.features.joined import Joined
from stream_bandit.model.layout import Floats
from stream_bandit.policy.outlook import Outlook, rule_of

# Rows that tip a choice are about 1 / √rows of all, so a sample this many times √rows has enough.
SAMPLE = 100
_MOST_LEVERAGE = 0.99  # a learned row's is below 1
# Leaving a row out does not undo its part in the prior, and what is left scatters more than the
# interval allows. With this much, a policy taught pure noise is seldom "better".
_MARGIN = 1.25


def flattery(policy: Fixed, unchecked: int, log: Spool, survey: Survey) -> float:
    """In reward for an impression, if as many rows as can be are among `unchecked` examples."""
    counts = {str(action): count for action, (count, _) in policy.bandit.totals().items()}
    most = {name: min(counts.get(name, 0), each.count) for name, each in survey.shown.items()}
    share = min(unchecked / max(sum(most.values()), 1), 1.0)
    learned = {name: share * most[name] / each.count for name, each in survey.shown.items()}
    gain = 0.0
    for rows, stands_for, first_row in _sample(log, survey, len(policy.actions)):
        k, propensities = _weights(rows), _propensities(rows, survey)
        gains = _gains(policy, rows, k, first_row, survey) * k / propensities
        gain += float((gains * stands_for) @ _by_action(rows, learned))
    return max(_MARGIN * gain / sum(float(_weights(chunk).sum()) for chunk in log), 0.0)


def _sample(log: Spool, survey: Survey, actions: int) -> Iterator[tuple[Joined, Floats, int]]:
    """Whole pages, with how many rows each row stands for. Heavy and lucky rows are likelier."""
    mean = sum(each.reward_sum for each in survey.shown.values()) / survey.rows

    def importance(rows: Joined) -> Floats:
        return _weights(rows) * (rows.rewards - mean) ** 2 / _propensities(rows, survey)

    usual = sum(float(importance(chunk).sum()) for chunk in log) / survey.rows or 1.0
    first_row = 0
    for block in blocks(log, max(BLOCK_CELLS // max(survey.longest_menu, actions), 1)):
        chances = np.minimum(SAMPLE / sqrt(survey.rows) * (1 + importance(block) / usual) / 2, 1)
        if (pages := page_starts(block)) is not None:
            chances = np.repeat(np.maximum.reduceat(chances, pages[:-1]), np.diff(pages))
        if len(rows := np.flatnonzero(draws_by_page(block, first_row, purpose=4) < chances)):
            yield block.take(rows), 1 / chances[rows], first_row
        first_row += len(block)


def _by_action(rows: Joined, by_name: Mapping[str, float]) -> Floats:
    found = [by_name.get(str(action), 0.0) for action in rows.actions.values]
    return np.array(found).take(rows.actions.codes)


def _weights(rows: Joined) -> Floats:
    given = rows.details.weights
    return np.ones(len(rows)) if given is None else np.nan_to_num(given, nan=1.0)


def _propensities(rows: Joined, survey: Survey) -> Floats:
    """The action's share of the log stands in for one that is missing."""
    shares = {name: each.count / survey.rows for name, each in survey.shown.items()}
    given, usual = rows.details.propensities, _by_action(rows, shares)
    return usual if given is None else np.where(np.isnan(given), usual, given)


def _gains(policy: Fixed, rows: Joined, k: Floats, first_row: int, survey: Survey) -> Floats:
    """Each row's residual, times what the row's own pull adds to the chance of its action."""
    menus, slots = policy.menus(rows), Slots.of(rows, survey.origin)
    firsts, sizes = slots.lists[:-1], np.diff(menus.cells)
    forecast = policy.bandit.forecast_of(rows.take(firsts), menus.take(firsts))
    cells = np.flatnonzero(menus.offered() == np.repeat(logged_places(rows, menus), sizes))
    offered = np.searchsorted(menus.cells, cells, "right") - 1  # the rows that offer their action
    lists = np.searchsorted(slots.lists, offered, "right") - 1
    entries = forecast.starts[lists] + cells - menus.cells[offered]
    residuals = rows.rewards[offered] - forecast.means[entries]
    leverages = np.minimum(k[offered] * forecast.widths[entries] ** 2, _MOST_LEVERAGE)
    means = forecast.means.astype(float)
    means[entries] -= residuals * leverages / (1 - leverages)
    rule = rule_of(policy.bandit.settings)
    own, without = (
        chances_in_slots(Outlook(each, rule), slots, menus, first_row)[cells]
        for each in (forecast, forecast._replace(means=means))
    )
    gains = np.zeros(len(rows))
    gains[offered] = residuals * (own - without)
    return gains
