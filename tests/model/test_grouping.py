import numpy as np
import pytest

from stream_bandit.model.grouping import group, shares_of


@pytest.mark.parametrize("rows", [0, 1, 3, 4, 7, 101])
@pytest.mark.parametrize("known", [1, 2, 30])
def test_rows_are_grouped_as_a_stable_sort_groups_them(rows, known):
    actions = np.random.default_rng(rows).integers(known, size=rows, dtype=np.int32)
    order, shares = np.empty(rows, np.int64), np.bincount(actions, minlength=known)
    assert group(actions, known, 5, order).tolist() == shares.cumsum().tolist()
    assert order.tolist() == (5 + np.argsort(actions, kind="stable")).tolist()
    assert shares_of(actions, known).tolist() == shares.tolist()
