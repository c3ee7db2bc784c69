"""A user's client properties under kafka-python's names and types."""

from collections.abc import Mapping
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

from stream_bandit.errors import InputError, quote
from stream_bandit_connectors.cluster.properties import read_properties, switch, whole_number
from stream_bandit_connectors.cluster.tls import tls_context

_DEFAULTS = {
    **KafkaAdminClient.DEFAULT_CONFIG,
    **KafkaConsumer.DEFAULT_CONFIG,
    **KafkaProducer.DEFAULT_CONFIG,
}
_WHOLE_NUMBERS = ("receive_buffer_bytes", "send_buffer_bytes")
_CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


def resolve(given: Mapping[str, Any]) -> dict[str, Any]:
    properties = read_properties(given, _typed)
    if "://" not in (properties.get("proxy_url") or "://"):
        raise InputError("proxy.url needs a scheme, such as socks5://")
    if "SSL" in properties.get("security_protocol", "") and not properties.get("ssl_context"):
        properties["ssl_context"] = tls_context(properties)
    return properties


def _typed(key: str, name: str, value: Any) -> Any:
    if name not in _DEFAULTS:
        raise InputError(f"kafka-python has no property {quote(key)}")
    if isinstance(_DEFAULTS[name], bool):
        return switch(key, value)
    if isinstance(_DEFAULTS[name], int | float) or name in _WHOLE_NUMBERS:
        return whole_number(key, value)
    if name == "compression_type":
        if value not in _CODECS:
            raise InputError(f"the Kafka property {key} must be {' or '.join(_CODECS)}")
        return None if value == "none" else value
    return str(value) if isinstance(value, int) else value
