"""The shortcuts to a width, against xᵀA⁻¹x."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit import Bandit
from stream_bandit.compiled import kernel
from stream_bandit.model.categories import split_ceilings
from stream_bandit.model.layout import CEILING, PULL, THETA, TIGHT_CEILING
from stream_bandit.model.predict import means_and_ceilings, width
from stream_bandit.policy.dial import Rule
from stream_bandit.policy.distribution import distribute_each
from stream_bandit.policy.sieve import make_sieve, round_rows, sift
from stream_bandit.policy.tiles import exact_widths, make_room


def made_widths(size, rows):
    """A packed inverse, rows of x, and their widths."""
    random = np.random.default_rng(size)
    root = random.normal(size=(size, size))
    x = random.normal(size=(rows, size)) * (random.random((rows, size)) < 0.9)
    # Each of the first rows lies within one quarter, so that its ceilings are tight.
    for row in range(min(4, rows)):
        x[row] *= np.arange(size) * 4 // size == row
    return (root @ root.T)[np.tril_indices(size)], x, np.linalg.norm(x @ root, axis=1)


@kernel
def by_tiles(inverse, x, rows):
    widths = np.zeros(len(x))
    exact_widths(inverse, x, rows, widths, make_room(x.shape[1]))
    return widths


@kernel
def room_for(size):
    return make_room(size)


def passes_the_sieve(inverse, x, enough):
    size, rows = x.shape[1], np.arange(len(x))
    sieve = make_sieve(2 * inverse[np.cumsum(np.arange(size) + 1) - 1], len(x))
    round_rows(x, sieve)
    kept = sift(inverse, sieve, rows, enough, room_for(size))
    return np.isin(np.arange(len(x)), rows[:kept])


@kernel
def by_stages(inverse, x, unseen, enough):
    return width(inverse, np.flatnonzero(x), x, 0.0, unseen, enough)


@kernel
def summed(table, actions, everyone, index, z):
    means, ceilings = np.empty(len(actions)), np.empty(len(actions))
    means_and_ceilings(table, actions, everyone, index, z, len(z), means, ceilings)
    return means, ceilings


@kernel
def split(inverse, table, index, z, means, spread):
    """The ceilings before and after."""
    actions = np.arange(len(means)).astype(np.int32)
    before = summed(table, actions, True, index, z)[1]
    after, scoring = before.copy(), (means, np.ones(len(means)), spread)
    rooms = index.copy(), np.empty(len(z) ** 2, np.int64)
    split_ceilings(inverse, table, actions, index, z, len(z), scoring, *rooms, after)
    return before, after


@pytest.mark.parametrize("count", [1, 3, 4, 7, 8, 9, 16, 17, 35])
@pytest.mark.parametrize(("entries", "plane"), [(17, TIGHT_CEILING), (18, CEILING)])
def test_means_and_ceilings_are_sums_over_the_entries(count, entries, plane):
    random = np.random.default_rng(count)
    table, z = random.random((PULL + 1, 40, count + 2)), random.random(entries)
    index, actions = 2 * np.arange(entries, dtype=np.int32), np.arange(count, dtype=np.int32)
    for own, everyone in (actions, True), (actions[::-1] + 1, False):
        rows = table[:, index[1:]][:, :, own]
        expected = z[1:] @ rows[THETA], z[1:] ** 2 @ rows[plane]
        assert_allclose(summed(table, own, everyone, index, z), expected, rtol=1e-14)


@pytest.mark.parametrize("ridge", [1e-9, 1e-2, 1.0])
def test_categories_leave_a_ceiling_near_the_width(ridge):
    random = np.random.default_rng(0)
    x = np.hstack([*np.eye(4)[random.integers(4, size=(5, 3000))], random.normal(size=(3000, 20))])
    bandit = Bandit(actions=range(3), ridge=ridge, noise=1)
    bandit.learn_many(x, np.arange(3000) % 3, random.normal(size=3000))
    _, _, widths = bandit.estimate_many(x[:20])
    with bandit.locked_state() as state:
        model = state.model.arrays.inverse, state.model.arrays.table
    for row, own in zip(x, widths, strict=False):
        z = np.append([1.0, 1.0], row)
        index = np.flatnonzero(z).astype(np.int32)
        before, after = split(*model, index, z[index], np.array([0, -1e-3, -1e9]), 1.0)
        assert own[1] ** 2 <= after[1] < min((2.5 * own[1]) ** 2 + 1e-10 * before[1], before[1] / 4)
        # The best mean needs its width anyway, and the last action is out of reach.
        assert (after[::2] == before[::2]).all()


@pytest.mark.parametrize("size", [2, 5, 8, 63, 64, 256, 257, 523])
@pytest.mark.parametrize("count", [1, 16, 17, 39])
def test_tiles_give_the_widths_of_the_rows_that_are_asked_for(size, count):
    inverse, x, expected = made_widths(size, 40)
    rows = np.random.default_rng(0).permutation(40)[:count]
    found = by_tiles(inverse, x, rows)
    assert_allclose(found, expected * np.isin(np.arange(40), rows), rtol=1e-12)


@pytest.mark.parametrize("size", [128, 131])
@pytest.mark.parametrize("orders", [0, 50])
def test_the_sieve_drops_only_rows_whose_widths_are_not_enough(size, orders):
    inverse, x, expected = made_widths(size, 75)
    random = np.random.default_rng(0)
    units = 10 ** random.uniform(-orders, orders, size)
    inverse /= np.outer(units, units)[np.tril_indices(size)]
    shares = random.choice([0.5, 1, 1.01, 1.6, 2.5], 75)
    assert (passes_the_sieve(inverse, x * units, shares * expected) == (shares <= 1)).all()


@pytest.mark.parametrize("scale", [1e-60, 1e-23, 1e-12, 1e13, 1e18, 1e60])
def test_the_sieve_keeps_rows_that_singles_cannot_hold(scale):
    inverse, x, expected = made_widths(131, 32)
    assert passes_the_sieve(inverse, scale * x, scale * expected).all()


def test_the_sieve_keeps_widths_that_are_what_is_left_of_large_terms():
    random = np.random.default_rng(0)
    root, x = random.normal(size=(131, 3)), random.normal(size=(32, 131))
    x -= x @ root @ np.linalg.pinv(root)
    inverse = (root @ root.T + 1e-8 * np.eye(131))[np.tril_indices(131)]
    assert passes_the_sieve(inverse, x, 1e-4 * np.linalg.norm(x, axis=1)).all()


@pytest.mark.parametrize("size", [95, 96, 131, 259, 390])
@pytest.mark.parametrize("unseen", [0.0, 1e5])
def test_a_long_width_is_exact_unless_it_is_not_enough(size, unseen):
    inverse, rows, widths = made_widths(size, 8)
    for x, expected in zip(rows, np.sqrt(widths**2 + unseen), strict=True):
        for share in -9, 0, 1 - 1e-9:
            assert by_stages(inverse, x, unseen, share * expected) == pytest.approx(expected, 1e-12)
        for share in 1.001, 1.6, 9:
            assert by_stages(inverse, x, unseen, share * expected) < share * expected


@pytest.mark.parametrize("strategy", ["ucb", "lcb", "thompson"])
@pytest.mark.parametrize(
    ("features", "active", "fields"),
    [(400, 400, 0), (40, 1, 0), (40, 2, 0), (40, 5, 0), (9, 9, 2), (50, 50, 8)],
)
def test_skipped_widths_change_no_chance(strategy, features, active, fields):
    random = np.random.default_rng(0)
    x = random.normal(size=(900, features)) / np.sqrt(active)
    x *= random.random(x.shape).argsort() < active
    x = np.hstack([*np.eye(3)[random.integers(3, size=(fields, len(x)))], x])
    actions = random.integers(7, size=len(x))
    bandit = Bandit(actions=range(9), strategy=strategy, ridge=1, noise=0.4, alpha=1, floor=0.1)
    bandit.learn_many(x, actions, actions / 4 + random.normal(size=len(x)))
    rule = np.array(Rule(-1 if strategy == "lcb" else 1, 0.1, strategy == "thompson", False, 0))
    values = dict(zip([8, 3, 0, 6, 5, 7, 4], [1, 2, 0, 1, 1.1, 1, 1.5], strict=True))
    for context in x[:10]:
        rated = bandit.estimate(context)
        given = np.array([(*rated[each], 1, value) for each, value in values.items()]).T.copy()
        expected, _ = distribute_each(rule, 0.4, given, np.array([0, len(values)]), 0)
        found = bandit.probabilities(context, list(values), values=values)
        assert_allclose(list(found.values()), expected, atol=1e-9)


def test_many_candidates_in_another_order_keep_their_own_means():
    bandit = Bandit(actions=range(9), strategy="greedy", floor=0, ridge=1, noise=1)
    bandit.learn_many(np.ones((9, 1)), range(9), range(9))
    chances = bandit.probabilities([1.0], np.roll(range(9), 1).tolist())
    assert max(chances, key=chances.get) == 8
