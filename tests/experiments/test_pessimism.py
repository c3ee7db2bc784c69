import numpy as np
import pytest

from stream_bandit.experiments.pessimism import beta_bernoulli, contestants, policy_learning
from stream_bandit.experiments.pessimism.design import SETTINGS, draw_series
from stream_bandit.experiments.pessimism.study import jobs, tables
from stream_bandit.experiments.pessimism.validation import RidgeChooser
from stream_bandit.experiments.policies import Tally, sweep_alphas, textbook_bandit, tuned
from stream_bandit.experiments.summary import mean_of, where
from stream_bandit.simulation.shop import logging_chances

ITEMS, EPSILON = 6, 0.05
SERIES = "honest", ITEMS, EPSILON, 0


@pytest.fixture(scope="module")
def series():
    return draw_series(*SERIES, 600)


def with_intercept(contexts):
    return np.column_stack([np.ones(contexts.shape[0]), contexts.toarray()])


def plain_ridge(log, ridge, contexts):
    """Each action's means and widths, straight from the formulas."""
    seen, asked, means, widths = with_intercept(log.contexts), with_intercept(contexts), [], []
    for action in range(ITEMS):
        x, r = seen[log.actions == action], log.clicks[log.actions == action]
        inverse = np.linalg.inv(x.T @ x + ridge * np.eye(ITEMS + 1))
        means.append(asked @ inverse @ (x.T @ r))
        widths.append(np.sqrt(((asked @ inverse) * asked).sum(axis=1)))
    return np.column_stack(means), np.column_stack(widths)


def test_the_full_study_has_a_thousand_tests_in_each_setting():
    textbook = [job.arguments for job in jobs(quick=False) if job.function is contestants.textbook]
    for setting in SETTINGS:
        assert sum(len(each["sizes"]) for each in where(textbook, setting=setting)) == 1_000


def test_a_growing_log_of_merged_rows_scores_as_the_formulas_do(series):
    log, truth = series
    rows = contestants.textbook(*SERIES, sizes=[200, 400, 600])
    for row in where(rows, users=400, policy="sweep")[::3]:
        means, widths = plain_ridge(log[log.users < 400], row["ridge"], truth.contexts)
        bounds = means - row["alpha"] * widths
        earned = np.take_along_axis(truth.rates, bounds.argmax(axis=1)[:, None], 1).mean()
        assert row["reward"] == pytest.approx(100 * earned)
        assert row["disappointment"] == pytest.approx(100 * (bounds.max(axis=1).mean() - earned))


def test_a_sweep_scores_what_the_bandit_chooses(series):
    bandit = textbook_bandit(ITEMS)
    Tally.of(series.log).teach(bandit)
    for row in sweep_alphas(bandit, 5.0, [0, 0.3], series.truth):
        chosen = series.truth.score(tuned(bandit, 5.0, row["alpha"]))
        assert row == pytest.approx(row | chosen)


def test_the_chosen_ridge_has_the_least_error_on_held_out_users(series):
    log, ridges = series.log, SETTINGS["honest"].ridges
    training, held_out = log[log.users % 5 > 0], log[log.users % 5 == 0]

    def error(ridge):
        means = plain_ridge(training, ridge, held_out.contexts)[0]
        return ((means[np.arange(len(held_out)), held_out.actions] - held_out.clicks) ** 2).sum()

    chooser = RidgeChooser(ITEMS, ridges)
    for _, addition in series.additions([300, 600]):
        chooser.add(addition)
    assert chooser.choose() == min(ridges, key=error)


def test_pessimism_pays_under_a_narrow_logger_in_the_authors_setting():
    rows = [row for run in range(3) for row in contestants.textbook("authors", 25, 0, run, [2500])]
    greedy, cautious = (where(rows, policy=policy) for policy in ("MAP", "LCB"))
    assert mean_of(cautious, "reward") > 1.05 * mean_of(greedy, "reward")
    assert mean_of(greedy, "disappointment") > 1 > mean_of(cautious, "disappointment")


@pytest.mark.parametrize("name", ["ips", "capped", "penalised", "robust"])
def test_an_objective_and_its_slope_are_those_of_the_formula(series, name):
    log, rng = series.log, np.random.default_rng(0)
    logging = logging_chances(log.visits.contexts, EPSILON)
    means = rng.uniform(0, 0.03, logging.shape)
    objective = {
        "ips": policy_learning.ips(log),
        "capped": policy_learning.ips(log, cap=2),
        "penalised": policy_learning.penalised_ips(log, logging, weight=0.01),
        "robust": policy_learning.doubly_robust(log, means),
    }[name]

    def formula(weights):
        chances, shown = np.exp(log.contexts @ weights), (np.arange(len(log)), log.actions)
        chances /= chances.sum(axis=1, keepdims=True)
        ratios, guesses = chances[shown] / log.propensities, means[log.visit]
        return {
            "ips": log.clicks @ ratios,
            "capped": log.clicks @ np.minimum(ratios, 2),
            "penalised": log.clicks @ ratios + 0.01 * (logging[log.visit] * np.log(chances)).sum(),
            "robust": (chances * guesses).sum() + (log.clicks - guesses[shown]) @ ratios,
        }[name]

    weights, step = rng.normal(size=(2, ITEMS, ITEMS))
    value, slope = objective.value_and_slope(weights)
    assert value == pytest.approx(formula(weights), rel=1e-4)
    change = (formula(weights + 1e-6 * step) - formula(weights - 1e-6 * step)) / 2e-6
    assert (slope * step).sum() == pytest.approx(change, rel=1e-3)


def test_every_policy_learner_improves_on_a_uniform_logger():
    arguments = "honest", ITEMS, 1, 0, 3_000
    truth = draw_series(*arguments).truth
    halfway = 100 * (truth.rates.mean() + truth.rates.max(axis=1).mean()) / 2
    assert all(row["reward"] > halfway for row in contestants.learners(*arguments))


def test_the_three_actions_are_ranked_as_published():
    rows = beta_bernoulli.example()
    published = {"MLE": "1 > 2 > 3", "MAP": "2 > 3 > 1", "UCB": "2 > 1 > 3", "LCB": "3 > 2 > 1"}
    for key in ("ranking", "by_beta_posterior"):
        assert {row["policy"]: row[key] for row in rows} == published
    assert where(rows, policy="MAP")[0]["action_2"] == pytest.approx(4 / 11)


def test_gains_are_taken_test_by_test():
    cells = [(10, 1, 2.0, 2.0), (250, 0, 1.0, 1.5)]
    rows = [
        {"setting": "s", "items": items, "epsilon": epsilon, "users": 1, "run": 0, "policy": policy}
        | {"reward": lcb if policy == "LCB" else others, "disappointment": 0}
        for items, epsilon, others, lcb in cells
        for policy in ("logging", "MLE", "MAP", "LCB", "default", "skyline", "IPS")
    ]
    gains = tables(rows)["gains"][0]
    expected = {"mean": 25, "most": 50, "items_250_epsilon_0": 50, "uniform_logging": 0}
    assert gains == gains | expected
