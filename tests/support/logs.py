"""A small world whose truth is known, and logs of it."""

from dataclasses import dataclass

import numpy as np

from stream_bandit import as_log
from stream_bandit.evaluation.policies import Fixed
from stream_bandit.evaluation.scoring import score
from stream_bandit.evaluation.survey import Survey

ACTIONS = 4
START = 1.7e9


@dataclass
class Visits:
    """Action a pays 0.2 more where feature a is positive, and the logger leans to the reverse."""

    contexts: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    propensities: np.ndarray
    times: np.ndarray

    @classmethod
    def drawn(cls, rows, seed=0, lean=0.5):
        random = np.random.default_rng(seed)
        contexts = random.normal(size=(rows, ACTIONS))
        chances = np.exp(-lean * contexts)
        chances /= chances.sum(axis=1, keepdims=True)
        actions = (chances.cumsum(axis=1) < random.random((rows, 1))).sum(axis=1)
        logged = np.arange(rows), actions
        rewards = random.random(rows) < 0.1 + 0.2 * (contexts[logged] > 0)
        return cls(contexts, actions, rewards * 1.0, chances[logged], START + np.arange(rows))

    def take(self, rows):
        return Visits(*(column[rows] for column in vars(self).values()))

    def log(self, **changes):
        return as_log(**(vars(self) | changes))


def survey_of(log):
    survey = Survey()
    for chunk in log:
        survey.add(chunk)
    return survey


def scored_column(log, policy, name):
    survey = survey_of(log)
    parts = score(log, survey, [Fixed(policy, survey)])
    return np.concatenate([getattr(part, name) for (part,) in parts])
