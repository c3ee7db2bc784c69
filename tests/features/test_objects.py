"""Single calls read the caller's objects in compiled code, and must agree with the checked path."""

import copy
import gc
import sys
from collections import OrderedDict
from decimal import Decimal

import numpy as np
import pytest

from stream_bandit import Bandit, InputError
from stream_bandit.features.encoder import Encoder
from stream_bandit.features.vocabulary import Vocabulary

ROW = np.array([0.5, -1.0, 2.0])


def taught(**settings):
    random, bandit = np.random.default_rng(0), Bandit(seed=0, strategy="thompson", **settings)
    for _ in range(60):
        context = {"0": random.normal(), "1": random.normal(), "2": random.normal()}
        context["device"] = ["ios", "web"][random.integers(2)]
        bandit.learn(context, [1, "b", 3][random.integers(3)], random.normal())
    bandit.choose(ROW)
    return bandit


@pytest.mark.parametrize("settings", [{}, {"hash_features": 8}])
@pytest.mark.parametrize(
    "context",
    [
        {"2": -1, "device": "web", "0": True, "1": None},
        {"0": np.float32(0.5), "1": np.int64(-1), "2": Decimal(2)},
        {0: 1.5, "device": "tv"},
        {"#": "3", "device": 1.0},
        OrderedDict(device="ios"),
        {},
        [0.5, -1, None],
        [0.5, -1.0],
        ROW,
        ROW[::-1],
        ROW[:0],
        ROW.astype(">f8"),
        ROW.astype(np.float32),
        ROW.astype(np.int64),
        np.broadcast_to(2.0, 3),
        np.arange(5.0),
    ],
    ids=repr,
)
def test_a_single_call_reads_a_context_as_a_batch_does(context, settings):
    single = taught(**settings)
    batch = single.copy()
    for _ in range(3):
        one, many = single.choose(context), batch.choose_many([context])
        assert one.action == many.actions[0]
        assert (one.propensity, one.score) == pytest.approx((*many.propensities, *many.scores))
        single.learn(context, "b", 1.0)
        batch.learn_many([context], ["b"], [1.0])


@pytest.mark.parametrize(
    "context",
    [
        {"0": 10**400},
        {"0": float("nan")},
        {"0": 1e61},
        {"0": b"1"},
        {("device", "ios"): 1.0},
        [10**400],
        ["ios"],
        np.zeros((1, 3)),
        np.array(1.0),
        np.zeros(3, "datetime64[s]"),
        np.zeros(3, complex),
        None,
    ],
    ids=lambda context: repr(context)[:30],
)
def test_a_bad_context_is_refused_and_changes_nothing(context):
    bandit = taught()
    before = bandit.position, bandit.estimate(ROW)
    with pytest.raises(InputError):
        bandit.choose(context)
    with pytest.raises(InputError):
        bandit.learn(context, "b", 1.0)
    assert (bandit.position, bandit.estimate(ROW)) == before


@pytest.mark.parametrize("candidates", [[3, 1], ["b"], [3, "3", "b", 3, 1, "1"], [1, "new"]])
def test_a_list_of_candidates_counts_as_a_tuple_does(candidates):
    listed = taught()
    other = listed.copy()
    for _ in range(20):
        assert listed.choose(ROW, candidates) == other.choose(ROW, tuple(candidates))


@pytest.mark.parametrize("candidates", [[], [True], [1.0], [[1]]])
def test_bad_candidates_are_refused(candidates):
    with pytest.raises(InputError):
        taught().choose(ROW, candidates)


def test_calls_keep_no_reference_to_their_input():
    bandit, value, row, candidates = taught(), float("0.25"), ROW.copy(), [1, 3]
    given = value, row, candidates, {"0": value}
    before = list(map(sys.getrefcount, given))
    for at in (1, 3) * 10:
        bandit.choose(given[at], candidates)
        bandit.learn(given[at], 1, 0.5)
    assert list(map(sys.getrefcount, given)) == before


def test_a_copy_outlives_its_original():
    original = taught()
    twin, expected = original.copy(), original.choose({"device": "ios"}, [1, 3])
    del original
    gc.collect()
    assert twin.choose({"device": "ios"}, [1, 3]) == expected
    encoder = Encoder(Vocabulary(None, ["a"]))
    assert copy.deepcopy(encoder).reader[1][0] != encoder.reader[1][0]
