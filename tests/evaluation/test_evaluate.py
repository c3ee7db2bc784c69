import tracemalloc

import numpy as np
import pytest

from stream_bandit import Bandit, InputError, as_log, evaluate
from stream_bandit.evaluation.folds import FOLDS, folds_of
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.menus import Menus
from tests.support.logs import START, Visits, scored_column

UNIFORM_VALUE = 0.2


def taught(visits, **settings):
    bandit = Bandit(**({"delay": "inf"} | settings))
    bandit.learn_many(visits.contexts, visits.actions, visits.rewards)
    return bandit


@pytest.mark.parametrize("settings", [{"delay": 0}, {"delay": "30d"}, {"strategy": "thompson"}, {}])
def test_chances_of_many_rows_are_those_of_probabilities(settings):
    bandit, contexts = taught(Visits.drawn(60), **settings), Visits.drawn(30, seed=1).contexts
    offers, codes = [[0, 1, 2, 3], [3, "new", "1"], [2]], np.arange(30) % 3
    chances, _ = bandit.chances_of(ContextBatch.build(contexts)[0], Menus.of(offers, codes))
    singly = [
        bandit.probabilities(x, offers[code]) for x, code in zip(contexts, codes, strict=True)
    ]
    assert chances.tolist() == [chance for each in singly for chance in each.values()]


@pytest.mark.parametrize("zeros", [0, 0.5])
def test_the_reward_model_is_the_one_fitted_without_the_rows_fold(zeros):
    visits, policy = Visits.drawn(300), Bandit(actions=[2, 0])
    visits.contexts[np.random.default_rng(0).random((300, 4)) < zeros] = 0
    found = {name: scored_column(visits.log(), policy, name) for name in ("predicted", "expected")}
    for fold in range(FOLDS):
        own = folds_of(visits.log()[0], 0) == fold
        model = taught(visits.take(~own))
        model.refit()
        ids, means, _ = model.estimate_many(visits.contexts[own])
        means = means[:, np.argsort(ids)]
        assert found["predicted"][own] == pytest.approx(
            means[range(own.sum()), visits.actions[own]]
        )
        assert found["expected"][own] == pytest.approx(means[:, [0, 2]].mean(axis=1))


@pytest.mark.parametrize("offered", [1, 4, 5, 7, 30])
def test_the_expected_reward_is_the_mean_of_the_estimates_on_menus_of_any_length(offered):
    random, model = np.random.default_rng(offered), Bandit(actions=range(30))
    model.learn_many(random.normal(size=(900, 3)), random.integers(0, 30, 900), random.random(900))
    contexts = random.normal(size=(20, 4)) * (random.random((20, 4)) < 0.7)  # one is unknown
    offers = np.array([random.permutation(30)[:offered] for _ in range(20)])
    chances, rows = random.random((20, offered)), np.arange(1, 20, 2)
    menus, batch = Menus.of(offers.tolist(), np.arange(20)), ContextBatch.build(contexts)[0]
    means = np.take_along_axis(model.estimate_many(contexts)[1], offers, axis=1)
    expected = (means * chances).sum(axis=1)[rows]
    assert model.expect_rows(batch, menus, chances.ravel(), rows) == pytest.approx(expected)


def test_a_policy_from_other_rows_is_better_and_is_left_as_it_was():
    policy, visits = taught(Visits.drawn(4000)), Visits.drawn(4000, seed=1)
    before = policy.summary().actions, policy.position
    outcome = evaluate(visits.log(candidates=[[0, 1, 2, 3, "new"]] * 4000), policy)
    assert (outcome.verdict, outcome.in_sample, outcome.backtest) == ("better", False, None)
    assert (policy.summary().actions, policy.position) == before


@pytest.mark.parametrize("way", ["learn_many", "part of the log", "more than the log"])
def test_a_policy_scored_on_its_own_rows_is_marked_and_never_better(way):
    visits, policy = Visits.drawn(6000), Bandit(delay="inf")
    if way == "learn_many":
        policy = taught(visits)
    else:
        policy.learn_valid(visits.take(slice(3000 if way == "part of the log" else None)).log()[0])
    log = visits.take(slice(4000 if way == "more than the log" else None)).log()
    outcome = evaluate(log, policy)
    assert outcome.in_sample
    assert outcome.difference.low > 0
    assert outcome.verdict == "cannot tell"
    assert outcome.backtest.estimates == evaluate(log, delay="inf").estimates


def test_an_in_sample_policy_that_forgets_is_scored_on_a_log_without_times():
    visits = Visits.drawn(300)
    assert evaluate(visits.log(times=None), taught(visits, half_life="1h")).backtest.rows == 300


def test_a_dropped_field_is_named_once(caplog):
    evaluate(as_log([{"user": str(row)} for row in range(900)], [1, 2] * 450, [0, 0, 1] * 300))
    assert caplog.text.count('dropped "user"') == 1


