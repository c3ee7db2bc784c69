"""The client on confluent-kafka."""

from stream_bandit_connectors.cluster.client import ClusterClient
from stream_bandit_connectors.confluent.broker import ConfluentBroker


class Client(ClusterClient):
    __doc__ = ClusterClient.__doc__
    _library = "confluent"
    _open_broker = ConfluentBroker
