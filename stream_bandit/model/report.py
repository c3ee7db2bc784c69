"""What a model has learned, in a form for people."""

import math
from dataclasses import dataclass

import numpy as np

from stream_bandit.features.context import label
from stream_bandit.features.vocabulary import CONSTANT, FIRST_FEATURE, is_placement
from stream_bandit.ids import Id
from stream_bandit.model.layout import (
    ANCHOR,
    CENTRE,
    COUNT,
    PENALTY,
    PRIOR_MEAN,
    REBUILDS,
    REWARD_SUM,
    THETA,
    UPDATES,
)
from stream_bandit.model.state import State

#: Half the width of a 95% interval.
STANDARD_ERRORS = 1.96


@dataclass(frozen=True)
class Summary:
    """`rank_one_updates` and `rebuilds` count the work of this object, and are not saved."""

    examples: int
    actions: int
    features: int
    reward_sum: float
    optimism: float
    rank_one_updates: int
    rebuilds: int
    dropped_fields: tuple[str, ...]


@dataclass(frozen=True)
class ActionReport:
    """An action's observed mean reward with a 95% interval; the prior's if it has no examples."""

    action: Id
    count: int
    low: float
    mean: float
    high: float
    strongest: list[tuple[str, float]]


def summarise(state: State, optimism: float) -> Summary:
    ledger, meter = state.model.arrays.ledger, state.model.arrays.meter
    return Summary(
        examples=state.model.examples,
        actions=len(state.actions),
        features=len(state.vocabulary.context_names),
        reward_sum=float(ledger[: len(state.actions), REWARD_SUM].sum())
        + state.model.expired.reward_sum,
        optimism=optimism,
        rank_one_updates=int(meter[UPDATES]),
        rebuilds=int(meter[REBUILDS]),
        dropped_fields=tuple(state.vocabulary.dropped),
    )


def describe_actions(state: State, top: int) -> list[ActionReport]:
    model = state.model
    model.maintain(model.everyone)
    _, _, table, ledger, stats, meter = model.arrays
    labels = [label(name) for name in state.vocabulary.names]
    sizes = model.root_mean_squares()[FIRST_FEATURE:]
    sizes *= [not is_placement(name) for name in state.vocabulary.names]
    usual = stats[PRIOR_MEAN] @ stats[CENTRE] if meter[ANCHOR] else stats[PRIOR_MEAN, CONSTANT]
    reports = []
    for slot, (_, reward, weight) in enumerate(model.moments().tolist()):
        mean = reward / weight if weight > 0 else float(usual)
        margin = (
            STANDARD_ERRORS * model.noise / math.sqrt(weight or meter[ANCHOR] or meter[PENALTY])
        )
        theta = table[THETA, FIRST_FEATURE : model.size, slot]
        # By effect on the reward, so that a feature's unit does not decide its rank.
        ranked = np.argsort(-np.abs(theta) * sizes, kind="stable")[:top]
        strongest = [(labels[i], float(theta[i])) for i in ranked if theta[i] != 0 and sizes[i]]
        action, count = state.actions[slot], int(ledger[slot, COUNT])
        reports.append(ActionReport(action, count, mean - margin, mean, mean + margin, strongest))
    return reports
