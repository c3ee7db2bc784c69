"""Avro, Protobuf and JSON Schema records, read with the schemas of a Schema Registry."""

from stream_bandit_connectors.extras import require

for _module in ("confluent_kafka", "fastavro", "authlib", "google", "google.protobuf"):
    require(_module, "schemas")

from stream_bandit_connectors.schemas.registry import SchemaRegistry  # noqa: E402

__all__ = ["SchemaRegistry"]
