"""Scored rows from a world without contexts, whose truth is known."""

import numpy as np

from stream_bandit.evaluation.scored import Scored
from stream_bandit.evaluation.tally import Tally
from stream_bandit.ids import IdColumn

RATES = np.array([0.02, 0.04, 0.06, 0.2])
LOGGER = np.array([0.7, 0.2, 0.09, 0.01])
BEST, WORST = np.array([0, 0, 0.5, 0.5]), np.array([1.0, 0, 0, 0])


def scored(policy, rows=20_000, *, logger=LOGGER, rates=RATES, seed=0, names="abcd") -> Scored:
    """The reward model is biased: it sees half of the differences."""
    random = np.random.default_rng(seed)
    actions = random.choice(len(rates), rows, p=logger).astype(np.int32)
    model, ones = (rates + rates.mean()) / 2, np.ones(rows)
    return Scored(
        actions=IdColumn(list(names), actions),
        rewards=(random.random(rows) < rates[actions]).astype(float),
        times=1_772_355_600 + 30.0 * np.arange(rows),
        weights=None,
        propensities=logger[actions],
        chances=policy[actions],
        predicted=model[actions],
        expected=ones * (policy @ model),
        forecasts=ones * 0.3,
        unsupported=ones * 0,
        shares=dict(zip(names, (policy * rows).tolist(), strict=True)),
    )


def evaluated(*stretches: Scored, **caveats):
    tally = Tally()
    for stretch in stretches:
        tally.add(stretch)
    return tally.result(**caveats)
