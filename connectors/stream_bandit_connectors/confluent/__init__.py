"""Apache Kafka, through confluent-kafka and its librdkafka."""

from typing import TYPE_CHECKING, Any

from stream_bandit_connectors.extras import require

require("confluent_kafka", "confluent")

from stream_bandit_connectors.confluent.broker import ConfluentBroker  # noqa: E402

if TYPE_CHECKING:
    from stream_bandit_connectors.confluent.client import Client

__all__ = ["Client", "ConfluentBroker"]


def __getattr__(name: str) -> Any:
    if name != "Client":
        raise AttributeError(name)
    from stream_bandit_connectors.confluent.client import Client  # the model is slow to import

    return Client
