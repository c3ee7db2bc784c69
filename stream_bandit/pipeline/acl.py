"""One of Kafka's ACLs, and the error that names those that are missing."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from stream_bandit.errors import OperationError

# As kafka-acls spells them.
Operation = Literal["Read", "Write", "Describe", "DescribeConfigs", "Create", "Delete", "Alter"]
Resource = Literal["topic", "group", "transactional-id"]


class Acl(NamedTuple):
    operation: Operation
    resource: Resource
    name: str
    prefixed: bool = False

    def __str__(self) -> str:
        return f"{self.operation} on {self.resource} {self.name}"


def on_topics(topics: Iterable[str], *operations: Operation) -> list[Acl]:
    return [Acl(operation, "topic", topic) for topic in topics for operation in operations]


class AccessError(OperationError):
    """The broker's authorizer refused a request."""

    def __init__(self, refusal: str, advice: str = "`stream-bandit topics` lists the ACLs") -> None:
        super().__init__(f"{refusal}; {advice}")


def lacking(acls: Iterable[Acl]) -> str:
    return f"Kafka does not allow this login {', '.join(map(str, acls))}"


@contextmanager
def needing(acl: Acl) -> Iterator[None]:
    """Kafka's refusal names neither the operation nor, mostly, the resource."""
    try:
        yield
    except AccessError:
        raise AccessError(lacking([acl])) from None