def test_logged_candidates_restrict_the_choices():
    candidates = [["a", "b"], ["a", "b", "c", "c"], None, ["7", 7, "a"]]
    log = as_log([{}] * 4, ["a", "b", "c", 7], [1, 2, 4, 8], [0.5] * 4, candidates=candidates)
    ips = np.mean([1 / 2, 2 / 3, 4 / 4, 8 / 2]) / 0.5
    assert evaluate(log, "uniform").estimates["ips"].value == pytest.approx(ips)


def test_a_log_with_no_propensities_has_them_estimated_and_says_so():
    visits = Visits.drawn(6000, lean=1)
    outcome = evaluate(visits.log(propensities=None), "uniform")
    assert outcome.estimated_propensities
    assert "every estimate but dm needs" in outcome.caveats[0]
    assert outcome.logged.high < UNIFORM_VALUE - 0.02
    assert outcome.estimates["snips"].value == pytest.approx(UNIFORM_VALUE, abs=0.02)
    estimated = scored_column(visits.log(propensities=None), Bandit(), "propensities")
    assert np.abs(estimated - visits.propensities).mean() < 0.03


def test_rows_that_lack_a_propensity_are_counted_and_the_others_keep_theirs():
    visits = Visits.drawn(1000)
    log = visits.log(propensities=[None] * 300 + visits.propensities[300:].tolist())
    assert "300 of 1,000 rows" in evaluate(log, "uniform").caveats[0]
    used = scored_column(log, Bandit(), "propensities")
    assert (used[300:] == visits.propensities[300:]).all()
    assert np.abs(used[:300] - visits.propensities[:300]).mean() < 0.06


def test_tiny_propensities_move_neither_the_models_nor_the_capped_estimates():
    visits = Visits.drawn(2000)
    tiny = visits.propensities.copy()
    tiny[visits.rewards.argmax()] = 1e-12
    usual, wild = evaluate(visits.log(), delay=0), evaluate(visits.log(propensities=tiny), delay=0)
    assert wild.estimates["dm"].value == usual.estimates["dm"].value
    assert wild.estimates["capped_ips"].value <= usual.estimates["ips"].value + wild.cap / 2000
    assert wild.estimates["ips"].value > 1e5
    assert wild.verdict == "cannot tell"


def test_actions_that_the_log_never_shows_are_unsupported():
    log, policy = Visits.drawn(500).log(), Bandit(actions=[0, 1, 2, "new"])
    assert scored_column(log, policy, "unsupported") == pytest.approx(0.25)
    assert "lacks support" in evaluate(log, policy).summary


@pytest.mark.parametrize("propensities", [np.ones(2000), None])
def test_a_logger_that_never_explores_supports_only_its_own_choice(propensities):
    kinds = np.arange(2000) % 2
    log = as_log([{"device": str(kind)} for kind in kinds], kinds, kinds, propensities)
    assert evaluate(log, "uniform").unsupported == pytest.approx(0.5)


def test_an_action_is_unsupported_before_it_came_and_a_back_test_is_not_offered_it():
    random, late = np.random.default_rng(0), np.arange(6000) >= 3000
    actions, times = random.integers(0, 2 + late), START + np.arange(6000)
    log = as_log([{}] * 6000, actions, random.random(6000), 1 / (2 + late), times=times)
    assert evaluate(log, "uniform").unsupported == pytest.approx(1 / 6, abs=0.005)
    assert evaluate(log).unsupported == 0


def test_memory_does_not_grow_with_rows_times_actions():
    rows, actions = 20_000, 1_000
    log = as_log(np.zeros((rows, 0)), np.arange(rows) % actions, np.ones(rows), [1e-3] * rows)
    evaluate(Visits.drawn(50).log(), "uniform")  # compiling is not what is measured
    tracemalloc.start()
    evaluate(log, "uniform")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * actions * 8 / 4


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda log: evaluate("clicks.csv"), "open_log"),
        (lambda log: evaluate([]), "no rows"),
        (lambda log: evaluate(log, "best"), "expected a Bandit"),
        (lambda log: evaluate(log, flor=0), "did you mean floor"),
        (lambda log: evaluate(log, compare=["floor=2"]), 'compare "floor=2": floor is'),
        (lambda log: evaluate(log, half_life="1d"), "no time column"),
        (lambda log: as_log([{}, {}], [1, 2], [1, 0], [0.5, 0]), "row 1: propensity is 0"),
        (lambda log: as_log([{}], [1], [1], candidates=[[2]]), "row 0: action 1 is not among"),
        (lambda log: as_log([{}], [1], [1], ["often"]), "row 0: propensity is"),
        (lambda log: as_log([{}], [1], [1], [0.5, 0.5]), "2 propensities for 1"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call(Visits.drawn(10).log(times=None))
