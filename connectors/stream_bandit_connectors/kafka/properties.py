"""A user's client properties, spelled as Java, librdkafka or kafka-python has them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.properties import ClientProperties
from stream_bandit_connectors.kafka.tls import tls_context

_ALIASES = {
    "sasl_mechanisms": "sasl_mechanism",
    "sasl_username": "sasl_plain_username",
    "sasl_password": "sasl_plain_password",
    "ssl_ca_location": "ssl_cafile",
    "ssl_certificate_location": "ssl_certfile",
    "ssl_key_location": "ssl_keyfile",
    "ssl_key_password": "ssl_password",
    "ssl_crl_location": "ssl_crlfile",
}
_FILES = ("ssl_cafile", "ssl_certfile", "ssl_keyfile", "ssl_crlfile")
_CHOICES = {
    "security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl_mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "OAUTHBEARER"),
}
# Learning each impression exactly once rests on these.
_FIXED = {
    *("bootstrap_servers", "group_id", "group_instance_id", "transactional_id"),
    *("enable_auto_commit", "auto_offset_reset", "isolation_level", "enable_idempotence"),
    *("acks", "retries", "allow_auto_create_topics", "partition_assignment_strategy"),
    *("key_serializer", "value_serializer", "key_deserializer", "value_deserializer"),
}
_DEFAULTS = {
    **KafkaAdminClient.DEFAULT_CONFIG,
    **KafkaConsumer.DEFAULT_CONFIG,
    **KafkaProducer.DEFAULT_CONFIG,
}
_WHOLE_NUMBERS = ("receive_buffer_bytes", "send_buffer_bytes")


def resolve(given: Mapping[str, Any]) -> dict[str, Any]:
    """The properties under kafka-python's names and types. No error shows a value."""
    properties = {}
    for key, value in given.items():
        name = key.lower().replace(".", "_").replace("-", "_")
        name = _ALIASES.get(name, name)
        if name in _FIXED:
            raise InputError(f"the Kafka property {key} cannot be changed")
        if name not in _DEFAULTS:
            raise InputError(f"kafka-python has no property {quote(key)}")
        properties[name] = _typed(key, name, _fetch(key, value))
    _check_security(properties)
    if "SSL" in properties.get("security_protocol", "") and not properties.get("ssl_context"):
        properties["ssl_context"] = tls_context(properties)
    return ClientProperties(properties)


def _check_security(properties: Mapping[str, Any]) -> None:
    """Credentials that would go unused mean a connection less safe than was intended."""
    protocol, mechanism = properties.get("security_protocol", ""), properties.get("sasl_mechanism")
    for layer, protocols in ("SASL", "SASL_SSL or SASL_PLAINTEXT"), ("SSL", "SSL or SASL_SSL"):
        if layer not in protocol and any(name.upper().startswith(layer) for name in properties):
            raise InputError(f"{layer.lower()}.* properties need security.protocol={protocols}")
    if "SASL" in protocol and not mechanism:
        raise InputError(f"security.protocol={protocol} needs sasl.mechanism")
    login = properties.get("sasl_plain_username") and properties.get("sasl_plain_password")
    if mechanism and mechanism.startswith(("PLAIN", "SCRAM")) and not login:
        raise InputError(f"sasl.mechanism={mechanism} needs sasl.username and sasl.password")
    if "ssl_keyfile" in properties and "ssl_certfile" not in properties:
        raise InputError("ssl.key.location needs ssl.certificate.location")
    if "://" not in (properties.get("proxy_url") or "://"):
        raise InputError("proxy.url needs a scheme, such as socks5://")


def _fetch(key: str, value: Any) -> Any:
    place, _, name = value.partition(":") if isinstance(value, str) else ("", "", "")
    if place == "env":
        if name not in os.environ:
            raise InputError(
                f"the Kafka property {key} names an environment variable that is unset"
            )
        return os.environ[name]
    if place == "file":
        try:
            return Path(name).read_text(encoding="utf-8").rstrip("\r\n")
        except (OSError, ValueError):
            raise InputError(f"the Kafka property {key} names a file that cannot be read") from None
    return value


def _typed(key: str, name: str, value: Any) -> Any:
    default, text = _DEFAULTS[name], str(value)
    if name in _CHOICES:
        if text.upper() not in _CHOICES[name]:
            raise InputError(f"the Kafka property {key} must be {' or '.join(_CHOICES[name])}")
        return text.upper()
    if name in _FILES and not Path(text).is_file():
        raise InputError(f"the Kafka property {key} names a file that does not exist")
    if isinstance(default, bool):
        if text.lower() not in ("true", "false"):
            raise InputError(f"the Kafka property {key} must be true or false")
        return text.lower() == "true"
    if isinstance(default, int | float) or name in _WHOLE_NUMBERS:
        if not text.isdecimal():
            raise InputError(f"the Kafka property {key} must be a whole number")
        return int(text)
    if name == "compression_type" and text == "none":
        return None
    return text if isinstance(value, int) else value
