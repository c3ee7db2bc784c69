"""What each format's values become."""

import json
import math
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import SchemaReference, header_schema_id_serializer
from confluent_kafka.serialization import MessageField

from stream_bandit.events.records import PlainRecord
from stream_bandit.pipeline.broker import Partition
from stream_bandit.pipeline.decoding.translation import Translator
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit_connectors.memory import MemoryStreams
from stream_bandit_connectors.schemas import SchemaRegistry
from tests.support.registry import compile_protos, record_of

NOON = datetime(2026, 3, 1, 12, 0, 0, 250_000, UTC)
CLICK = record_of("Click", id="string", reward=["null", "double"])


def translator(registry, fields=None, **settings):
    schemas = SchemaSettings(schema_registry=SchemaRegistry(registry.url), **settings)
    return Translator(schemas, fields or FieldSettings())


def translated(registry, value, key=None, headers=(), fields=None):
    record = PlainRecord(0, 0, key, value, headers)
    [plain], reasons = translator(registry, fields).translate(Partition("t", 0), [record])
    assert not reasons
    return plain


def event_of(registry, value, **more):
    return json.loads(translated(registry, value, **more).value)


def test_avro_logical_types_unions_and_enums_become_plain_values(registry):
    schema = record_of(
        "All",
        id={"type": "string", "logicalType": "uuid"},
        time={"type": "long", "logicalType": "timestamp-micros"},
        day={"type": "int", "logicalType": "date"},
        price={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
        device={"type": "enum", "name": "Device", "symbols": ["ios", "web"]},
        either=["null", "long", record_of("Inner", n="int")],
        unset=["null", "string"],
        tags={"type": "map", "values": "boolean"},
    )
    same = {"device": "web", "either": {"n": 3}, "tags": {"new": True}}
    typed = {"id": UUID(int=1), "time": NOON, "day": date(2026, 3, 1), "price": Decimal("-12.50")}
    assert event_of(registry, registry.avro(schema)(same | typed | {"unset": None})) == same | {
        "id": "00000000-0000-0000-0000-000000000001",
        "time": "2026-03-01T12:00:00.250000Z",
        "day": "2026-03-01",
        "price": -12.5,
    }


def test_an_avro_union_of_referenced_records_can_name_its_type(registry):
    references = []
    for name, field in ("shop.Click", "id"), ("shop.Order", "price"):
        registry.register(name, {"schema": json.dumps(record_of(name, **{field: "long"}))})
        references.append(SchemaReference(name, name, 1))
    value = registry.avro(["shop.Click", "shop.Order"], references)(("shop.Order", {"price": 5}))
    assert event_of(registry, value) == {"price": 5}
    typed = FieldSettings(fields="type=@type", event_types="Order=price")
    assert event_of(registry, value, fields=typed) == {"price": 5, "@type": "Order"}


def test_protobuf_keeps_zeros_and_integers_and_follows_imports(registry, tmp_path):
    messages = compile_protos(
        tmp_path,
        base="package base; enum Device { IOS = 0; WEB = 1; }",
        user='import "base.proto"; message User { base.Device device = 1; User friend = 2; }',
        shop="""package shop; import "user.proto"; import "google/protobuf/timestamp.proto";
            import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto";
            message First {}
            message Event {
                int64 id = 1; double reward = 2; optional double unset = 3; string blank = 4;
                google.protobuf.Timestamp time = 5; google.protobuf.DoubleValue price = 6;
                map<string, User> users = 7; repeated sint32 sizes = 8;
                oneof either { int32 one = 9; string other = 10; }
                google.protobuf.Struct free = 11; double propensity = 12;
                repeated string candidates = 13;
            }""",
    )
    users = {"a": {"friend": {"device": "WEB"}}}
    same = {"id": 2**62 + 1, "sizes": [-1, 0], "one": 0, "free": {"a": [1.5, "b"]}}
    write = registry.protobuf(messages["shop.Event"])
    value = write(same | {"time": NOON, "price": {"value": 0}, "users": users})
    assert event_of(registry, value) == same | {
        "reward": 0,
        "time": "2026-03-01T12:00:00.250000Z",
        "price": 0,
        "users": {"a": {"device": "IOS", "friend": {"device": "WEB"}}},
    }


def test_protobuf_fields_of_any_name_keep_their_order_presence_and_numbers_out_of_range(
    registry, tmp_path
):
    odd = """message Odd {
        string type_name = 1; optional string given = 2; string blank = 3; bytes raw = 4;
        repeated Odd class = 5; float field_0 = 6; map<string, double> rates = 7;
    }"""
    write = registry.protobuf(compile_protos(tmp_path, odd=odd)["Odd"])
    inner = {"field_0": math.nan, "rates": {"a": -math.inf}}
    value = write({"type_name": "own", "given": "", "class": [inner]})
    typed = FieldSettings(fields="type=@type", event_types="Odd=1")
    assert translated(registry, value, fields=typed).value == (
        b'{"type_name":"own","given":"","raw":"",'
        b'"class":[{"raw":"","class":[],"field_0":1e999,"rates":{"a":1e999}}],'
        b'"field_0":0.0,"rates":{},"@type":"Odd"}'
    )


@pytest.mark.parametrize(
    ("field", "given", "learned"),
    [
        ("double reward = 2;", {"reward": 0}, 0),
        ("optional double reward = 2;", {"reward": 0}, 0),
        ("optional double reward = 2;", {}, 1),
        ("string reward_id = 2; int64 time = 3;", {}, 1),
    ],
)
def test_a_protobuf_reward_of_zero_is_not_a_missing_one(registry, tmp_path, field, given, learned):
    click = compile_protos(tmp_path, click=f"message Click {{ string id = 1; {field} }}")["Click"]
    streams = MemoryStreams(schema_registry=SchemaRegistry(registry.url), default_reward=-5)
    streams.advance("100d")
    streams.send({"id": "e", "time": streams.now, "action": "a", "context": {}})
    streams.send(registry.protobuf(click)({"id": "e", **given}), kind="reward")
    streams.advance("1h")
    assert (streams.counts["examples"], streams.policy.summary().reward_sum) == (1, learned)


@pytest.mark.parametrize(("field", "examples"), [("unused", 1), ("context", 0)])
def test_nan_is_refused_only_in_a_field_that_is_read(registry, field, examples):
    numbers = {"type": "map", "values": "double"}
    write = registry.avro(record_of("I", id="int", action="int", context=numbers, unused=numbers))
    event = {"id": 1, "action": 1, "context": {}, "unused": {}} | {field: {"x": math.nan}}
    streams = MemoryStreams(schema_registry=SchemaRegistry(registry.url))
    streams.send(write(event), kind="impression")
    streams.advance("1h")
    assert (streams.counts["examples"], streams.counts["rejected"]) == (examples, 1 - examples)


@pytest.mark.parametrize(
    ("schema", "key", "text"),
    [
        ({"type": "string"}, "e1", b"e1"),
        ({"type": "long"}, 7, b"7"),
        (record_of("Key", request="string"), {"request": "e1"}, b"e1"),
        (record_of("Key", shop="int", id="string"), {"shop": 1, "id": "e1"}, b"e1"),
    ],
)
def test_a_framed_key_stands_in_for_the_id(registry, schema, key, text):
    framed = registry.avro(schema)(key, MessageField.KEY)
    assert translated(registry, b"{}", framed).key == text


def test_a_key_that_only_looks_framed_is_kept_and_one_that_is_not_needed_is_not_looked_up(registry):
    key = (10**12).to_bytes(8)
    assert translated(registry, b'{"id": 1}', key).key == key
    assert not registry.asked
    assert translated(registry, b"{}", key).key == key


def test_a_schema_may_be_named_in_a_header(registry):
    write, headers = (
        registry.avro(CLICK, **{"schema.id.serializer": header_schema_id_serializer}),
        [],
    )
    value = write({"id": "e1", "reward": 2}, headers=headers)
    assert event_of(registry, value, headers=headers) == {"id": "e1", "reward": 2}


def test_damaged_payloads_give_a_reason_or_json_and_one_look_up_for_each_schema(registry, tmp_path):
    click = compile_protos(tmp_path, c="message C { string id = 1; double reward = 2; }")["C"]
    event, rng = {"id": "e1", "reward": 2.0}, random.Random(1)
    values = [registry.avro(CLICK)(event), registry.protobuf(click)(event)]
    records = []
    for offset in range(2000):
        value, at = rng.choice(values), rng.randrange(5, 18)
        damaged = value[:at] + rng.randbytes(rng.randrange(12)) + value[at + 1 :]
        records.append(PlainRecord(offset, 0, None, damaged))
    registry.asked.clear()
    reader = translator(registry, reject_unreadable=True)
    plain, reasons = reader.translate(Partition("t", 0), records)
    assert all(each.offset in reasons or json.loads(each.value) for each in plain)
    assert len(reasons) > 1000
    assert len(registry.asked) == 2


def test_avro_nanoseconds_are_a_time(registry):
    write = registry.avro(record_of("T", time={"type": "long", "logicalType": "timestamp-nanos"}))
    assert event_of(registry, write({"time": 10**18 + 5000})) == {
        "time": "2001-09-09T01:46:40.000005Z"
    }


@pytest.mark.parametrize(
    ("kind", "payload", "reason"),
    [
        ({"type": "array", "items": "null"}, b"\xfe" * 3 + b"\1\0", "elements hold nothing"),
        (
            {"type": "bytes", "logicalType": "decimal", "precision": 4},
            b"\x80\x10" + bytes(1024),
            "limit",
        ),
    ],
    ids=["array", "decimal"],
)
def test_avro_that_would_cost_far_more_than_its_size_is_refused(registry, kind, payload, reason):
    registry.register("s", {"schema": json.dumps(record_of("R", field=kind))})
    record = PlainRecord(0, 0, None, b"\0\0\0\0\1" + payload)
    assert reason in translator(registry).translate(Partition("t", 0), [record]).reasons[0]


def test_avro_that_is_nested_without_end_is_refused(registry):
    frame = registry.avro(record_of("Link", next=["null", "Link"]))({"next": None})[:5]
    record = PlainRecord(0, 0, None, frame + b"\2" * 900_000 + b"\0")
    assert "does not fit" in translator(registry).translate(Partition("t", 0), [record]).reasons[0]


def test_one_protobuf_topic_of_many_types_is_read_by_paths_and_message_names(registry, tmp_path):
    messages = compile_protos(
        tmp_path,
        site="""message Meta { string id = 1; int64 time = 2; }
            message View { Meta meta = 1; string action = 2; map<string, string> context = 3; }
            message Order { Meta meta = 1; double price = 2; } message Scroll { Meta meta = 1; }""",
    )
    streams = MemoryStreams(
        schema_registry=SchemaRegistry(registry.url),
        rewards_topic="test.impressions",
        fields="type=@type,id=meta.id,time=meta.time",
        event_types="View=impression,Order=price",
    )
    for name, more in ("View", {"action": "a"}), ("Scroll", {}), ("Order", {"price": 9.5}):
        streams.send(registry.protobuf(messages[name])({"meta": {"id": "e"}, **more}))
    streams.advance("1h")
    assert (streams.policy.summary().reward_sum, streams.dead_letters) == (9.5, [])


def test_a_dead_letter_holds_no_dropped_field(registry):
    context = record_of("C", mail="string", age="int")
    write = registry.avro(record_of("I", id="int", ip="string", context=context))
    value = write({"id": 1, "ip": "::1", "context": {"mail": "a@b", "age": 3}})
    streams = MemoryStreams(
        schema_registry=SchemaRegistry(registry.url), drop_context="mail,ip", context_fields="ip"
    )
    streams.send(value, value + b"broken", kind="impression")
    assert [each.value for each in streams.dead_letters] == [b'{"id":1,"context":{"age":3}}', None]
