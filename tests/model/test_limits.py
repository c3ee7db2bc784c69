import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit import Bandit, InputError
from stream_bandit.features import vocabulary
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.joined import Joined
from stream_bandit.ids import IdColumn
from stream_bandit.model import state
from tests.support.bandits import estimates, made_log


def learn_valid(bandit, contexts, actions, rewards):
    return bandit.learn_valid(
        Joined(ContextBatch.build(contexts)[0], IdColumn.of(actions), np.array(rewards))
    )


@pytest.mark.parametrize("batch", [1, 50, 600])
def test_an_id_like_field_leaves_the_model_that_never_had_it(batch, caplog):
    x, actions, rewards = made_log(rows=600, features=1)
    contexts = [{"user": f"u{row}", "x": float(x[row, 0])} for row in range(600)]
    bandit, clean = Bandit(), Bandit()
    for start in range(0, 600, batch):
        rows = slice(start, start + batch)
        bandit.learn_many(contexts[rows], actions[rows], rewards[rows])
    bandit.refit()
    clean.learn_many([{"x": context["x"]} for context in contexts], actions, rewards)
    assert_allclose(estimates(bandit, contexts[0]), estimates(clean, {"x": x[0, 0]}), atol=1e-10)
    assert bandit.summary().dropped_fields == ("user",)
    [message] = caplog.messages
    assert '"user"' in message
    assert "--hash-features N" in message


def test_a_field_at_the_category_limit_is_kept():
    bandit, count = Bandit(), vocabulary.MAX_CATEGORIES
    bandit.learn_many([{"city": str(row)} for row in range(count)], [0] * count, [1] * count)
    assert bandit.summary().features == count


def test_hashing_keeps_a_wide_field_and_adds_up_collisions():
    bandit = Bandit(hash_features=8)
    bandit.learn_many([{"user": str(row), "x": 1} for row in range(999)], [0] * 999, [1] * 999)
    assert (bandit.summary().features, bandit.summary().dropped_fields) == (9, ())
    one_bucket, plain = Bandit(hash_features=1, ridge=1), Bandit(ridge=1)
    for _ in range(3):
        one_bucket.learn({"a": "x", "b": "y"}, 0, 1)
        plain.learn([2], 0, 1)
    assert_allclose(estimates(one_bucket, {"c": "z"}), estimates(plain, [1]))


@pytest.mark.parametrize("value", [1, "seen"])
def test_id_like_keys_are_dropped_as_a_family(value):
    bandit = Bandit()
    contexts = [{f"user_{row}": value, "x": 1} for row in range(3000)]
    bandit.learn_many(contexts, [0] * 3000, [1] * 3000)
    bandit.learn({"user_x1": 1, "user_99999": value}, 0, 1)
    now = bandit.summary()
    assert (now.examples, now.features, now.dropped_fields) == (3001, 2, ("user_*",))


def test_a_full_model_drops_its_widest_field_then_ignores_new_ones(monkeypatch):
    monkeypatch.setattr(state, "MAX_MODEL_BYTES", 16 * 32 * 33 // 2)
    bandit = Bandit()
    for row in range(40):
        bandit.learn({"wide": str(row), "narrow": str(row % 2)}, 0, 1)
    assert (bandit.summary().features, bandit.summary().dropped_fields) == (2, ("wide",))
    for row in range(40):
        bandit.learn({"k" * (row + 1): 1}, 0, 1)
    now = bandit.summary()
    assert (now.examples, now.features, now.dropped_fields[-1]) == (80, 30, "(new fields)")
    with pytest.raises(InputError, match="model memory"):
        bandit.choose({}, [0, "another"])
    bandit.learn({}, "another", 1)
    assert list(bandit.totals()) == ["another"]


def test_wild_values_are_refused_alike_singly_and_in_a_batch():
    contexts, rewards = [{"price": 10.0}] * 200, np.ones(200)
    contexts[150], rewards[170], rewards[180] = {"price": 1e9, "rare": 1}, 1e12, np.nan
    batched, single = Bandit(), Bandit()
    refused = learn_valid(batched, contexts, ["a"] * 200, rewards)
    assert sorted(refused) == [150, 170, 180]
    assert refused[150].startswith('context field "price" is 1e+09, over a million times')
    for row in range(200):
        if row not in refused:
            single.learn(contexts[row], "a", rewards[row])
            continue
        with pytest.raises(InputError) as caught:
            single.learn(contexts[row], "a", rewards[row])
        assert str(caught.value) == refused[row]
    for bandit in (batched, single):
        now = bandit.summary()
        assert (now.examples, now.features, now.reward_sum) == (197, 1, 197)
