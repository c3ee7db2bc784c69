"""Avro payloads, each read with the schema that wrote it."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from stream_bandit.settings.schemas import TYPE_NAME, Reader, Reading
from stream_bandit_connectors.schemas.decimals import decimal_of

_EPOCH = datetime.fromtimestamp(0, UTC)
# fastavro has no nanoseconds, and no limit on a decimal. Under names of our own, these readers
# change nothing for its other users in the process.
_OWN_TYPES = {
    "decimal": "own-decimal",
    "timestamp-nanos": "own-nanos",
    "local-timestamp-nanos": "own-nanos",
}
LOGICAL_READERS["long-own-nanos"] = lambda nanos, *_: _EPOCH + timedelta(microseconds=nanos // 1000)
LOGICAL_READERS["bytes-own-decimal"] = LOGICAL_READERS["fixed-own-decimal"] = (
    lambda data, schema, _: decimal_of(data, (schema or {}).get("scale", 0))
)


def avro_reader(text: str, imports: Mapping[str, str], reading: Reading) -> Reader:
    named: dict[str, Any] = {}
    for each in imports.values():
        parse_schema(json.loads(each, object_hook=_adapted), named)
    schema = json.loads(text, object_hook=_adapted)
    is_union = isinstance(schema, list)  # as in a topic with several types of event
    branches = [
        _parsed(each, number, named) for number, each in enumerate(schema if is_union else [schema])
    ]

    def read(payload: bytes) -> Any:
        stream = BytesIO(payload)
        number: Any = schemaless_reader(stream, "long") if is_union else 0
        if not 0 <= number < len(branches):
            raise ValueError(f"the union has no branch {number}")
        name, record, is_wrapped = branches[number]
        value: Any = schemaless_reader(stream, record)
        if stream.tell() < len(payload):
            raise ValueError("bytes are left over")
        if is_wrapped and not isinstance(value := value["value"], dict):
            return value
        # Avro cannot leave a field out, so null stands for that.
        if None in value.values():
            value = {field: each for field, each in value.items() if each is not None}
        if reading.names_type:
            value[TYPE_NAME] = name
        return value

    return read


def _adapted(node: dict[str, Any]) -> dict[str, Any]:
    if node.get("type") == "array" and _takes_no_bytes(node.get("items")):
        # A few bytes could then stand for billions of elements.
        raise ValueError("it has an array whose elements hold nothing")
    if own := _OWN_TYPES.get(str(node.get("logicalType"))):
        return node | {"logicalType": own}
    return node


def _takes_no_bytes(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return bool(schema == "null")
    return all(map(_takes_no_bytes, schema.get("fields", [schema.get("type")])))


def _parsed(schema: Any, number: int, named: dict[str, Any]) -> tuple[str, Any, bool]:
    """Its short name, a record, and whether that wraps it.

    Only a record keeps the types that it refers to.
    """
    name = schema.get("name", "") if isinstance(schema, dict) else schema
    if is_wrapped := not (isinstance(schema, dict) and schema.get("type") == "record"):
        fields = [{"name": "value", "type": schema}]
        schema = {"type": "record", "name": f"_StreamBandit{number}", "fields": fields}
    return name.rpartition(".")[2], parse_schema(schema, named), is_wrapped
