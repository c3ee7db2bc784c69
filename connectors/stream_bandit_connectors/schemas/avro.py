"""Avro payloads, each read with the schema that wrote it."""

import json
from collections.abc import Mapping
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader

from stream_bandit.settings.schemas import TYPE_NAME, Reader, Reading


def avro_reader(text: str, imports: Mapping[str, str], reading: Reading) -> Reader:
    named: dict[str, Any] = {}
    for each in imports.values():
        parse_schema(json.loads(each), named)
    schema = json.loads(text)
    is_union = isinstance(schema, list)  # as in a topic with several types of event
    branches = [
        _parsed(each, number, named) for number, each in enumerate(schema if is_union else [schema])
    ]

    def read(payload: bytes) -> Any:
        stream = BytesIO(payload)
        number: Any = schemaless_reader(stream, "long") if is_union else 0
        if not 0 <= number < len(branches):
            raise ValueError(f"the union has no branch {number}")
        name, wrapper = branches[number]
        wrapped: Any = schemaless_reader(stream, wrapper)
        if stream.tell() < len(payload):
            raise ValueError("bytes are left over")
        if not isinstance(value := wrapped["value"], dict):
            return value
        # Avro cannot leave a field out, so null stands for that.
        event = {field: each for field, each in value.items() if each is not None}
        if reading.names_type:
            event[TYPE_NAME] = name
        return event

    return read


def _parsed(schema: Any, number: int, named: dict[str, Any]) -> tuple[str, Any]:
    """Its short name, and a record round it: only a record keeps the types that it refers to."""
    fields = [{"name": "value", "type": schema}]
    wrapper = {"type": "record", "name": f"_StreamBandit{number}", "fields": fields}
    name = schema.get("name", "") if isinstance(schema, dict) else schema
    return name.rpartition(".")[2], parse_schema(wrapper, named)
