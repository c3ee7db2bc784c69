import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_bandit.errors import InputError
from stream_bandit.events.batches import Span, batch_from_bytes
from stream_bandit.events.decode import Decoder
from stream_bandit.events.records import KINDS, PlainRecord, Source
from stream_bandit.settings.fields import FieldSettings

NOW = 1_772_355_600
SHOWN = {"id": "e1", "action": "boots", "context": {"device": "ios"}}


def decode(kind, *values, key=None, timestamp=NOW * 1000, shared=False, **fields):
    values = [json.dumps(each).encode() if isinstance(each, dict) else each for each in values]
    records = [PlainRecord(offset, timestamp, key, each) for offset, each in enumerate(values)]
    decoder = Decoder(FieldSettings(fields=fields), shared_topic=shared)
    return decoder.decode(Source(kind, 0), records, Span(0, len(records)), NOW)


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (b"", "not a JSON object"),
        (b"[1]", "not a JSON object"),
        (b"\xff\xfe", "not a JSON object"),
        (b'{"context": ' + b"[" * 100_000, "nested past the limit"),
        ({**SHOWN, "padding": "x" * 1_000_000}, "the limit is 1,000,000"),
        ({**SHOWN, "id": None}, "id is missing, and the record has no key"),
        ({**SHOWN, "id": 1.5}, "id is 1.5"),
        ({**SHOWN, "action": ["a"]}, "action is ['a']"),
        ({"id": 1, "action": "a"}, "context is missing"),
        ({**SHOWN, "context": "ios"}, "context is"),
        ({**SHOWN, "context": {"x": 1e200}}, '"x"'),
        ({**SHOWN, "propensity": 0}, "propensity is 0"),
        ({**SHOWN, "time": "03/01/2026"}, 'time is "03/01/2026"'),
        ({**SHOWN, "time": "2099-01-01"}, "over a day in the future"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_invalid_impression_is_refused_with_its_reason_and_its_neighbours_pass(event, reason):
    batch, ids, (refusal,) = decode("impression", SHOWN, event, {**SHOWN, "id": 2})
    assert reason in refusal.reason
    assert (ids, batch.span.rejected, len(batch.contexts)) == ([b"e1", b"2"], [1], 2)


def test_a_timestamp_far_in_the_future_is_not_believed():
    batch, _, (refusal,) = decode("reward", {"id": 1}, timestamp=(NOW + 3_601) * 1000)
    assert "in the future" in refusal.reason
    assert batch.rows["stamp"] <= NOW * 10**6


@pytest.mark.parametrize(
    "time",
    ["2026-03-01T09:00:00Z", "2026-03-01 10:00:00+01:00", "2026-03-01T09:00", NOW, NOW * 1e3],
)
def test_every_spelling_of_a_time_is_one_moment(time):
    assert decode("reward", {"id": 1, "time": time}).batch.rows["time"] == NOW * 10**6


def test_the_key_stands_in_for_a_missing_id():
    keyed, named = decode("reward", {}, key=b"7"), decode("reward", {"id": 7}, key=b"user")
    assert keyed.batch.rows == named.batch.rows


def test_a_bare_click_is_1_unless_the_reward_is_mapped():
    assert decode("reward", {"id": 1}).batch.rows["value"] == 1
    batch, _, (refusal,) = decode("reward", {"id": 1}, {"id": 2, "price": 9.5}, reward="price")
    assert refusal.reason == "price is missing"
    np.testing.assert_equal(batch.rows["value"], [np.nan, 9.5])


def test_each_kind_may_have_its_own_name_for_the_id():
    fields = {"impression.id": "request", "reward.id": "cause", "action": "sku", "context": "user"}
    impression = decode("impression", {"request": 5, "id": 6, "sku": 1, "user": {}}, **fields)
    assert impression.ids == decode("reward", {"cause": 5, "id": 7}, **fields).ids == [b"5"]


def test_a_shared_topic_is_split_by_the_context_and_tombstones_are_no_events():
    events = SHOWN, {"id": 1, "action": "boots", "note": "context"}, None
    spans = [decode(kind, *events, shared=True).batch for kind in KINDS]
    assert [batch.rows["offset"].tolist() for batch in spans] == [[0], [1]]
    assert [batch.span.tombstones for batch in spans] == [[2], []]


def test_action_ids_cross_the_wire_as_they_were_given():
    actions = [7, "7", "007", 2**70, 'é"\\']
    batch = decode("impression", *({**SHOWN, "action": action} for action in actions)).batch
    assert batch_from_bytes(batch.to_bytes()).actions.values == actions


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
FIELDS = st.sampled_from(["id", "time", "action", "context", "propensity", "reward", "reward_id"])


def test_details_cross_the_internal_topics_and_candidates_wait_to_be_asked_for():
    shown = {"id": 1, "action": "a", "context": {}}
    events = [shown | {"propensity": 1, "position": 3, "candidates": ["a", 10**30]}, shown]
    records = [PlainRecord(n, 0, None, json.dumps(each).encode()) for n, each in enumerate(events)]
    for asked in (False, True):
        decoder = Decoder(FieldSettings(), all_details=asked)
        batch = decoder.decode(Source("impression", 0), records, Span(0, 2), 0).batch
        details = batch_from_bytes(batch.to_bytes()).details
        np.testing.assert_array_equal(details.propensities, [1, np.nan])
        np.testing.assert_array_equal(details.positions, [3, np.nan])
        assert (details.candidates is not None) == asked
    assert details.candidates.values == [("a", 10**30), None]


def test_another_role_may_take_the_name_position():
    assert "position" not in FieldSettings(fields="action=position").names("impression")


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(KINDS), st.lists(st.dictionaries(FIELDS, JSON, max_size=2), max_size=4))
def test_every_record_is_an_event_or_a_refusal(kind, changes):
    batch, _, refusals = decode(kind, *({**SHOWN, **change} for change in changes))
    rows = batch_from_bytes(batch.to_bytes()).rows
    valid = rows[~np.isnan(rows["value"])] if kind == "reward" else rows
    offsets = [*valid["offset"], *(refusal.offset for refusal in refusals)]
    assert sorted(offsets) == list(range(len(changes)))


def test_a_cut_batch_is_refused():
    data = decode("impression", SHOWN).batch.to_bytes()
    for length in range(len(data)):
        with pytest.raises(InputError, match="not a batch"):
            batch_from_bytes(data[:length])
