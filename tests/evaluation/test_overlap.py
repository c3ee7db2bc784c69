"""A policy that was taught by `learn` or `learn_many`, which leave no sketch of their rows."""

import numpy as np
import pytest

from stream_bandit import Bandit, as_log, evaluate
from stream_bandit.evaluation import flattery
from stream_bandit.evaluation.policies import Fixed
from tests.support.logs import Visits, survey_of


def noise(rows, seed=0, rate=0.5):
    """No policy is better than another."""
    random = np.random.default_rng(seed)
    contexts, actions = random.normal(size=(rows, 30)), random.integers(0, 10, rows)
    rewards = (random.random(rows) < rate) * 1.0
    return Visits(contexts, actions, rewards, np.full(rows, 0.1), np.arange(rows))


def taught(visits, **settings):
    bandit = Bandit(delay="inf", seed=0, **settings)
    bandit.learn_many(visits.contexts, visits.actions, visits.rewards)
    return bandit


def flattery_of(bandit, log):
    survey = survey_of(log)
    return flattery.flattery(Fixed(bandit, survey), bandit.summary().examples, log, survey)


@pytest.mark.parametrize("learned", [slice(1900), slice(1000, 3000), slice(700), slice(None)])
@pytest.mark.parametrize("settings", [{}, {"ridge": 1}, {"model": "fm"}])
def test_luck_on_rows_that_it_may_have_learned_is_not_better(learned, settings):
    visits = noise(4000)
    outcome = evaluate(visits.take(slice(2000)).log(), taught(visits.take(learned), **settings))
    assert outcome.difference.low > 0
    assert (outcome.verdict, outcome.in_sample) == ("cannot tell", False)
    assert "may have learned from these rows" in outcome.summary


def test_single_examples_after_a_fit_on_other_rows_are_doubted_and_counted():
    visits, policy = noise(1500), Bandit(delay="inf", ridge=1)
    policy.learn_valid(noise(300, seed=1).log(times=None)[0])
    for row in range(1400):
        policy.learn(visits.contexts[row], visits.actions[row], visits.rewards[row])
    outcome = evaluate(visits.log(), policy)
    assert (outcome.difference.low > 0, outcome.verdict) == (True, "cannot tell")
    assert "not known of 1,400 of its examples" in outcome.caveats[-1]


@pytest.mark.parametrize(
    "columns",
    [
        {"propensities": None},
        {"weights": np.arange(2000) % 3},
        {"positions": np.arange(2000) % 2, "pages": np.arange(2000) // 2},
        {"candidates": [list(range(10))[:: 1 - 2 * (row % 2)] for row in range(2000)]},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_any_form_of_log_is_doubted(columns):
    visits = noise(2000)
    outcome = evaluate(visits.log(**columns), taught(visits.take(slice(1900)), ridge=1))
    assert (outcome.difference.low > 0, outcome.verdict) == (True, "cannot tell")


def test_a_gain_beyond_any_flattery_is_better_with_a_caveat():
    outcome = evaluate(Visits.drawn(4000, seed=1).log(), taught(Visits.drawn(4000)))
    assert outcome.verdict == "better"
    assert "too high" in outcome.caveats[-1]


def test_held_out_lifts_the_doubt_and_changes_no_estimate_but_hides_no_known_overlap():
    visits = noise(2000)
    log, policy = visits.log(), taught(visits.take(slice(1900)))
    doubted, trusted = evaluate(log, policy), evaluate(log, policy, held_out=True)
    assert (trusted.verdict, trusted.caveats) == ("better", doubted.caveats[:-1])
    assert trusted.estimates == doubted.estimates
    assert evaluate(log, taught(visits), held_out=True).in_sample


def test_flattery_is_what_leaving_each_row_out_takes_away():
    random, settings = np.random.default_rng(0), {"strategy": "greedy", "ridge": 1, "floor": 0}
    contexts, actions = random.normal(size=(60, 8)), np.arange(60) % 2
    visits = Visits(contexts, actions, random.normal(size=60), np.full(60, 0.5), np.arange(60))
    policy, terms = taught(visits, **settings), []
    means = policy.estimate_many(contexts)[1][np.arange(60), actions]
    for row, (context, action) in enumerate(zip(contexts, actions.tolist(), strict=True)):
        without = taught(visits.take(np.arange(60) != row), **settings)
        leaning = policy.probabilities(context)[action] - without.probabilities(context)[action]
        terms.append(leaning / 0.5 * (visits.rewards[row] - means[row]))
    assert flattery_of(policy, visits.log()) == pytest.approx(1.25 * np.mean(terms))
    assert np.count_nonzero(terms) > 3


def test_a_sample_gives_about_the_flattery_of_all_rows_when_rewards_are_rare(monkeypatch):
    visits = noise(12_000, rate=0.02)
    policy, log = taught(visits, ridge=1), visits.log()
    monkeypatch.setattr(flattery, "SAMPLE", 1000)
    whole = flattery_of(policy, log)
    monkeypatch.setattr(flattery, "SAMPLE", 10)
    assert flattery_of(policy, log) == pytest.approx(whole, rel=0.2)


def test_a_logged_action_that_the_policy_lacks_adds_nothing():
    policy = Bandit(delay="inf")
    policy.learn_many([{}] * 4, ["a", "b"] * 2, [1, 0] * 2)
    assert flattery_of(policy, as_log([{}] * 2, ["c", "d"], [1, 0], [0.5] * 2)) == 0
