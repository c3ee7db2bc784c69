"""Whether a policy has learned from the rows that it is to be scored on."""

import math
from collections.abc import Iterable

from stream_bandit.bandit import Bandit
from stream_bandit.evaluation.survey import Survey
from stream_bandit.features.joined import Joined


def learned_share(bandit: Bandit, log: Iterable[Joined], survey: Survey) -> float | None:
    """The share of the log that the policy learned from, or None if nothing tells."""
    own, totals = bandit.provenance, bandit.totals()
    share = own.overlap(log).share if own.rows else 0.0
    if share:
        return share
    timed = survey.timed and not own.untimed_rows
    unnoted = sum(count for count, _ in totals.values()) > own.rows
    if (unnoted or (share is None and not timed)) and _has_the_totals(bandit, survey):
        return 1.0
    if share is None and timed:
        return 1.0  # rows from the very times that it learned from, and no sign that they differ
    return None if unnoted else share


def _has_the_totals(bandit: Bandit, survey: Survey) -> bool:
    """Whether each action has the log's count and reward sum, as after `learn_many` on it."""
    learned = {str(action): total for action, total in bandit.totals().items() if total[0]}
    return learned.keys() == survey.shown.keys() and all(
        count == survey.shown[name].count
        and math.isclose(reward_sum, survey.shown[name].reward_sum, rel_tol=1e-6, abs_tol=1e-9)
        for name, (count, reward_sum) in learned.items()
    )
