"""The one-pass product, against the plain one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit.compiled import kernel
from stream_bandit.model.symmetric import add_product
from stream_bandit.model.vectors import LANES


@kernel
def added(matrix, x, size, out):
    add_product(matrix, x, size, out)
    return out


@pytest.mark.parametrize("size", [1, 2, 32, 33, 34, 35, 41, 131])
def test_the_product_is_added_and_the_padding_stays_zero(size):
    random = np.random.default_rng(size)
    root, (x, before) = random.normal(size=(size, size)), random.normal(size=(2, size))
    matrix = root + root.T
    packed = np.append(matrix[np.tril_indices(size)], np.full(size, np.nan))
    found = added(packed, np.pad(x, (0, LANES)), size, np.pad(before, (0, LANES)))
    assert_allclose(found, np.pad(before + matrix @ x, (0, LANES)), atol=1e-12)
