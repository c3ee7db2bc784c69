"""Lists of a small world, whose every page can be enumerated."""

from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest

from stream_bandit import Bandit, as_log, evaluate
from stream_bandit.evaluation import spool
from stream_bandit.evaluation.blocks import blocks
from stream_bandit.evaluation.lists import pseudo_inverse_weights
from stream_bandit.evaluation.marginals import slot_chances
from stream_bandit.features.described import Described
from stream_bandit.features.menus import Menus
from stream_bandit.policy.outlook import Outlook, rule_of

RATES, ATTENTION = np.array([0.1, 0.2, 0.3, 0.5, 0.7]), np.array([1.0, 0.6, 0.3])
ITEMS, LISTS = list(range(5)), np.array(list(permutations(range(5), 3)))


def preferring(scores, rows=1, **settings):
    bandit = Bandit(**({"strategy": "greedy", "ridge": 1, "noise": 1} | settings))
    bandit.learn_many([{}] * 5 * rows, ITEMS * rows, list(scores) * rows)
    return bandit


def steps_of(bandit):
    """The propensity of each slot of each list."""
    rests = ([[each for each in ITEMS if each not in row[:j]] for j in range(3)] for row in LISTS)
    return np.array(
        [
            [bandit.probabilities({}, rest)[card] for card, rest in zip(row, own, strict=True)]
            for row, own in zip(LISTS.tolist(), rests, strict=True)
        ]
    )


def marginals_of(bandit):
    return np.einsum("l,lji->ji", steps_of(bandit).prod(axis=1), LISTS[:, :, None] == ITEMS)


def truth_of(bandit):
    return marginals_of(bandit) @ RATES * ATTENTION


def log_of(logger, count, seed=0, **changes):
    rng, steps = np.random.default_rng(seed), steps_of(logger)
    drawn = rng.choice(len(LISTS), count, p=steps.prod(axis=1))
    columns = {
        "contexts": np.empty((3 * count, 0)),
        "actions": LISTS[drawn].ravel(),
        "rewards": (rng.random((count, 3)) < RATES[LISTS[drawn]] * ATTENTION).ravel() * 1.0,
        "propensities": steps[drawn].ravel(),
        "positions": np.tile(np.arange(3), count),
        "pages": np.repeat(np.arange(count), 3),
    }
    return as_log(**(columns | changes))


EVEN, POLICY = preferring(RATES, floor=1), preferring(RATES, floor=0.1)


@pytest.mark.parametrize("shelves", [[(4, 2)], [(3, 3)], [(3, 2), (4, 1), (1, 1)]])
def test_the_pseudo_inverse_weights_are_those_of_the_enumerated_matrix(shelves):
    pages = list(product(*(permutations(range(n), length) for n, length in shelves)))
    sizes = np.array([n for n, length in shelves for _ in range(length)])
    owners = np.array([shelf for shelf, (_, length) in enumerate(shelves) for _ in range(length)])
    cards = np.array([sum(page, ()) for page in pages])
    indicators = (cards[:, :, None] == np.arange(4)).reshape(len(pages), -1) * 1.0
    marginals = np.random.default_rng(0).dirichlet(np.ones(len(pages))) @ indicators
    expected = indicators @ np.linalg.pinv(indicators.T @ indicators / len(pages)) @ marginals
    by_slot, slots = marginals.reshape(-1, 4), np.arange(len(sizes))
    lists = np.cumsum([0, *(length for _, length in shelves)])
    for page, weight in zip(cards, expected, strict=True):
        anywhere = (by_slot[:, page] * (owners[:, None] == owners)).sum(axis=0)
        own, offered = by_slot[slots, page], np.ones(len(sizes))
        found = pseudo_inverse_weights(own, anywhere, offered, sizes, lists, lists[[0, -1]])
        assert found == pytest.approx([weight])


@pytest.mark.parametrize("settings", [{"floor": 0.3}, {"strategy": "thompson"}])
def test_a_slots_chances_are_the_enumerated_ones(settings):
    bandit, log = preferring(RATES, 20, **settings), log_of(EVEN, 1)[0]
    menus = Menus.of([ITEMS], np.zeros(3, int))
    rated = bandit.forecast_of(log.take(np.arange(1)), menus.take(slice(1)))
    rows = np.array([0, 3]), np.arange(3), menus.cells
    chances = slot_chances(*Outlook(rated, rule_of(bandit.settings)).arguments, *rows, 0, 10_000)
    assert chances.reshape(3, 5) == pytest.approx(marginals_of(bandit), abs=0.015)


def test_over_all_pages_of_an_even_logger_the_estimates_are_the_truth():
    policy = preferring(RATES, floor=0)
    rewards = (RATES[LISTS] * ATTENTION).ravel()
    log = log_of(EVEN, len(LISTS), actions=LISTS.ravel(), rewards=rewards)
    found, truth = evaluate(log, policy), truth_of(policy)
    for name in ("ips", "snips", "slot_ncis", "pseudo_inverse"):
        assert found.estimates[name].value == pytest.approx(truth.mean())
    assert [slot.policy.value for slot in found.slots] == pytest.approx(truth)
    assert (found.page.pages, found.page.slots) == (60, 3)


