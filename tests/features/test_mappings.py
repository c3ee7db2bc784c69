from collections import OrderedDict

import pytest

from stream_bandit import Bandit
from stream_bandit.features.batch import ContextBatch


def test_a_reordered_mapping_keeps_each_value_with_its_key():
    context = OrderedDict(visits=3, price=80)
    context.move_to_end("visits")
    batch, _ = ContextBatch.build([context])
    names = [batch.names[code] for code in batch.codes]
    assert dict(zip(names, batch.values, strict=True)) == {"visits": 3, "price": 80}


def test_a_field_may_be_a_number_or_a_text_in_any_order():
    singly, together = Bandit(actions=[0], ridge=1, noise=1), Bandit(actions=[0], ridge=1, noise=1)
    contexts = [
        {"size": "large", "tint": "red", "age": 2.0},
        {"size": 3.0, "tint": "blue", "age": None},
        {"age": 1.0, "tint": "red", "size": "small"},
        {"tint": 2.0},
        {"age": "old", "size": "red"},
    ] * 3
    for reward, context in enumerate(contexts):
        singly.learn(context, 0, float(reward))
    together.learn_many(contexts, [0] * len(contexts), range(len(contexts)))
    scores = [singly.choose(context).score for context in contexts]
    assert scores == pytest.approx(together.choose_many(contexts).scores.tolist())
