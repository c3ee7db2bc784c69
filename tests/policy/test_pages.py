import itertools
import math
from collections import Counter

import numpy as np
import pytest

from stream_bandit import Bandit, InputError
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.menus import Menus

CONTEXT = {"device": "ios", "visits": 2}
SHELVES = {"new": ["a", "b", "fresh"], "sale": ["b", "c", "d"], "again": ["a", "b"]}
ITEMS = ["a", "b", "c", "d", "fresh"]
RULES = {
    "epsilon-greedy": {"strategy": "greedy", "floor": 0.3},
    "thompson": {"strategy": "thompson"},
    "lcb": {"strategy": "lcb", "floor": 0.2},
    "capped newcomers": {"delay": "10m", "floor": 0.1},
    "trials": {"delay": "30d", "floor": 0.1},
}
models = pytest.mark.parametrize("model", ["ridge", "fm"])
rules = pytest.mark.parametrize("rule", RULES)


def trained(model="ridge", rule="thompson"):
    rng, bandit = np.random.default_rng(0), Bandit(model=model, seed=0, **RULES[rule])
    items = rng.integers(4, size=80)
    contexts = [{"device": "ios", "visits": visits} for visits in rng.integers(4, size=80)]
    clicks = rng.random(80) < 0.2 + 0.1 * items
    bandit.learn_many(contexts, [ITEMS[item] for item in items], clicks)
    return bandit


def every_page(shelves, rows, columns, unique):
    """By the rules of the grid alone, with no policy."""
    stocked = {shelf: items for shelf, items in shelves.items() if items}
    if not rows or not stocked:
        yield ()
        return
    for shelf, items in stocked.items():
        for cards in itertools.permutations(items, min(columns, len(items))):
            rest = {
                other: [item for item in offered if not (unique and item in cards)]
                for other, offered in stocked.items()
                if other != shelf
            }
            for below in every_page(rest, rows - 1, columns, unique):
                yield (shelf, cards), *below


def slots_of(page, propensities):
    """Each slot as all the picks up to it, with its propensity."""
    picks = ()
    for (shelf, cards), chances in zip(page, propensities, strict=True):
        for pick, chance in zip((shelf, *cards), chances, strict=False):
            picks += (pick,)
            yield picks, chance


@models
@rules
@pytest.mark.parametrize("unique", [False, True])
def test_propensities_equal_a_full_enumeration_and_the_frequencies(model, rule, unique):
    bandit, draws = trained(model, rule), 20_000
    pages = bandit.pages(CONTEXT, SHELVES, 2, 2, unique=unique)
    mass = Counter()
    for page in every_page(SHELVES, 2, 2, unique):
        slots = dict(slots_of(page, pages.propensities(page)))
        for picks in [(), *slots]:
            mass[picks] += math.prod(slots.values())
    assert mass[()] == pytest.approx(1)

    for _ in range(50):
        grid = bandit.grid(CONTEXT, SHELVES, 2, 2, unique=unique)
        page = [(shelf.id, [card.action for card in shelf.cards]) for shelf in grid]
        reported = [[row.propensity, *(card.propensity for card in row.cards)] for row in grid]
        for picks, propensity in slots_of(page, reported):
            assert propensity == pytest.approx(mass[picks] / mass[picks[:-1]])

    seen = Counter()
    for rows, count in zip(
        *np.unique(pages.sample(draws)[0], axis=0, return_counts=True), strict=True
    ):
        page = [
            (pages.shelves[row[0]], [pages.actions[entry] for entry in row[1:] if entry >= 0])
            for row in rows
        ]
        seen.update({picks: count for picks, _ in slots_of(page, rows)})
    assert seen.keys() <= mass.keys()
    for picks, chance in mass.items():
        if picks:
            assert abs(seen[picks] - draws * chance) < 4.5 * math.sqrt(draws * chance) + 2


