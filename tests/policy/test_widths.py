"""The shortcuts to a width, against xᵀA⁻¹x."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit import Bandit
from stream_bandit.compiled import kernel
from stream_bandit.model.predict import width
from stream_bandit.policy.dial import Rule
from stream_bandit.policy.distribution import distribute_each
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
def by_tiles(inverse, x, rows, enough):
    widths = np.zeros(len(x))
    exact_widths(inverse, x, rows.copy(), enough, widths, make_room(*x.shape))
    return widths


@kernel
def by_stages(inverse, x, unseen, enough):
    return width(inverse, np.flatnonzero(x), x, unseen, enough)


@pytest.mark.parametrize("size", [2, 5, 63, 64, 127, 128, 203])
@pytest.mark.parametrize("count", [1, 16, 17, 39])
def test_tiles_give_the_widths_of_the_rows_that_are_asked_for(size, count):
    inverse, x, expected = made_widths(size, 40)
    rows = np.random.default_rng(0).permutation(40)[:count]
    found = by_tiles(inverse, x, rows, expected)
    assert_allclose(found, expected * np.isin(np.arange(40), rows), rtol=1e-12)


def test_tiles_skip_only_rows_whose_widths_are_not_enough():
    inverse, x, expected = made_widths(131, 200)
    shares = np.linspace(0.5, 2.5, 200)
    found = by_tiles(inverse, x, np.arange(200), shares * expected)
    assert found[shares <= 1].all()
    assert not found[shares > 1.7].any()
    assert_allclose(found[found > 0], expected[found > 0], rtol=1e-12)


@pytest.mark.parametrize("size", [96, 131, 259])
@pytest.mark.parametrize("unseen", [0.0, 1e5])
def test_a_long_width_is_exact_unless_it_is_not_enough(size, unseen):
    inverse, rows, widths = made_widths(size, 8)
    for x, expected in zip(rows, np.sqrt(widths**2 + unseen), strict=True):
        for share in -9, 0, 1 - 1e-9:
            assert by_stages(inverse, x, unseen, share * expected) == pytest.approx(expected, 1e-12)
        for share in 1.001, 1.6, 9:
            assert by_stages(inverse, x, unseen, share * expected) < share * expected


@pytest.mark.parametrize("strategy", ["ucb", "lcb", "thompson"])
@pytest.mark.parametrize(("features", "active"), [(400, 400), (40, 1), (40, 2), (40, 5)])
def test_skipped_widths_change_no_chance(strategy, features, active):
    random = np.random.default_rng(0)
    x = random.normal(size=(900, features)) / np.sqrt(active)
    x *= random.random(x.shape).argsort() < active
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
