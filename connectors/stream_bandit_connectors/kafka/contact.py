"""The first contact with a cluster, and the likely cause when it fails."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient, errors

from stream_bandit.errors import OperationError
from stream_bandit.pipeline.broker import BrokerError
from stream_bandit_connectors.cluster.causes import CLOSED_AT_LOGIN, HUNG_UP, raise_known_cause


def first_contact(connect: Callable[..., Any], brokers: str) -> Any:
    """Connect an admin client.

    kafka-python retries most refusals and then reports a bare timeout, and leaves its thread
    running. So watch its connections through the `kafka_client` hook, and close it.
    """
    networks: list[Any] = []
    failures: list[str] = []

    def note_failure(connection: Any, error: Exception) -> None:
        at_login = connection.sasl_enabled and connection.broker_version_data is not None
        closed = isinstance(error, errors.KafkaConnectionError)
        failures.append(CLOSED_AT_LOGIN if at_login and closed else repr(error))

    def watched_network(**config: Any) -> Any:
        network = KafkaAdminClient.DEFAULT_CONFIG["kafka_client"](**config)
        networks.append(network)
        manager = network._manager
        get_connection, build_transport = manager.get_connection, manager._build_transport

        def watched_connection(*arguments: Any, **keywords: Any) -> Any:
            connection = get_connection(*arguments, **keywords)
            connection.init_future.add_errback(note_failure, connection)
            return connection

        async def watched_transport(*arguments: Any, **keywords: Any) -> Any:
            transport = await build_transport(*arguments, **keywords)
            failures.append(HUNG_UP)
            return transport

        manager.get_connection, manager._build_transport = watched_connection, watched_transport
        return network

    try:
        admin = connect(KafkaAdminClient, {}, kafka_client=watched_network)
    except (BrokerError, OperationError) as error:
        seen = "\n".join([*failures, str(error)])
        for network in networks:
            with suppress(errors.KafkaError):
                network.close()
        raise_known_cause(seen, brokers)
        if HUNG_UP in failures:
            raise BrokerError(f"could not reach Kafka at {brokers}: {HUNG_UP}") from None
        raise
    for network in networks:
        del network._manager.get_connection, network._manager._build_transport
    return admin
