"""Dotted paths, event types, joined fields and dropped fields."""

import copy
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_bandit.errors import InputError
from stream_bandit.events.batches import Span, batch_from_bytes
from stream_bandit.events.decode import Decoder
from stream_bandit.events.details import hash_unit
from stream_bandit.events.dropping import Dropper
from stream_bandit.events.records import KINDS, PlainRecord, Source
from stream_bandit.features.joined import Details
from stream_bandit.settings.fields import FieldSettings, renamed
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit_connectors.memory import MemoryStreams

NOW = 1_772_355_600
SHOWN = {"id": "e1", "action": "boots", "context": {"device": "ios"}}
TYPES = "view=impression,click=1,cart=1,purchase=order.total,refund=-order.total"
LINES = {"join_on": "user,action=items.sku", "fields": "reward=items.price"}


def decode(kind, *values, shared=False, key=None, **keywords):
    values = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in values]
    records = [PlainRecord(at, NOW * 1000 + at, key, each) for at, each in enumerate(values)]
    decoder = Decoder(FieldSettings(**keywords), shared_topic=shared)
    return decoder.decode(Source(kind, 0), records, Span(0, len(records)), NOW)


def reasons(decoded):
    return [refusal.reason for refusal in decoded.refusals]


def order(*lines, **others):
    return {"user": 7, "items": [{"sku": sku, "price": price} for sku, price in lines], **others}


def links(*actions):
    events = ({"user": "7", "action": action, "context": {}} for action in actions)
    return decode("impression", *events, **LINES).batch.rows[["link", "link_check"]].tolist()


def keys(decoded):
    return decoded.batch.rows[["key", "check"]].tolist()


def test_nested_and_flat_names_decode_as_the_plain_event_does():
    plain = SHOWN | {"time": NOW, "propensity": 0.5, "candidates": {"boots": {"size": 9}}}
    names = {"id": "meta.id", "time": "meta.at", "action": "a.b.sku", "context": "who.context"}
    nested = renamed(plain, names)
    assert nested["a"] == {"b": {"sku": "boots"}}
    flat = {names.get(role, role): value for role, value in plain.items()}
    expected = decode("impression", plain, plain).batch.to_bytes()
    assert decode("impression", nested, flat, fields=names).batch.to_bytes() == expected


@pytest.mark.parametrize("item", [{}, None, "boots", [{"sku": "boots"}]])
def test_a_path_that_leads_nowhere_is_named(item):
    decoded = decode("impression", SHOWN | {"item": item}, fields="action=item.sku")
    assert reasons(decoded) == ["item.sku is missing"]


def test_a_role_inside_the_context_is_written_beside_it():
    written = renamed(SHOWN, {"action": "context.sku"})
    assert written["context"] == {"device": "ios"}
    assert decode("impression", written, fields="action=context.sku").batch.actions.values == [
        "boots"
    ]


def test_a_nested_id_is_found_in_broken_json():
    broken = b'{"id": "other", "cause": {"id": "e1"}, "reward": '
    assert decode("reward", broken, fields="id=cause.id").ids == [b"e1"]


def test_gathered_fields_give_the_context_of_their_twin():
    flat = {"id": 1, "action": "a", "device": "ios", "geo": {"country": "se", "ip": "x"}}
    twin = {"id": 1, "action": "a", "context": {"device": "ios", "geo": {"country": "se"}}}
    gathered = decode("impression", flat, twin, shared=True, context_fields="device,geo.country,no")
    assert gathered.batch.to_bytes() == decode("impression", twin, twin).batch.to_bytes()


def test_one_flag_may_hold_several_entries():
    given = FieldSettings(fields=["action=sku,reward.id=ref"], event_types=["a=1,Order Done=-x"])
    assert given.fields == (("action", "sku"), ("reward.id", "ref"))
    assert given.worths == {"a": (1, ()), "Order Done": (-1, ("x",))}
    assert FieldSettings(**vars(given)) == given


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"event_types": "click"}, "not KEY=VALUE"),
        ({"event_types": "click="}, "expected the name or dotted path"),
        ({"event_types": "click=nan"}, "expected a finite number"),
        ({"event_types": {"click": True}}, "expected a number, a field"),
        ({"event_types": "view=impression"}, "names no reward"),
        ({"fields": "type=name"}, "event_types must say"),
        ({"join_on": "user="}, "join_on has"),
        ({"drop_context": 5}, "expected a list of fields"),
    ],
)
def test_a_setting_that_makes_no_sense_is_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        FieldSettings(**keywords)


