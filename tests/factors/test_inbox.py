import pytest

from stream_bandit import Bandit, InputError
from tests.support.histories import PROBE
from tests.support.shop import Shop


@pytest.mark.parametrize("loss", ["auto", "logistic"])
def test_single_impressions_equal_one_batch_with_their_columns(loss):
    shop, rows = Shop(), 1_300
    log = shop.log(rows)

    def sometimes(value):
        return [value(row) if shop.rng.random() < 0.7 else None for row in range(rows)]

    columns = {
        "propensities": sometimes(lambda _: shop.rng.uniform(0.01, 1)),
        "positions": sometimes(lambda row: row % 3),
        "rows": sometimes(lambda row: row % 2),
        "shelves": sometimes(lambda row: f"s{row % 4}"),
        "candidates": sometimes(lambda row: list({log[1][row], *log[1][: row % 5]})),
        "action_features": sometimes(lambda row: {"stock": row % 7, "look": {"tone": "red"}}),
    }
    fields = "propensity", "position", "row", "shelf", "candidates", "action_features"
    looped, batched = (Bandit(model="fm", loss=loss, weighting="ncis") for _ in range(2))
    for bandit in looped, batched:
        bandit.stock(shop.features)
    for context, action, reward, *values in zip(*log, *columns.values(), strict=True):
        looped.learn(context, action, reward, **dict(zip(fields, values, strict=True)))
    batched.learn_many(*log, **columns)
    assert looped.estimate(PROBE) == batched.estimate(PROBE)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"position": "top"}, "position is"),
        ({"propensity": 0}, "propensity is"),
        ({"shelf": ""}, "shelf is"),
        ({"candidates": []}, "candidates is empty"),
        ({"candidates": {"hat": {"price": float("nan")}}}, "action_features: .*price"),
        ({"slot": 1}, "not a keyword"),
    ],
)
def test_a_bad_field_is_refused_at_once_and_spares_the_examples_that_wait(fields, reason):
    bandit = Bandit(model="fm")
    bandit.learn({}, "hat", 1, position=0)
    with pytest.raises(InputError, match=reason):
        bandit.learn({}, "hat", 1, **fields)
    assert bandit.totals() == {"hat": (1, 1.0)}