@models
@rules
def test_each_slot_of_a_list_is_a_choice_among_what_is_left(model, rule):
    bandit, values = trained(model, rule), dict(zip(ITEMS, [3, 1, 0.5, 0, 2], strict=True))
    for given in [None, values] * 20:
        left = list(ITEMS)
        for card in bandit.rank(CONTEXT, 4, ITEMS, values=given):
            chances = bandit.probabilities(CONTEXT, left, values=given)
            assert card.propensity == pytest.approx(chances[card.action])
            left.remove(card.action)


@pytest.mark.parametrize(
    "settings", [{"strategy": "thompson"}, {"explore": "thompson", "delay": "10m"}]
)
def test_thompsons_cards_on_long_shelves_are_choices_among_what_is_left(settings):
    rng, bandit = np.random.default_rng(0), Bandit(seed=0, **settings)
    items = rng.integers(55, size=2_000)
    bandit.learn_many([{}] * len(items), items, rng.random(len(items)) < items / 300)
    shelves = {"odd": list(range(1, 60, 2)), "all": list(range(60))}
    grid = bandit.grid({}, shelves, 2, 12)
    for shelf in grid:
        left = list(shelves[shelf.id])
        for card in shelf.cards:
            chances = bandit.probabilities({}, left)
            assert card.propensity == pytest.approx(chances[card.action], abs=1e-6)
            left.remove(card.action)
    page = [(shelf.id, [card.action for card in shelf.cards]) for shelf in grid]
    told = [[shelf.propensity, *(card.propensity for card in shelf.cards)] for shelf in grid]
    assert bandit.pages({}, shelves, 2, 12).propensities(page).tolist() == told


@models
def test_successive_lists_come_as_often_as_their_propensities_say(model):
    bandit, draws = trained(model, "epsilon-greedy"), 2_000
    lists = Counter(tuple(bandit.rank(CONTEXT, 2, ITEMS[:3])) for _ in range(draws))
    assert len(lists) == 6
    for cards, count in lists.items():
        expected = draws * math.prod(card.propensity for card in cards)
        assert abs(count - expected) < 4 * math.sqrt(expected)


def test_epsilon_greedy_puts_the_shelf_with_the_best_free_cards_on_top():
    bandit = Bandit(strategy="greedy", floor=0.3, ridge=1e-9)
    bandit.learn_many([{}] * 5, list("abcde"), [0.9, 0.8, 0.5, 0.4, 0.0])
    shelves = {"best": list("eab"), "similar": list("ace"), "other": list("cd")}
    page = [("best", "ab"), ("similar", "")]
    assert bandit.pages({}, shelves, 2, 2).propensities(page) == pytest.approx(
        np.array([[0.8, 0.8, 0.85], [0.85, 0, 0]])
    )
    without_a = bandit.pages({}, shelves, 2, 2, unique=True).propensities(page)
    assert without_a[1, 0] == pytest.approx(0.15)
    with pytest.raises(InputError, match="every card above"):
        bandit.pages({}, shelves, 2, 2, unique=True).propensities([("best", "a"), ("other", "c")])


@models
def test_a_page_is_as_full_as_its_candidates_allow(model):
    bandit = Bandit(model=model, seed=0)
    assert sorted(card.action for card in bandit.rank({}, 10**9, [7, "7", 8, 7])) == [7, 8]
    shelves = {"empty": [], "one": iter([7]), "same": np.array([7, 7]), "text": ["7"], "none": {}}
    assert [len(shelf.cards) for shelf in bandit.grid({}, shelves, 9, 9, unique=True)] == [1]
    (shelf,) = bandit.grid({}, {4: {"hat": {"price": 3}}}, 2, 2, titles={"4": "For you"})
    assert (shelf.id, shelf.title, shelf.cards[0].action) == (4, "For you", "hat")