def test_types_give_values_and_the_others_are_skipped():
    events = [
        {"id": 1, "type": name, "order": {"total": 30}, "reward": 99}
        for name in ("click", "scroll", "purchase", "refund", "view", 5)
    ]
    decoded = decode("reward", *events, event_types=f"{TYPES},5=order.total*order.total*0.5")
    assert decoded.batch.rows["value"].tolist() == [1, 30, -30, 450]
    assert batch_from_bytes(decoded.batch.to_bytes()).span.skipped == [1, 4]
    assert not decoded.refusals


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        ({"type": "purchase"}, "order.total is missing"),
        ({"type": "refund", "order": {"total": "a lot"}}, "expected a finite number"),
        ({"kind": "click"}, "type is missing"),
        ({"type": ["click"], "reward": 1}, "expected a string or an integer"),
    ],
)
def test_a_typed_reward_without_a_value_is_rejected_with_its_impression(event, reason):
    decoded = decode("reward", {"id": "e1", **event}, event_types=TYPES)
    assert reason in reasons(decoded)[0]
    assert decoded.ids == [b"e1"]
    assert math.isnan(decoded.batch.rows["value"][0])


def test_in_a_shared_topic_each_record_is_counted_once_and_by_its_type():
    events = [SHOWN | {"type": name} for name in ("view", "click", "scroll")]
    events += [SHOWN, {"id": "e1", "reward": 2}, b'{"id": "e1", "context": {}, "type": "cli']
    shown, rewarded = (decode(k, *events, shared=True, event_types=TYPES).batch for k in KINDS)
    assert (shown.rows["offset"].tolist(), shown.span) == ([0, 3], Span(0, 6))
    assert rewarded.rows["offset"].tolist() == [1, 4, 5]
    assert rewarded.span == Span(0, 6, rejected=[5], skipped=[2])


def test_a_topic_of_impressions_is_filtered_only_if_their_type_is_named():
    events = [SHOWN | {"type": name} for name in ("view", "banner")]
    assert decode("impression", *events, event_types=TYPES).batch.span.skipped == [1]
    assert len(decode("impression", *events, event_types="click=1").batch.rows) == 2


def test_copies_count_once_and_other_types_are_no_copies():
    streams = MemoryStreams(event_types=TYPES)
    streams.send(SHOWN | {"type": "view"})
    bought = {"order": {"total": 30}, "reward_id": "o1"}
    rewards = [{"type": "click"}, {"type": "cart"}, {"type": "scroll"}]
    rewards += [{"type": "purchase", **bought}, {"type": "refund", **bought, "order": {"total": 5}}]
    streams.send(*(SHOWN | each for each in rewards * 2))
    streams.advance("1h")
    assert streams.policy.summary().reward_sum == 1 + 1 + 30 - 5


def test_each_line_of_an_order_is_a_reward_with_its_impressions_link():
    lines = [("boots", 80), ("hat", 9), ("boots", 80)]
    decoded = decode("reward", order(*lines, time=NOW), order(*lines[::-1], time=NOW), **LINES)
    rows = decoded.batch.rows
    assert keys(decoded) == links("boots", "hat", "boots") * 2
    assert rows[["offset", "value"]].tolist()[:3] == [(0, 80), (0, 9), (0, 80)]
    assert rows["identity"][0] != rows["identity"][2]
    assert rows["identity"][:3].tolist() == rows["identity"][3:].tolist()


def test_lines_may_be_plain_ids_or_lie_in_lists_within_lists():
    plain = decode("reward", {"user": 7, "skus": ["a", "b"]}, join_on="user,action=skus")
    boxes = [{"items": [{"sku": "a"}]}, {"items": []}, {"items": [{"sku": "b"}]}]
    boxed = decode("reward", {"user": 7, "boxes": boxes}, join_on="user,action=boxes.items.sku")
    assert keys(plain) == keys(boxed) == links("a", "b")


def test_links_do_not_run_together():
    events = [{"user": user, "action": sku, "context": {}} for user, sku in [(1, 23), (12, 3)]]
    assert len(set(decode("impression", *events, **LINES).batch.rows["link"])) == 2


def test_a_guests_order_matches_nothing_and_an_empty_one_is_skipped():
    guest = order(("boots", 80), user=None)
    decoded = decode("reward", guest, guest, order(), **LINES)
    assert len({*keys(decoded), *links("boots")}) == 3
    assert decoded.batch.span == Span(0, 3, skipped=[2])


@pytest.mark.parametrize(
    "event",
    [
        order(("boots", 80), ("hat", "free")),
        order(("boots", 80), ("hat", 9), time="soon"),
        order(("boots", 80), (1.5, 1), ("hat", 9)),
        json.dumps(order(("boots", 80), ("hat", 9))).encode()[:-4],
    ],
)
def test_a_rejected_order_casts_doubt_on_each_of_its_lines(event):
    decoded = decode("reward", event, **LINES)
    assert keys(decoded) == links("boots", "hat")
    assert np.isnan(decoded.batch.rows["value"]).all()
    assert len(decoded.refusals) == 1


