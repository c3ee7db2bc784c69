"""librdkafka's errors, turned into the pipeline's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from stream_bandit.errors import OperationError
from stream_bandit.pipeline.acl import AccessError
from stream_bandit.pipeline.broker import BrokerError

_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
# Trying again cannot mend these. What librdkafka calls fatal, a new client can mend.
_LASTING = {
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.INVALID_TIMESTAMP,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.POLICY_VIOLATION,
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE,
}


def failure(doing: str, error: Any) -> OperationError:
    kind: type[OperationError] = OperationError if error.code() in _LASTING else BrokerError
    if error.code() in _DENIED:
        kind = AccessError
    return kind(f"could not {doing}: {' '.join(error.str().split())}")


@contextmanager
def translated(doing: str, *harmless: int) -> Iterator[None]:
    try:
        yield
    except KafkaException as raised:
        if raised.args[0].code() not in harmless:
            raise failure(doing, raised.args[0]) from None