@models
@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda b: b.rank({}, 0, ["x"]), "k is 0"),
        (lambda b: b.rank({}, 1.5, ["x"]), "k is 1.5"),
        (lambda b: b.rank({}, 2, []), "candidates is empty"),
        (lambda b: b.rank({}, 2), "no actions"),
        (lambda b: b.rank({}, 20_000, range(20_000)), "limit is 10,000"),
        (lambda b: b.rank({"v": math.nan}, 1, ["x"]), '"v"'),
        (lambda b: b.rank({}, 1, ["x", "y"], values={"x": 1}), "no number for"),
        (lambda b: b.grid({}, {"s": []}, 1, 1), "no shelf has a candidate"),
        (lambda b: b.grid({}, [["x"]], 1, 1), "expected a mapping"),
        (lambda b: b.grid({}, {"s": ["x"]}, 1, -1), "columns is -1"),
        (lambda b: b.grid({}, {"s": ["x"], "t": ["y", ""]}, 1, 1), 'shelf "t": a candidate'),
        (lambda b: b.grid({}, {"s": ["x"], "t": "xy"}, 1, 1), 'shelf "t": candidates'),
        (lambda b: b.grid({}, {7: ["x"], "7": ["y"]}, 1, 1), "twice"),
        (lambda b: b.learn({}, "x", 1, position="top"), "position"),
        (lambda b: b.learn_many([{}], ["x"], [1], propensities=np.zeros(1)), "row 0: propensity"),
        (lambda b: b.learn_many([{}], ["x"], [1], shelves=["s", "t"]), "2 shelves for 1"),
        (lambda b: b.learn_many([{}], ["x"], [1], shelfs=["s"]), "not a keyword"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(model, call, cause):
    bandit = Bandit(model=model, seed=0)
    before = bandit.position
    with pytest.raises(InputError, match=cause):
        call(bandit)
    assert (bandit.position, bandit.summary().actions) == (before, 0)


@models
def test_bad_features_on_a_later_shelf_admit_no_action(model):
    bandit = Bandit(model=model)
    bandit.learn_many([{}] * 8, range(8), [0, 1] * 4, action_features=[{"v": 0}, {"v": 1}] * 4)
    bandit.refit()
    with pytest.raises(InputError, match='candidate "y"'):
        bandit.grid({}, {"s": ["x"], "t": {"y": {"v": math.nan}}}, 1, 1)
    assert bandit.summary().actions == 8


@rules
def test_the_calls_built_on_a_forecast_agree_with_the_ridge_models_own(rule):
    own, plain = trained(rule=rule), trained(rule=rule)
    contexts = [CONTEXT, {"device": "web", "tags": ["x", "y"]}, {}] * 5
    values = dict(zip(ITEMS, [3, 1, 0.5, 0, 2], strict=True))
    batch = ContextBatch.build(contexts)[0]
    menus = Menus.of([ITEMS, ITEMS[1:3]], np.arange(15) % 2)
    chances, rows = own.chances_of(batch, menus)[0], np.array([5, 0, 2])
    plain.chances_of(batch, menus)

    def both(name, *arguments, **keywords):
        generic = getattr(Bandit, name)(plain, *arguments, **keywords)
        return getattr(own, name)(*arguments, **keywords), generic

    first, second = both("choose_many", contexts, ITEMS, values=values)
    assert first.actions.tolist() == second.actions.tolist()
    assert first.propensities == pytest.approx(second.propensities)
    assert first.scores == pytest.approx(second.scores)
    first, second = both("choose", CONTEXT)
    assert (first.action, first.propensity) == (second.action, pytest.approx(second.propensity))
    for first, second in [both(name, CONTEXT) for name in ("probabilities", "estimate", "bounds")]:
        assert first == {action: pytest.approx(each) for action, each in second.items()}
    for first, second in [
        both("estimate_many", contexts),
        both("chances_of", batch, menus, 3),
        both("expect_rows", batch, menus, chances, rows),
    ]:
        assert all(a == pytest.approx(b) for a, b in zip(first, second, strict=True))
