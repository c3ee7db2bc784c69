"""Apache Kafka, through kafka-python."""

from typing import TYPE_CHECKING, Any

from stream_bandit_connectors.kafka.broker import KafkaBroker

if TYPE_CHECKING:
    from stream_bandit_connectors.kafka.client import Client

__all__ = ["Client", "KafkaBroker"]


def __getattr__(name: str) -> Any:
    if name != "Client":
        raise AttributeError(name)
    from stream_bandit_connectors.kafka.client import Client  # it needs the model, which is slow

    return Client
