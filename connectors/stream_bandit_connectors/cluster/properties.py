"""A user's client properties, spelled as Java, librdkafka or kafka-python has them."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from stream_bandit.errors import InputError
from stream_bandit.settings.properties import ClientProperties

ALIASES = {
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
    "partitioner",
}


def read_properties(
    given: Mapping[str, Any], typed: Callable[[str, str, Any], Any], fixed: Collection[str] = ()
) -> dict[str, Any]:
    """The properties with underscores in their names. No error shows a value.

    `typed` checks what only the client library knows. It takes the key, its name and its value.
    """
    properties = ClientProperties()
    for key, value in given.items():
        name = key.lower().replace(".", "_").replace("-", "_")
        name = ALIASES.get(name, name)
        if name in _FIXED or name in fixed:
            raise InputError(f"the Kafka property {key} cannot be changed")
        check = _security_value if name in (*_CHOICES, *_FILES, "ssl_check_hostname") else typed
        properties[name] = check(key, name, fetch(key, value))
    _check_security(properties)
    return properties


def switch(key: str, value: Any) -> bool:
    if (text := str(value).lower()) not in ("true", "false"):
        raise InputError(f"the Kafka property {key} must be true or false")
    return text == "true"


def whole_number(key: str, value: Any) -> int:
    if not str(value).isdecimal():
        raise InputError(f"the Kafka property {key} must be a whole number")
    return int(value)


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


def fetch(key: str, value: Any) -> Any:
    place, _, name = value.partition(":") if isinstance(value, str) else ("", "", "")
    if place == "env":
        if name not in os.environ:
            raise InputError(f"the property {key} names an environment variable that is unset")
        return os.environ[name]
    if place == "file":
        try:
            return Path(name).read_text(encoding="utf-8").rstrip("\r\n")
        except OSError, ValueError:
            raise InputError(f"the property {key} names a file that cannot be read") from None
    return value


def _security_value(key: str, name: str, value: Any) -> Any:
    text = str(value)
    if name in _CHOICES:
        if text.upper() not in _CHOICES[name]:
            raise InputError(f"the Kafka property {key} must be {' or '.join(_CHOICES[name])}")
        return text.upper()
    if name not in _FILES:
        return switch(key, value)
    if not Path(text).is_file():
        raise InputError(f"the Kafka property {key} names a file that does not exist")
    return text
