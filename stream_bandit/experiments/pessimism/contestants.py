"""The jobs of the study. Each scores one family of policies on one series of A/B tests."""

from stream_bandit.experiments.pessimism import policy_learning
from stream_bandit.experiments.pessimism.design import SETTINGS, draw_series
from stream_bandit.experiments.pessimism.validation import RidgeChooser
from stream_bandit.experiments.policies import (
    PUBLISHED_ALPHAS,
    Tally,
    best_of,
    default_bandit,
    item_coefficients,
    sweep_alphas,
    teach_default,
    textbook_bandit,
    tuned,
)
from stream_bandit.experiments.study import Row
from stream_bandit.simulation.shop import logging_chances

MLE_RIDGE = 1e-8
#: The rows of this policy hold each α that was tried. LCB is the best of them.
SWEEP = "sweep"


def textbook(setting: str, items: int, epsilon: float, run: int, sizes: list[int]) -> list[Row]:
    series, laws = draw_series(setting, items, epsilon, run, sizes[-1]), SETTINGS[setting]
    truth, bandit, chooser = series.truth, textbook_bandit(items), RidgeChooser(items, laws.ridges)
    logging = truth.score_chances(logging_chances(truth.contexts, epsilon, laws.logger))
    skyline, rows = truth.score_skyline(), []
    for users, addition in series.additions(sizes):
        Tally.of(addition).teach(bandit)
        chooser.add(addition)
        mle = truth.score(tuned(bandit, MLE_RIDGE))
        sweep = sweep_alphas(bandit, chooser.choose(), PUBLISHED_ALPHAS, truth)
        scores = [("logging", logging), ("MLE", mle), ("MAP", sweep[0]), ("LCB", best_of(sweep))]
        scores += [("skyline", skyline), *((SWEEP, score) for score in sweep)]
        rows += [{"users": users, "policy": policy, **score} for policy, score in scores]
    return rows


def default(setting: str, items: int, epsilon: float, run: int, sizes: list[int]) -> list[Row]:
    series = draw_series(setting, items, epsilon, run, sizes[-1])
    bandit, rows = default_bandit(items), []
    for users, addition in series.additions(sizes):
        teach_default(bandit, addition)
        rows.append({"users": users, "policy": "default", **series.truth.score(bandit)})
    return rows


def learners(setting: str, items: int, epsilon: float, run: int, users: int) -> list[Row]:
    """Each learned policy shows its most probable item, as the others show their best."""
    (log, truth), laws = draw_series(setting, items, epsilon, run, users), SETTINGS[setting]
    bandit, chooser = textbook_bandit(items), RidgeChooser(items, laws.ridges)
    Tally.of(log).teach(bandit)
    chooser.add(log)
    means = log.visits.contexts @ item_coefficients(tuned(bandit, chooser.choose()), items)
    logging = logging_chances(log.visits.contexts, epsilon, laws.logger)
    objectives = {
        "IPS": policy_learning.ips(log),
        "capped IPS": policy_learning.ips(log, policy_learning.WEIGHT_CAP),
        "KL-penalised IPS": policy_learning.penalised_ips(log, logging),
        "doubly robust": policy_learning.doubly_robust(log, means),
    }
    rows = []
    for policy, objective in objectives.items():
        logits = truth.contexts @ policy_learning.maximise(objective)
        rows.append({"policy": policy, **truth.score_actions(logits.argmax(axis=1))})
    return rows
