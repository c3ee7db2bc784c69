"""A run of records is translated as each of them would be alone."""

import math

import pytest
from confluent_kafka.serialization import MessageField

from stream_bandit.events.parse import MAX_EVENT_BYTES
from stream_bandit.events.records import PlainRecord
from stream_bandit.pipeline.broker import Partition
from stream_bandit.pipeline.decoding.framing import KEY_HEADER, VALUE_HEADER
from stream_bandit.pipeline.decoding.translation import Translator
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit_connectors.schemas import SchemaRegistry
from tests.support.registry import record_of

CLICK = record_of("Click", reward="double", note="string")


@pytest.mark.parametrize("format_name", ["avro", "json"])
def test_odd_records_among_ordinary_ones_change_nothing(registry, monkeypatch, format_name):
    write = registry.avro(CLICK) if format_name == "avro" else registry.json({"title": "Click"})
    usual = write({"reward": 1.0, "note": "two\nlines"})
    key = registry.avro(record_of("Key", id="long"))({"id": 7}, MessageField.KEY)
    other = registry.avro(record_of("Order", total="long"))({"total": 3})
    odd = [
        {"value": write({"reward": math.inf, "note": "null"})},
        {"value": write({"reward": 1.0, "note": "x" * MAX_EVENT_BYTES})},
        *({"value": value} for value in (None, b"", b"{}", usual[:-1], usual[:5], other)),
        {"key": key},
        {"key": None},
        {"key": key[5:], "headers": [(KEY_HEADER, key[:5])]},
        {"headers": [(VALUE_HEADER, other[:5])]},
        {"headers": [("trace", b"1")]},
    ]
    records = [PlainRecord(n, n, b"e%d" % n, usual) for n in range(200 * len(odd) + 200)]
    for n, changes in enumerate(odd, 1):
        records[200 * n] = records[200 * n]._replace(**changes)

    def translated():
        schemas = SchemaSettings(schema_registry=SchemaRegistry(registry.url))
        return Translator(schemas, FieldSettings()).translate(Partition("clicks", 0), records)

    together = translated()
    monkeypatch.setattr(Translator, "_read_alike", lambda *_: None)
    alone = translated()
    assert (together.records, list(together.reasons)) == (alone.records, list(alone.reasons))
    assert together.records[200 * (odd.index({"key": key}) + 1)].key == b"7"
