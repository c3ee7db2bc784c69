import numpy as np
import pytest

from stream_bandit import Bandit
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import feature_objects, overlaid


def drawn(rng):
    kinds = rng.normal(), f"c{rng.integers(3)}", ["x", "y"]
    return {field: kinds[rng.integers(3)] for field in "abcd" if rng.random() < 0.5}


def test_overlaid_rows_are_the_union_of_their_objects():
    rng = np.random.default_rng(0)
    under, over = ([drawn(rng) for _ in range(300)] for _ in range(2))
    merged = overlaid(ContextBatch.build(under)[0], ContextBatch.build(over)[0])
    assert feature_objects(merged) == [a | b for a, b in zip(under, over, strict=True)]


@pytest.mark.parametrize("model", ["ridge", "fm"])
def test_features_in_a_request_act_as_if_they_were_stocked(model):
    rng, bandit = np.random.default_rng(1), Bandit(model=model, seed=0)
    bandit.stock(stocked := {item: drawn(rng) for item in range(30)})
    shown = rng.integers(25, size=3_000)
    appeal = np.array([0.2 + 0.5 * ("a" in stocked[item]) for item in range(30)])
    bandit.learn_many([{}] * 3_000, shown, rng.random(3_000) < appeal[shown])
    given = {item: drawn(rng) for item in range(10, 35)}
    plain = {"first": list(range(10)), "second": list(given)}
    twin, before = bandit.copy(), bandit.copy().pages({}, plain, 2, 5).sample(20)[0]
    twin.stock({item: stocked.get(item, {}) | own for item, own in given.items()})
    ours = bandit.pages({}, plain | {"second": given}, 2, 5).sample(20)[0]
    assert ours.tolist() == twin.pages({}, plain, 2, 5).sample(20)[0].tolist() != before.tolist()
