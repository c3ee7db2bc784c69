"""Apache Kafka, through kafka-python."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stream_bandit_connectors.kafka.broker import KafkaBroker

if TYPE_CHECKING:
    from stream_bandit_connectors.kafka.client import Client
    from stream_bandit_connectors.kafka.control import Control

__all__ = ["Client", "Control", "KafkaBroker"]


def __getattr__(name: str) -> Any:
    if name not in ("Client", "Control"):
        raise AttributeError(name)
    # They need the model, which is slow to import.
    return getattr(import_module(f"{__name__}.{name.lower()}"), name)
