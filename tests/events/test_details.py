import json

import numpy as np
import pytest

from stream_bandit.events.batches import Span, batch_from_bytes
from stream_bandit.events.decode import Decoder
from stream_bandit.events.records import IMPRESSION, PlainRecord, Source
from stream_bandit.features.catalogue import feature_objects
from stream_bandit.settings.fields import FieldSettings


def decode(*extras, fields=(), all_details=False):
    events = [{"id": n, "action": 7, "context": {}} | extra for n, extra in enumerate(extras)]
    records = [PlainRecord(n, 1000, None, json.dumps(e).encode()) for n, e in enumerate(events)]
    decoder = Decoder(FieldSettings(fields=fields), all_details=all_details)
    return decoder.decode(Source(IMPRESSION, 0), records, Span(0, len(records)), 1.0)


def cells(column):
    return [column.values[code] for code in column.codes]


def test_a_slot_crosses_the_decoded_topic_under_a_teams_names():
    slot = {"page": "p", "rail": 3, "row": 1, "position": 2, "shelf_propensity": 0.5}
    decoded = decode(slot | {"item": {"a": {"b": 1}}}, {}, fields="shelf=rail,action_features=item")
    details = batch_from_bytes(decoded.batch.to_bytes()).details
    assert (cells(details.pages), cells(details.shelves)) == (["p", None], [3, None])
    numbers = [details.rows, details.positions, details.shelf_propensities]
    np.testing.assert_equal(numbers, [[1, np.nan], [2, np.nan], [0.5, np.nan]])
    assert feature_objects(details.action_features) == [{"a.b": 1}, {}]


@pytest.mark.parametrize("all_details", [False, True])
def test_described_candidates_give_the_shown_item_its_features(all_details):
    offered = {"7": {"f": 1}, "8": {"f": 2}}
    details = decode(
        {"candidates": offered},
        {"candidates": [7, 8], "candidate_features": offered},
        {"candidates": offered, "action_features": {"f": 9}},
        {"candidates": [7, 8]},
        all_details=all_details,
    ).batch.details
    assert feature_objects(details.action_features) == [{"f": 1}, {"f": 1}, {"f": 9}, {}]
    if all_details:
        assert details.candidate_features.as_objects() == [offered, offered, offered, {}]
    else:
        assert details.candidates is details.candidate_features is None


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        ({"action_features": {"f": [1, "a"]}}, 'action_features: field "f" is'),
        ({"action_features": "red"}, 'action_features is "red", expected an object'),
        ({"shelf": 1.5}, "shelf is 1.5"),
        ({"shelf_propensity": 2}, "shelf_propensity is 2"),
        ({"candidates": {"7": {}, "8": {"f": 1e99}}}, 'candidate "8": field "f" is 1e+99'),
        ({"candidate_features": [1]}, "candidate_features is [1]"),
    ],
)
def test_a_bad_detail_rejects_its_event_alone(extra, reason):
    decoded = decode(extra, {"page": {"url": "/"}}, all_details=True)
    assert [(each.offset, each.reason[: len(reason)]) for each in decoded.refusals] == [(0, reason)]
    assert decoded.ids == [b"1"]
