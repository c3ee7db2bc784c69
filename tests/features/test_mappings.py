from collections import OrderedDict

from stream_bandit.features.batch import ContextBatch


def test_a_reordered_mapping_keeps_each_value_with_its_key():
    context = OrderedDict(visits=3, price=80)
    context.move_to_end("visits")
    batch, _ = ContextBatch.build([context])
    names = [batch.names[code] for code in batch.codes]
    assert dict(zip(names, batch.values, strict=True)) == {"visits": 3, "price": 80}
