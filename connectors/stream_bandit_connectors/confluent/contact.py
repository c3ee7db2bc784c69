"""The first contact with a cluster, and the likely cause when it fails."""

import time
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from stream_bandit.pipeline.broker import BrokerError
from stream_bandit_connectors.cluster.causes import HUNG_UP, raise_known_cause

_TRY_SECONDS = 1


def first_contact(connect: Callable[..., Any], brokers: str, seconds: float) -> Any:
    """Connect an admin client. librdkafka retries for ever, and tells why only to its callbacks."""
    failures: dict[int, str] = {}

    def note(error: Any) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            failures[error.code()] = error.str()

    admin, deadline = connect(AdminClient, {"error_cb": note}), time.monotonic() + seconds
    while True:
        try:
            admin.describe_cluster(request_timeout=_TRY_SECONDS).result()
        except KafkaException:
            admin.poll(0)
        else:
            return admin
        seen = "; ".join(failures.values())
        raise_known_cause(seen, brokers)
        if time.monotonic() > deadline:
            cause = seen if "Connect to" in seen or "resolve" in seen else HUNG_UP
            raise BrokerError(f"could not reach Kafka at {brokers}: {cause}")
