import numpy as np
import pytest

from stream_bandit import Bandit
from stream_bandit.model.roster import slots_of

SLOTS = {"hat": 0, 1: 1, "1": 1, 2**70: 300}


def test_slots_come_in_order_with_their_repeats():
    assert slots_of(SLOTS, ["1", 2**70, "hat", 1]).tolist() == [1, 300, 0, 1]


@pytest.mark.parametrize("ids", [[], ["hat", "coat"], [True], [1.0], [np.int64(1)], [[]], [None]])
def test_anything_but_known_ids_has_none(ids):
    assert slots_of(SLOTS, ids) is None


@pytest.mark.parametrize("collection", [list, tuple, dict.fromkeys])
def test_known_slots_are_distinct(collection):
    with Bandit(actions=["hat", 1, "coat"]).locked_state() as state:
        assert state.known_slots(collection(["coat", 1, "1", "coat"])).tolist() == [2, 1]
        assert state.known_slots(iter(["hat"])) is None