@pytest.mark.parametrize(("floor", "has_pseudo_inverse"), [(0.8, True), (0.3, None)])
def test_a_logger_that_favours_other_items_still_gives_the_truth(floor, has_pseudo_inverse):
    logger = preferring([0.1, 0.2, 0.9, 0.8, 0.3], floor=floor)
    found, truth = evaluate(log_of(logger, 20_000), POLICY), truth_of(POLICY)
    assert found.mean_weight == pytest.approx(1, abs=0.04)
    assert found.page.policy.low < truth.sum() < found.page.policy.high < 1.15 * truth.sum()
    assert [slot.policy.value for slot in found.slots] == pytest.approx(truth, abs=0.04)
    assert found.verdict == "better"
    assert any("earlier in the list" in caveat for caveat in found.caveats)
    if has_pseudo_inverse:
        whole = found.estimates["pseudo_inverse"]
        assert whole.low < truth.mean() < whole.high < 1.15 * truth.mean()


def test_a_logger_that_never_varies_gives_no_pseudo_inverse_and_supports_only_itself():
    logger = preferring(RATES, floor=0)
    same = evaluate(log := log_of(logger, 500), logger)
    assert same.estimates["ips"].value == pytest.approx(same.logged.value)
    assert (same.unsupported, "pseudo_inverse" in same.estimates) == (0, False)
    assert any("no pseudo-inverse" in caveat for caveat in same.caveats)
    swapped = evaluate(log, preferring([0.1, 0.2, 0.3, 0.7, 0.5], floor=0))
    assert (swapped.unsupported, swapped.verdict) == (pytest.approx(2 / 3), "cannot tell")


def test_slots_that_are_clicked_together_count_as_one_observation():
    rewards = np.repeat(np.random.default_rng(0).random(2000) < 0.3, 3) * 1.0
    by_page = evaluate(log_of(EVEN, 2000, rewards=rewards), "uniform")
    by_slot = evaluate(log_of(EVEN, 2000, rewards=rewards, pages=None), "uniform")
    widths = [each.logged.high - each.logged.low for each in (by_page, by_slot)]
    assert widths[0] / widths[1] == pytest.approx(3**0.5, rel=0.03)


@pytest.mark.parametrize("policy", [POLICY, None])
def test_the_order_and_the_chunks_of_the_rows_do_not_matter(policy, monkeypatch):
    (log,) = log_of(POLICY, 400, times=np.repeat(np.arange(400) * 600.0, 3))
    expected = evaluate([log], policy).estimates["ips"]
    monkeypatch.setattr(spool, "MEMORY_BYTES", 0)
    shuffled = log.take(np.random.default_rng(0).permutation(len(log)))
    parts = (shuffled.take(rows) for rows in np.array_split(np.arange(len(log)), 7))
    assert evaluate(parts, policy).estimates["ips"] == expected


def test_blocks_hold_whole_pages():
    assert [len(block) for block in blocks(log_of(EVEN, 5), 4)] == [6, 6, 3]


def test_without_page_ids_each_position_gets_the_policys_chance_for_it():
    policy, actions = preferring(RATES, floor=0), LISTS.ravel()
    columns = {"rewards": (RATES[LISTS] * ATTENTION).ravel(), "propensities": np.full(180, 0.2)}
    from_one = np.tile([1, 2, 3], 60)
    log = log_of(EVEN, 60, actions=actions, pages=None, positions=from_one, **columns)
    found = evaluate(log, policy)
    assert [slot.policy.value for slot in found.slots] == pytest.approx(truth_of(policy))
    assert (list(found.slots_by_name()), found.page) == ([f"position {j}" for j in "123"], None)


def test_a_page_id_that_names_no_single_page_is_set_aside():
    found = evaluate(log_of(EVEN, 100, pages=["home"] * 300), "uniform")
    assert found.page is None
    assert any("300 rows count as having no page" in caveat for caveat in found.caveats)


def test_the_reward_model_knows_the_position():
    found = evaluate(log_of(EVEN, 5000), POLICY)
    assert found.estimates["dm"].value == pytest.approx(truth_of(POLICY).mean(), rel=0.05)
    assert "Slot by slot" in found.report()


def test_a_shelf_without_candidates_offers_what_the_log_shows_on_it():
    actions, shelves = ["a", "b", "c", "d"] * 50, ["new", "new", "sale", "sale"] * 50
    log = as_log([{}] * 200, actions, [1, 0, 0, 0] * 50, [0.5] * 200, shelves=shelves)
    assert evaluate(log, "uniform").estimates["ips"].value == 0.25


@pytest.mark.parametrize("source", ["catalogue", "action_features", "candidate_features"])
def test_a_back_test_of_a_shared_model_uses_the_features_of_items_never_shown(source):
    """Each pair of items is offered once, so only their features tell them apart."""
    rows, rng = 1500, np.random.default_rng(0)
    items = {item: {"good": "yes" if item % 2 else "no"} for item in range(2 * rows)}
    offers = np.arange(2 * rows).reshape(rows, 2) % (
        200 if source == "action_features" else 2 * rows
    )
    actions = offers[np.arange(rows), rng.integers(2, size=rows)]
    shown = [items[item] for item in actions] if source != "catalogue" else None
    rewards = (rng.random(rows) < 0.1 + 0.3 * (actions % 2)) * 1.0
    (log,) = as_log(
        [{}] * rows, actions, rewards, [0.5] * rows, candidates=offers, action_features=shown
    )
    if source == "candidate_features":
        described, _ = Described.build([{a: items[a] for a in offer} for offer in offers.tolist()])
        log = replace(log, details=replace(log.details, candidate_features=described))
    catalogue = items if source == "catalogue" else None
    found = evaluate([log], model="fm", strategy="greedy", catalogue=catalogue)
    assert found.estimates["snips"].value > 0.35
