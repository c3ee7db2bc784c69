"""Whether a policy has learned from the rows that it is to be scored on."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from stream_bandit.bandit import Bandit
from stream_bandit.evaluation.survey import Survey
from stream_bandit.features.joined import Joined


class Seen(NamedTuple):
    share: float = 0.0  # of the log, that the policy is known to have learned from
    unchecked: int = 0  # its examples of which nothing tells whether they are in the log


def seen_by(bandit: Bandit, log: Iterable[Joined], survey: Survey) -> Seen:
    own = bandit.provenance
    share = own.overlap(log).share if own.rows else 0.0
    if share:
        return Seen(share)
    timed = survey.timed and not own.untimed_rows
    unnoted = max(sum(count for count, _ in bandit.totals().values()) - own.rows, 0)
    if (unnoted or (share is None and not timed)) and _has_the_totals(bandit, survey):
        return Seen(1.0)
    if share is None and timed:
        return Seen(1.0)  # rows from the very times that it learned, and no sign that they differ
    unnoted = max(unnoted - own.witnesses.cleared(log), 0)
    return Seen(unchecked=unnoted + (own.rows if share is None else 0))


def _has_the_totals(bandit: Bandit, survey: Survey) -> bool:
    """Whether each action has the log's count and reward sum, as after `learn_many` on it."""
    learned = {str(action): total for action, total in bandit.totals().items() if total[0]}
    return learned.keys() == survey.shown.keys() and all(
        count == survey.shown[name].count
        and math.isclose(reward_sum, survey.shown[name].reward_sum, rel_tol=1e-6, abs_tol=1e-9)
        for name, (count, reward_sum) in learned.items()
    )
