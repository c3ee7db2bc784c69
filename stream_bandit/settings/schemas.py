"""How values that are not plain JSON are read."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.declare import SWITCH, Group, Kind, setting
from stream_bandit.settings.properties import PROPERTIES

# The field that holds the name of an Avro record or a Protobuf message, if it is the event's type.
TYPE_NAME = "@type"
_URL = re.compile(r"https?://[^\s/?#]+(/[^\s?#]*)?")

# From a payload to its value, or to bytes if it is JSON already. It may raise anything.
Reader = Callable[[bytes], Any]


class Reading(NamedTuple):
    """What a reader has to know of the roles of fields."""

    unset_if_zero: frozenset[str] = frozenset()  # dotted paths, where a format cannot tell
    names_type: bool = False


@runtime_checkable
class Registry(Protocol):
    def reader(self, schema: int | str, reading: Reading) -> Reader:
        """For a schema's id or GUID. Raises `InputError` if there is no such schema to use."""


def _parse_registry(value: Any) -> str | Registry:
    if isinstance(value, Registry):
        return value
    if "@" in str(value):
        raise InputError("has a login in its URL; give --registry basic.auth.user.info=env:NAME")
    urls = [url.strip() for url in str(value).split(",")]
    if not all(map(_URL.fullmatch, urls)):
        raise InputError(f"is {quote(value)}, expected a URL such as https://registry.example:8081")
    return ",".join(urls)


def _parse_function(value: Any) -> Any:
    if not (callable(value) or re.fullmatch(r"\w+(\.\w+)*:\w+", str(value))):
        raise InputError(f"is {quote(value)}, expected MODULE:NAME")
    return value


@dataclass(frozen=True, kw_only=True)
class SchemaSettings(Group):
    schema_registry: str | Registry | None = setting(
        Kind("URL", _parse_registry),
        None,
        "The Schema Registry of Avro, Protobuf and JSON Schema records. It needs an extra.",
    )
    registry: Mapping[str, Any] = setting(
        PROPERTIES,
        (),
        "A property of the registry's client, as in basic.auth.user.info=env:LOGIN.",
    )
    decoder: str | Callable[[bytes, str], Any] | None = setting(
        Kind("MODULE:NAME", _parse_function),
        None,
        "Your function from a record's value and topic to the event, for any other format.",
    )
    reject_unreadable: bool = setting(
        SWITCH, False, "Do not pause when many records cannot be decoded: make dead letters."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.registry and not self.schema_registry:
            raise InputError("registry properties need --schema-registry")
