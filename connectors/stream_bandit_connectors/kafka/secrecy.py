"""Keeps credentials out of kafka-python's own logs, whatever their level.

At DEBUG it logs the admin client's configuration, and every request, SASL's among them, both as
an object and as bytes.
"""

import logging
from collections.abc import Mapping

_LOGGERS = ("kafka.admin.client", "kafka.net.connection", "kafka.protocol.parser")
_REVEALING_TYPES = ("SaslAuthenticate", "SaslBytes", "bytes", "bytearray", "memoryview")


def hide_credentials() -> None:
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_is_harmless)


def _is_harmless(record: logging.LogRecord) -> bool:
    if isinstance(record.args, Mapping):
        return "bootstrap_servers" not in record.args
    kinds = (type(argument).__name__ for argument in record.args or ())
    return not any(kind.startswith(_REVEALING_TYPES) for kind in kinds)