def test_orders_that_would_multiply_are_rejected():
    crossed, long = order(("a", 1), user=[1, 2]), order(*[("a", 1)] * 10_001)
    first, second = reasons(decode("reward", crossed, long, **LINES))
    assert "different lists" in first
    assert "limit of 10,000" in second


def test_under_join_on_an_impression_needs_its_fields_and_no_id():
    bare = {"user": 7, "action": "a", "context": {}}
    timed = bare | {"time": NOW}
    decoded = decode("impression", bare, bare, timed, timed, SHOWN, key=b"7", **LINES)
    assert [keys(decoded).index(key) for key in keys(decoded)] == [0, 1, 2, 2]
    assert reasons(decoded) == ["user is missing, so no reward can be joined to it"]


def test_roles_may_be_joined_on_under_their_own_names_though_dropped():
    event = {"sku": "boots", "who": {"user": 7, "device": "ios"}}
    batch = decode(
        "impression",
        event,
        fields="action=sku,context=who",
        join_on="context.user=user,action=items.sku",
        drop_context="user",
    ).batch
    assert batch.rows[["link", "link_check"]].tolist() == links("boots")
    assert batch.contexts.compact().names == [("device", "ios")]


def test_dropped_fields_reach_no_batch_and_spoil_no_event():
    context = {"mail": "SECRET", "user": {"ip": ["SECRET", 1], "age": 3}, "geo.street": "SECRET"}
    before, fields = copy.deepcopy(context), FieldSettings(drop_context="mail,user.ip,geo,use")
    assert fields.without_dropped(context) == {"user": {"age": 3}}
    assert context == before
    decoded = decode("impression", SHOWN | {"context": context}, **vars(fields))
    assert decoded.batch.contexts.names == ["user.age"]


def test_a_copy_of_an_event_loses_only_the_dropped_fields():
    fields = FieldSettings(drop_context="mail,ip,user", context_fields="ip", join_on="context.user")
    value = b'{"id": 1.10, "ip": "x", "context": {"mail": "x", "user": 7, "n": 1e400}}'
    assert Dropper(fields).clean(value) == b'{"id":1.10,"context":{"n":1e400}}'
    assert b'{"user":7,"n"' in Dropper(fields, keep_read=True).clean(value)
    assert Dropper(fields).clean(b'{"id":  1.5}') == b'{"id":  1.5}'
    assert Dropper(fields).clean(value[:-1]) is None


def test_a_unit_crosses_the_topics_only_as_its_hash():
    arms = [{"unit": "SECRET", "arm": "control", "share": 0.25}, {"unit": 7}, {"unit": "7"}]
    events = [SHOWN | each for each in (*arms, {"unit": 1.5, "arm": [], "share": 20})]
    data = decode("impression", *events).batch.to_bytes()
    details = Details.concat([batch_from_bytes(data).details, Details()], [4, 1])
    assert b"SECRET" not in data
    assert details.units.tolist() == [hash_unit("SECRET"), hash_unit(7), hash_unit(7), 0, 0]
    assert [details.arms.values[code] for code in details.arms.codes] == ["control", *[None] * 4]
    np.testing.assert_equal(details.shares, [0.25, *[np.nan] * 4])


_NAMES = st.sampled_from(["type", "user", "items", "sku", "price", "action", "context", "time"])
_JSON = st.recursive(
    st.sampled_from([None, True, 0, 7, 1e308, 10**400, "", "buy", "view", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_NAMES, inner),
    max_leaves=12,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.dictionaries(_NAMES, _JSON, max_size=3), st.sampled_from(["buy", "view"]))
def test_any_event_is_taken_rejected_or_skipped_exactly_once(changes, name):
    event = order(("a", 2), type=name, action="a", price=3) | changes
    keywords = {
        "event_types": "view=impression,buy=items.price*price",
        "join_on": "user,action=items.sku",
        "context_fields": "items.price,sku",
        "drop_context": "sku.user",
    }
    batches = [decode(kind, event, shared=True, **keywords).batch for kind in KINDS]
    assert sum(bool(len(b.rows) or b.span.rejected) + len(b.span.skipped) for b in batches) == 1


@pytest.mark.parametrize(
    ("keywords", "rule"),
    [
        ({"event_types": "click=1,buy=5"}, "max"),
        ({"event_types": "click=1,hide=-1"}, "sum"),
        ({"event_types": "buy=price"}, "sum"),
        ({"event_types": "buy=price", "combine": "max"}, "max"),
    ],
)
def test_amounts_and_penalties_are_summed_unless_told(keywords, rule):
    assert PipelineSettings.of(**keywords).join.combine == rule


@pytest.mark.parametrize("name", ["event_types", "join_on", "context_fields"])
def test_reading_events_another_way_is_another_input(name):
    usual = PipelineSettings.of(name="shop").inputs()
    assert PipelineSettings.of(name="shop", **{name: "a=b"}).inputs() != usual
