"""A context's entries in order, against their sum by column."""

import numpy as np
import pytest

from stream_bandit.compiled import kernel
from stream_bandit.features.vocabulary import DROPPED, FIRST_FEATURE, UNKNOWN
from stream_bandit.model.layout import gather


@kernel
def gathered(columns, values, index, z):
    return gather(columns, values, 1, len(columns), 7.0, index, z)


@pytest.mark.parametrize("size", [2, 3, 12, 300])
@pytest.mark.parametrize("length", [0, 1, 5, 40])
@pytest.mark.parametrize("ordered", [False, True])
def test_entries_are_added_up_in_order_within_their_room(size, length, ordered):
    random = np.random.default_rng(length)
    known = [UNKNOWN, DROPPED, *range(FIRST_FEATURE, size)]
    for _ in range(20):
        columns = random.choice(known, length + 1).astype(np.int32)
        columns, values = np.sort(columns) if ordered else columns, random.choice(3, length + 1) / 2
        room = min(size, length + FIRST_FEATURE)
        index, z = np.full(room + 1, -9, np.int32), np.zeros(room + 1)
        count = gathered(columns, values, index, z)
        kept = columns[1:] >= FIRST_FEATURE
        expected = np.bincount(columns[1:][kept], values[1:][kept], size)
        expected[:FIRST_FEATURE] = 7, 1
        assert index[:count].tolist() == np.flatnonzero(expected).tolist()
        assert z[:count].tolist() == expected[expected != 0].tolist()
        assert index[room] == -9
