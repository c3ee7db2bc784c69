"""Catalogue files, and what a log's columns say of items and slots."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from stream_bandit import InputError
from stream_bandit.features.catalogue import feature_objects
from stream_bandit.features.joined import Joined
from stream_bandit_connectors.files import log_events, open_log, read_catalogue

ITEMS = {7: {"price": 1.5, "colour": "red"}, 8: {"price": 20}}
ROWS = [{"sku": item, **features} for item, features in ITEMS.items()]


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        if name.endswith(".parquet"):
            pyarrow.parquet.write_table(pa.Table.from_pylist(content), path)
        else:
            path.write_text(
                content if type(content) is str else "\n".join(map(json.dumps, content))
            )
        return path

    return save


def read(path, **columns):
    return Joined.concat(list(open_log(path, **columns)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Spring range\n\nItem ID;price;colour\n7;1,5;red\n8;20;\n7;1,5;red\n"),
        ("a.jsonl", ROWS),
        ("a.jsonl", [{"id": item, "features": features} for item, features in ITEMS.items()]),
        ("a.parquet", ROWS),
    ],
)
def test_every_format_gives_the_same_catalogue(save, name, content):
    assert dict(read_catalogue(save(name, content))) == ITEMS


def test_flags_choose_a_catalogues_columns(save):
    path = save("a.csv", "code,size,weight\na,40,1\n")
    with pytest.raises(InputError, match="no id column; name one with --catalogue-id"):
        read_catalogue(path)
    chosen = {"catalogue_features": "size", "catalogue_categories": "size"}
    assert dict(read_catalogue(path, catalogue_id="code", **chosen)) == {"a": {"size": "40"}}


def test_an_invalid_item_is_reported_and_one_given_twice_is_refused(save, caplog):
    assert list(read_catalogue(save("a.csv", "id,price\na,1\nb,inf\nc,2\n"))) == ["a", "c"]
    assert 'a.csv line 3: item "b": field "price" is inf' in caplog.text
    path = save("c.csv", "id,price\na,1\nTotal,1\n")
    assert list(read_catalogue(path)) == ["a"]
    with pytest.raises(InputError, match="invalid rows, whose items would be removed"):
        read_catalogue(path, whole=True)
    with pytest.raises(InputError, match='line 3: item "a" has other features'):
        read_catalogue(save("b.csv", "id,price\na,1\na,2\n"))


FAMILY = [
    {"action": 0, "reward": 1, "age": 30, "fit_0": 0.5, "fit_1": 0.25},
    {"action": 1, "reward": 0, "age": 40, "fit_0": None, "fit_1": 0.75},
]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize(
    "columns", [{"item_columns": "auto"}, {"item_columns": "fit_*", "context": "age"}]
)
def test_item_columns_become_features_of_their_items(save, name, columns):
    log = read(save(name, FAMILY), **columns)
    assert feature_objects(log.contexts) == [{"age": 30}, {"age": 40}]
    assert feature_objects(log.details.action_features) == [{"fit": 0.5}, {"fit": 0.75}]
    assert log.details.candidate_features.as_objects() == [
        {"0": {"fit": 0.5}, "1": {"fit": 0.25}},
        {"1": {"fit": 0.75}},
    ]


def test_item_columns_stay_in_the_context_unless_asked_for(save):
    path = save("a.jsonl", FAMILY)
    assert read(path).details.action_features is None
    with pytest.raises(InputError, match=r'no column "fat_\*" for --item-columns'):
        read(path, item_columns="fat_*")


def test_a_vector_is_not_taken_for_item_columns(save):
    path = save("a.csv", "action,reward,user_feature_0,user_feature_1\n0,1,2,3\n1,0,4,5\n")
    assert read(path, item_columns="auto").details.action_features is None


def test_vowpal_wabbits_actions_keep_their_features(save):
    details = read(save("a.vw", "shared | age:3\n0:-1:0.5 'a | f:1\n'b | f:2\n\n")).details
    assert feature_objects(details.action_features) == [{"f": 1}]
    assert details.candidate_features.as_objects() == [{"a": {"f": 1}, "b": {"f": 2}}]


def test_a_grids_columns_are_details_and_are_sent(save):
    path = save(
        "a.csv",
        "action,reward,page,shelf,row,position,shelf_propensity,action_features,fit_a\n"
        'a,1,p1,new,0,0,0.5,"{""f"": 1}",2\nb,0,p1,sale,1,0,1,,3\n',
    )
    log = read(path, item_columns="fit_*")
    assert feature_objects(log.contexts) == [{}, {}]
    np.testing.assert_equal(log.details.rows, [0, 1])
    sent = [impression for impression, _ in log_events(open_log(path, item_columns="fit_*"))]
    slot = {"page": "p1", "shelf": "new", "row": 0, "position": 0, "shelf_propensity": 0.5}
    described = {"action_features": {"f": 1, "fit": 2}, "candidate_features": {"a": {"fit": 2}}}
    assert sent[0].items() >= (slot | described).items()
    assert "action_features" not in sent[1]


def test_a_kind_of_page_is_a_feature_and_a_row_number_is_nothing(save):
    rows = "".join(f"{n},a,1,{'home' if n % 2 else 'cart'},{n % 3}\n" for n in range(30))
    log = read(save("a.csv", "row,action,reward,page,position\n" + rows))
    assert log.details.pages is log.details.rows is None
    assert feature_objects(log.contexts)[:2] == [{"page": "cart"}, {"page": "home"}]
