"""A product reads the list of what to prefetch without checking its bounds."""

import numpy as np
import pytest

from stream_bandit.model import products
from stream_bandit.model.vectors import PACE_UNIT


@pytest.mark.parametrize(("size", "per_row"), [(3, 1), (34, 5), (102, 14)])
@pytest.mark.parametrize("depth", [1, 160])
def test_a_product_asks_for_the_coming_lines_and_no_others(size, per_row, depth, monkeypatch):
    asked_for = set()

    def note(*arguments):
        asked, pace = arguments[-2:]
        asked_for.update((asked + row * pace) // PACE_UNIT for row in range(depth))

    for name in ("padded", "row_start", "place_of"):
        monkeypatch.setattr(products, name, getattr(products, name).py_func)
    monkeypatch.setattr(products, "_move_row", lambda *_: None)
    monkeypatch.setattr(products, "add_tile", note)
    factors = None, None, 0, depth, products.FULL
    products.add_gram.py_func(None, np.arange(size), *factors, None, None, None, per_row)
    assert asked_for == set(range(depth * per_row))
