"""A user's client properties under librdkafka's names, and clients made with them."""

import logging
from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaException

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.properties import ClientProperties
from stream_bandit_connectors.cluster.properties import ALIASES, read_properties, whole_number
from stream_bandit_connectors.cluster.tls import tls_context

_NAMES = {name: alias for alias, name in ALIASES.items()} | {"ssl_ciphers": "ssl_cipher_suites"}
# Other names for those that every connector fixes, and what this one rests on.
_FIXED = {
    *("metadata_broker_list", "request_required_acks", "message_send_max_retries"),
    *("enable_partition_eof", "delivery_report_only_error", "group_protocol"),
    *("enable_ssl_certificate_verification", "ssl_endpoint_identification_algorithm"),
    "debug",  # it would log the exchanges of a login
}
_WHOLE_NUMBERS = ("bootstrap_timeout_ms", "session_timeout_ms")
log = logging.getLogger(__package__)


class _DebugLog:
    """librdkafka would write each failed retry to stderr. What matters is raised."""

    def log(self, level: int, message: str, *arguments: Any) -> None:
        log.debug(message, *arguments)


def resolve(given: Mapping[str, Any]) -> dict[str, Any]:
    properties = read_properties(given, _typed, _FIXED)
    if "SSL" in properties.get("security_protocol", ""):
        tls_context(properties)  # it names a bad file; librdkafka loads them itself
        check = properties.pop("ssl_check_hostname", True)
        properties["ssl_endpoint_identification_algorithm"] = "https" if check else "none"
    return ClientProperties(
        {_NAMES.get(name, name).replace("_", "."): value for name, value in properties.items()}
    )


def _typed(key: str, name: str, value: Any) -> Any:
    return whole_number(key, value) if name in _WHOLE_NUMBERS else value


def make(client: Any, config: Mapping[str, Any], given: Mapping[str, Any]) -> Any:
    """librdkafka's complaint may quote a value, so only the names in it are shown."""
    try:
        return client({**config, "logger": _DebugLog()})
    except (KafkaException, TypeError, ValueError) as error:
        said = str(error)
    named = ", ".join(quote(name) for name in [n for n in given if n in said] or given)
    if "No such configuration property" in said:
        raise InputError(f"confluent-kafka has no property {named}")
    raise InputError(f"confluent-kafka cannot work with what is given for {named}")
