"""The client on kafka-python."""

from stream_bandit_connectors.cluster.client import ClusterClient
from stream_bandit_connectors.kafka.broker import KafkaBroker


class Client(ClusterClient):
    __doc__ = ClusterClient.__doc__
    _library = "kafka-python"
    _open_broker = KafkaBroker
