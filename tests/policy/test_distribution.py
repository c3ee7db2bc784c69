"""The kernels behind every propensity, against their plain twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

from stream_bandit import Bandit
from stream_bandit.compiled import kernel
from stream_bandit.policy.dial import Rule
from stream_bandit.policy.distribution import distribute_each, draw
from stream_bandit.policy.slots import OPEN, fill_pages
from stream_bandit.policy.thompson import win_chances
from tests.support.bandits import made_log

NOISE = 0.7
GREEDY = Rule(spread=0, floor=0, thompson=False, caps_newcomers=False, trial=0)
RULES = {
    "ucb": Rule(1.5, 0.1, False, True, 0),
    "lcb with trials": Rule(-0.5, 0.1, False, True, 0.3),
    "thompson": Rule(0.4, 0, True, False, 0),
    "wide thompson": Rule(8, 0, True, False, 0),
    "capped thompson": Rule(0.8, 0.2, True, True, 0.1),
}
rules = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)


def winners(rule, mean, width, worth):
    if rule.thompson:
        return win_chances(worth * mean, worth * rule.spread * NOISE * width)
    scores = worth * (mean + rule.spread * NOISE * width)
    return (scores == scores.max()) / (scores == scores.max()).sum()


def twin(rule, given):
    mean, width, examples, worth = given
    chances, new = winners(rule, mean, width, worth), examples == 0
    share, cap = chances[new].sum(), max(0.1, new.mean())
    if rule.caps_newcomers and share > cap and not new.all():
        chances[new] *= cap / share
        chances[~new] += (share - cap) * winners(rule, mean[~new], width[~new], worth[~new])
    gaps = (worth * mean).max() - worth * mean
    claims = (gaps <= worth * 3 * NOISE / np.sqrt(examples + 1)) / (examples + 1)
    chances = (1 - rule.trial) * chances + rule.trial * claims / claims.sum()
    return (1 - rule.floor) * chances + rule.floor / len(mean)


def candidates(random, count):
    """Rows of means, widths, examples and worth."""
    width, worth = random.uniform(0.1, 3, (2, count))
    return np.array([random.normal(size=count), width, random.choice([0, 2, 30], count), worth])


def chances_of(rule, given, position=0):
    given = np.array(given, float)
    runs = np.array([0, given.shape[1]])
    return distribute_each(np.array(rule, float), NOISE, given, runs, position)[0]


@rules
def test_chances_equal_the_plain_twins(rule):
    random = np.random.default_rng(0)
    for count in [1, 2, 3, 5, 8, 13] * 4:
        given = candidates(random, count)
        assert_allclose(chances_of(rule, given), twin(rule, given), atol=1e-6)


@pytest.mark.parametrize("spread", [-1, 0, 1])
@pytest.mark.parametrize("size", [1e-6, 1e6])
@pytest.mark.parametrize(("apart", "expected"), [(1e-13, [0.5, 0.5, 0]), (1e-9, [0, 1, 0])])
def test_scores_tie_within_rounding_at_any_scale(spread, size, apart, expected):
    scores = size * np.array([1, 1 + apart, 0.5])
    means, widths = (0 * scores, scores) if spread == 1 else (scores, scores / 2)
    rule = GREEDY._replace(spread=spread)
    assert chances_of(rule, [means, widths, [1] * 3, [1] * 3]).tolist() == expected


def test_thompson_ties_scores_whose_widths_are_mere_rounding():
    given = [[1e6, 1e6, 1e6], [1e-9, 1e-9, 0], [1] * 3, [1] * 3]
    assert_allclose(chances_of(RULES["thompson"], given), [1 / 3] * 3)


def test_scores_that_overflow_give_even_chances():
    given = [[1e308, -1e308, 0], [np.inf, 1, 1], [1] * 3, [np.nan] * 3]
    assert_allclose(chances_of(GREEDY, given), [1 / 3] * 3)


def test_draws_follow_splitmix64_with_a_place_for_each_run():
    # From the seed 0 its first numbers begin with e2, 6e, 06, f8 and 1b.
    given, starts = np.ones((4, 5 * 256)), np.arange(6) * 256
    _, drawn = distribute_each(np.array(GREEDY, float), NOISE, given, starts, 1)
    assert (drawn - starts[:-1]).tolist() == [0xE2, 0x6E, 0x06, 0xF8, 0x1B]


@kernel
def drawn_from(chances, position):
    return draw(chances, len(chances), position)


def test_a_candidate_without_a_chance_is_not_drawn_when_the_chances_fall_short():
    assert drawn_from(np.array([0, 0.5, 0]), 1) == 1


@pytest.mark.parametrize("thompson", [False, True])
def test_scores_of_exactly_zero_tie(thompson):
    rule, given = GREEDY._replace(thompson=thompson), [[0, 0, -1], [0] * 3, [1] * 3, [1] * 3]
    assert chances_of(rule, given).tolist() == [0.5, 0.5, 0]


def test_a_certain_zero_beats_an_uncertain_one_under_pessimism():
    given = [[0, 0], [0, 1], [1, 1], [1, 1]]
    assert chances_of(GREEDY._replace(spread=-1), given).tolist() == [1, 0]


def test_a_narrow_candidate_far_below_a_wide_one_keeps_its_chance():
    rule, given = RULES["wide thompson"], np.array([[0, -12], [1, 0.01], [1, 1], [1, 1]])
    assert chances_of(rule, given)[1] == pytest.approx(ndtr(-12 / (8 * NOISE)), abs=1e-4)


def test_without_noise_the_best_mean_holds_the_whole_trial():
    rule, given = np.array(GREEDY._replace(trial=0.5), float), np.array([[0.0, 0], *[[1, 1]] * 3])
    given[2, 1] = 5
    chances, _ = distribute_each(rule, 0.0, given, np.array([0, 2]), 0)
    assert_allclose(chances, [0.25 + 0.5 * 3 / 4, 0.25 + 0.5 / 4])


@pytest.mark.parametrize("strategy", ["ucb", "lcb", "thompson"])
def test_widths_that_are_computed_on_demand_give_the_same_chances(strategy):
    x, actions, rewards = made_log(rows=12, features=2, actions=4)
    bandit = Bandit(
        actions=range(4), strategy=strategy, ridge=1, noise=NOISE, alpha=2, floor=0.2, seed=0
    )
    bandit.learn_many(x, actions, rewards)
    rule = Rule(-2 if strategy == "lcb" else 2, 0.2, strategy == "thompson", False, 0)
    for context in np.column_stack([x, np.arange(12) % 2])[:8]:
        ids, worth = [3, 0, 1, 2], np.array([1, 1.2, 0.9, 1.1])
        values, rated = dict(zip(ids, worth, strict=True)), bandit.estimate(context)
        mean, width = np.array([rated[action] for action in ids]).T
        expected = twin(rule, np.array([mean, width, np.ones(4), worth]))
        found = bandit.probabilities(context, ids, values=values)
        assert_allclose(list(found.values()), expected, atol=1e-6)
        decision = bandit.choose(context, ids, values=values)
        at, scores = ids.index(decision.action), worth * (mean + rule.spread * NOISE * width)
        assert (decision.propensity, decision.score) == pytest.approx(
            (expected[at], scores[at]), 1e-4
        )


def test_a_hopeless_candidate_that_the_floor_draws_has_its_score():
    bandit = Bandit(ridge=1, noise=1, alpha=1, floor=1, seed=0)
    bandit.learn_many([{}] * 6, ["good", "bad"] * 3, [40, -40] * 3)
    scores = {each.action: each.score for each in (bandit.choose({}) for _ in range(9))}
    assert scores == pytest.approx({"good": 30.5, "bad": -29.5})


@pytest.mark.parametrize("unit", [0.01, 100])
def test_a_width_that_is_given_up_halfway_changes_no_choice_or_score(unit):
    random = np.random.default_rng(0)
    x, actions = random.normal(size=(900, 130)), np.arange(900) % 3
    bandit = Bandit(ridge=1, noise=1, alpha=1, floor=0.9, seed=0)
    bandit.learn_many(x, actions, 2.0 + (actions == 0))
    for context in random.normal(size=(8, 130)):
        scores = {action: unit * sum(own) for action, own in bandit.estimate(context).items()}
        decision = bandit.choose(context, values=dict.fromkeys(range(3), unit))
        leads = decision.action == max(scores, key=scores.get)
        assert decision.score == pytest.approx(scores[decision.action])
        assert decision.propensity == pytest.approx(0.3 + 0.1 * leads)


@pytest.mark.parametrize("unit", [0.01, 100])
def test_the_unit_of_the_values_rules_no_candidate_out(unit):
    values = {"a": unit, "b": unit}
    bandit = Bandit(strategy="thompson", ridge=1, noise=1, floor=0)
    bandit.learn_many([{}] * 2, ["a", "b"], [20, 20])
    assert bandit.choose({}, values=values).propensity == pytest.approx(0.5)


def test_a_choice_knows_which_candidates_are_new():
    bandit = Bandit(delay="1m", ridge=1, noise=1, floor=0)
    bandit.learn_many([{}] * 3, ["a", "b", "c"], [-9] * 3)
    assert bandit.probabilities({}, ["a", "b", "c", "new"])["new"] == pytest.approx(1 / 4)


def fill(rule, given, starts, items, picks, position=1):
    by_score = np.concatenate([run[::-1] for run in np.split(np.arange(len(items)), starts[1:-1])])
    arguments = np.array(rule, float), NOISE, given, starts, items, by_score
    return fill_pages(*arguments, picks, position)


@rules
def test_a_shelf_competes_as_the_average_of_its_best_free_cards(rule):
    random, starts = np.random.default_rng(1), np.array([0, 3, 6, 7, 10])
    items = np.array([0, 1, 2, 3, 4, 2, 6, 7, 8, 9])
    for _ in range(6):
        given = candidates(random, 10)
        picks = np.array([[[0, 2, 1], [OPEN] * 3]])
        chances, _ = fill(rule, given, starts, items, picks)
        ratings = []
        for best in ([4, 3], [6], [9, 8]):
            mean, width, examples, worth = given[:, best]
            averages = np.average([mean, width], axis=1, weights=worth)
            ratings.append([*averages, examples.mean(), worth.sum() / 2])
        expected = twin(rule, np.array(ratings).T)[picks[0, 1, 0] - 1]
        assert chances[0, 1, 0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("starts", "draws"), [([0, 4], 2), ([0, 2, 4], 3)])
def test_each_draw_of_a_page_takes_the_next_random_number(starts, draws):
    picks = np.full((1, 1, 3), OPEN)
    given = np.ones((4, 4)) * [[1], [1], [1], [0]]  # nothing is worth anything
    chances, position = fill(GREEDY, given, np.array(starts), np.arange(4), picks)
    assert (position, chances[0, 0, 0]) == (1 + draws, 1 / (len(starts) - 1))


def test_a_shelf_that_is_worth_nothing_scores_zero():
    given, picks = np.array([[5, -1.0], [1, 1], [1, 1], [0, 1]]), np.full((1, 1, 2), OPEN)
    chances, _ = fill(GREEDY, given, np.arange(3), np.arange(2), picks)
    assert (picks[0, 0, 0], chances[0, 0, 0]) == (0, 1)


def test_a_page_ends_when_no_card_is_left():
    picks = np.full((1, 2, 3), OPEN)
    chances, _ = fill(GREEDY, np.ones((4, 2)), np.arange(3), np.zeros(2, np.int64), picks)
    assert (chances.tolist(), (picks != OPEN).sum()) == ([[[0.5, 1, 0], [0, 0, 0]]], 2)


def test_a_newcomer_that_was_capped_keeps_its_score():
    x, actions, rewards = made_log(rows=60, features=2)
    bandit = Bandit(delay="1s", horizon="1h", alpha=50, seed=0)
    bandit.learn_many(x, actions, rewards)
    decisions = (bandit.choose(x[0], [0, 1, 2, "new"]) for _ in range(50))
    decision = next(each for each in decisions if each.action == "new")
    mean, width = bandit.estimate(x[0])["new"]
    spread = 50 * bandit.optimism * bandit._state.model.noise
    assert (decision.propensity, decision.score) == pytest.approx((1 / 4, mean + spread * width))
