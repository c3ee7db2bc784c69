import tracemalloc

import numpy as np
import pytest

from stream_bandit import Bandit, InputError, load
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import Catalogue, feature_objects
from stream_bandit.features.described import Described
from stream_bandit.features.menus import Menus
from stream_bandit.ids import IdColumn
from stream_bandit.snapshot.reader import SnapshotReader
from stream_bandit.snapshot.writer import SnapshotWriter


def test_stocking_replaces_features_and_keeps_the_id_as_first_given():
    first = Catalogue().stocked({7: {"price": 1, "tags": ["a", "b"]}, "007": {}, "gone": {}})
    second = first.stocked({"7": {"colour": "red"}, "gone": None, "never": None})
    assert dict(first) == {"007": {}, 7: {"price": 1, "tags": ["a", "b"]}, "gone": {}}
    assert dict(second) == {"007": {}, 7: {"colour": "red"}}
    assert second.changed_since(first) == [7, "gone"]
    assert second.version > first.version
    assert second.stocked({7: {"colour": "red"}}) is second


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"price": float("nan")}, 'item "coat": field "price" is nan'),
        ({"tags": ["a", 1]}, 'item "coat": field "tags" is'),
        ({"a.b": 1, "a": {"b": 2}}, 'item "coat": field "a.b" is given twice'),
        ("red", 'item "coat" is "red", expected an object'),
        ({"name": "\ud800"}, 'item "coat": '),
        ({f"{n}{'x' * 99}": 1 for n in range(600)}, "the limit is 50,000"),
    ],
)
def test_bad_features_are_refused_by_item_and_field_and_change_nothing(features, message):
    bandit = Bandit()
    with pytest.raises(InputError, match=message):
        bandit.stock({"boots": {"price": 1}, "coat": features})
    assert not bandit.catalogue


def test_given_features_win_field_by_field():
    catalogue = Catalogue().stocked({"a": {"price": 1, "tags": ["x", "y"]}, "b": {"price": 2}})
    given = ContextBatch.build([{"tags": "z"}, {}, {"stock": 3}, {"price": 0}])[0]
    assert feature_objects(catalogue.fill(IdColumn.of("abca"), given)) == [
        {"price": 1, "tags": "z"},
        {"price": 2},
        {"stock": 3},
        {"price": 0, "tags": ["x", "y"]},
    ]


def test_described_items_are_found_for_each_cell():
    rows = [{7: {"f": 1}, "b": {"f": 2}}, None, {"b": {"f": 3}}]
    described = Described.build(rows)[0].take(np.array([2, 1, 0]))
    menus = Menus.of([["b", "7"]], np.zeros(3, int))
    assert feature_objects(described.of_cells(menus)) == [{"f": 3}, {}, {}, {}, {"f": 2}, {"f": 1}]


def test_an_item_with_ten_features_takes_under_500_bytes():
    numbers = {f"number_{n}": n / 7 for n in range(5)}
    items = {
        f"item-{item}": numbers | {f"kind_{n}": f"value-{item % 50}" for n in range(5)}
        for item in range(3_000)
    }
    tracemalloc.start()
    catalogue = Catalogue().stocked(items)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size / len(catalogue) < 500


@pytest.mark.parametrize("model", ["ridge", "fm"])
def test_a_policy_file_keeps_the_catalogue_and_offers_its_items(model, tmp_path):
    bandit = Bandit(model=model)
    bandit.stock({10**30: {"price": 0.1}, "é": {"tags": ["a", "b"]}})
    bandit.save(tmp_path / "policy")
    loaded = load(tmp_path / "policy")
    assert dict(loaded.catalogue) == dict(bandit.catalogue)
    assert loaded.probabilities({}).keys() == {10**30, "é"}


def test_a_snapshot_publishes_and_reads_only_the_shards_that_changed():
    bandit, writer, reader = Bandit(), SnapshotWriter(), SnapshotReader()

    def publish(previous):
        records = writer.records(bandit, sequence=0, published_at=0, extra=b"")
        for record in records:
            reader.add(*record)
        shards = [key for key, _ in records if key.startswith(b"catalogue/")]
        return len(shards), reader.latest().bandit(previous)

    bandit.stock({item: {"price": item} for item in range(100)})
    many, first = publish(None)
    bandit.stock({3: {"price": -1}, 4: None})
    few, second = publish(first)
    assert many > 50
    assert few == 2
    assert dict(second.catalogue) == dict(bandit.catalogue)
    pairs = zip(first.catalogue.shards, second.catalogue.shards, strict=True)
    assert sum(old is not new for old, new in pairs) == 2
    second.stock({f"own-{item}": {} for item in range(50)})
    assert dict(publish(second)[1].catalogue) == dict(bandit.catalogue)
