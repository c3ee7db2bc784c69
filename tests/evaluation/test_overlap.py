"""A policy that was taught by `learn` or `learn_many`, which do not note every row."""

import numpy as np
import pytest

from stream_bandit import Bandit, as_log, evaluate, load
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


def test_rows_of_learn_many_that_are_not_in_the_log_are_cleared_also_after_saving(tmp_path):
    policy, own = Bandit(delay="inf"), noise(5000)
    for start in range(0, 5000, 50):
        part = own.take(slice(start, start + 50))
        policy.learn_many(part.contexts, part.actions, part.rewards)
    policy.save(tmp_path / "p")
    cleared = load(tmp_path / "p").provenance.witnesses.cleared
    assert cleared(noise(5000, seed=1).log()) == 4960
    for shared in (slice(1000), slice(4000, None), slice(0, None, 5)):
        assert 3500 < cleared(own.take(shared).log()) <= 4000
    assert cleared(own.log()) == 0


def test_other_rewards_and_other_columns_do_not_clear_a_row():
    rows = [{"x": row, "y": -row} for row in range(1, 101)]
    policy = Bandit()
    policy.learn_many(rows, ["a"] * 100, [1] * 100)

    def cleared(contexts):
        return policy.provenance.witnesses.cleared(as_log(contexts, ["a"] * 100, [7] * 100))

    assert cleared([row | {"z": 1} for row in rows]) == 0
    assert cleared([{"x": row["x"]} for row in rows]) == 0
    assert cleared([row | {"x": 0.5} for row in rows]) == 99


def test_a_small_honest_gain_is_better_after_learn_many_and_doubted_after_learn():
    def drawn(rows, seed):
        visits = noise(rows, seed)
        gain = 0.15 * visits.contexts[np.arange(rows), visits.actions]
        visits.rewards[:] += gain
        return visits

    own, log, singly = drawn(2000, 1), drawn(2000, 2).log(), Bandit(delay="inf", seed=0)
    for row in zip(own.contexts, own.actions, own.rewards, strict=True):
        singly.learn(*row)
    assert evaluate(log, taught(own)).verdict == "better"
    assert evaluate(log, singly).verdict == "cannot tell"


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
