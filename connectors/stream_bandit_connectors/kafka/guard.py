"""kafka-python's errors and hangs, turned into the pipeline's own errors."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from kafka import errors

from stream_bandit.errors import OperationError
from stream_bandit.pipeline.acl import AccessError
from stream_bandit.pipeline.broker import BrokerError

CLIENT_ERRORS = (errors.KafkaError, ConnectionError)
# Trying again cannot mend these.
_LASTING = (
    errors.SaslAuthenticationFailedError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.InvalidTimestampError,
    errors.InvalidTopicError,
    errors.InvalidRecordError,
    errors.InvalidConfigurationError,
    errors.InvalidReplicationFactorError,
    errors.InvalidTransactionTimeoutError,
    errors.PolicyViolationError,
    errors.KafkaConfigurationError,
    errors.UnsupportedCodecError,
)
_LONGEST_DETAIL = 300


@contextmanager
def translated(doing: str) -> Iterator[None]:
    try:
        yield
    except CLIENT_ERRORS as error:
        raise failure(doing, error) from None


def failure(doing: str, error: BaseException) -> OperationError:
    # A transaction that was refused fails each later send with a general error round the refusal.
    error = next(
        (each for each in error.args if isinstance(each, errors.AuthorizationError)), error
    )
    kind: type[OperationError] = OperationError if isinstance(error, _LASTING) else BrokerError
    if isinstance(error, errors.AuthorizationError):
        kind = AccessError
    # A reply's error goes on to quote the whole request, with the records in it.
    detail = str(error).split("Request '")[0].splitlines() or [type(error).__name__]
    return kind(f"could not {doing}: {detail[0][:_LONGEST_DETAIL].strip(': ')}")


def within[T](seconds: float, doing: str, call: Callable[[], T]) -> T:
    """Commits and admin calls have no timeout of their own, so wait for them from outside."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="kafka-call", daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome.done():
        raise BrokerError(f"could not {doing}: no answer in {seconds:.0f}s")
    with translated(doing):
        return outcome.result()
