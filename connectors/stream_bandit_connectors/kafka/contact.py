"""The first contact with a cluster, and the likely cause when it fails."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient, errors

from stream_bandit.errors import OperationError
from stream_bandit.pipeline.broker import BrokerError

_CLOSED_AT_LOGIN = "closed during the login"
_REFUSED = "the broker refused the login; check sasl.username, sasl.password and sasl.mechanism"
# What a failed connection says, and what that usually means. The first match counts.
_CAUSES = {
    "SaslAuthenticationFailed": _REFUSED,
    "UnsupportedSaslMechanism": "the broker does not offer this sasl.mechanism",
    "IllegalSaslState": "this listener takes no SASL login; check security.protocol",
    "(Hostname|IP address) mismatch": "the broker's certificate is for another host name",
    "certificate has expired": "the broker's certificate has expired",
    "CERTIFICATE_VERIFY_FAILED": "the broker's certificate is not trusted; "
    "give its authority as ssl.ca.location",
    "ALERT_\\w*(CERTIFICATE|UNKNOWN_CA)": "the broker wants a client certificate that it trusts; "
    "check ssl.certificate.location and ssl.key.location",
    "Handshake failed": "the TLS handshake failed; if this listener has no TLS, "
    "change security.protocol",
    # The broker hangs up just after its refusal, which a busy client may then never see.
    _CLOSED_AT_LOGIN: _REFUSED,
}
_HUNG_UP = (
    "the broker accepts connections but does not answer; check that security.protocol matches "
    "this listener, and whether it wants a client certificate"
)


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
        failures.append(_CLOSED_AT_LOGIN if at_login and closed else repr(error))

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
            failures.append(_HUNG_UP)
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
        for sign, cause in _CAUSES.items():
            if re.search(sign, seen):
                raise OperationError(f"could not reach Kafka at {brokers}: {cause}") from None
        if _HUNG_UP in failures:
            raise BrokerError(f"could not reach Kafka at {brokers}: {_HUNG_UP}") from None
        raise
    for network in networks:
        del network._manager.get_connection, network._manager._build_transport
    return admin
