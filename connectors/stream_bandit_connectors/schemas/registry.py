"""The registry's client, and what each of its failures means for the stream."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from stream_bandit.errors import InputError, quote
from stream_bandit.pipeline.decoding.translation import CannotDecodeError
from stream_bandit.settings.schemas import Reader, Reading, SchemaSettings
from stream_bandit_connectors.cluster.properties import fetch, whole_number
from stream_bandit_connectors.schemas.avro import avro_reader
from stream_bandit_connectors.schemas.protobuf import protobuf_reader

# The client would wait for ever. With these, a look-up ends within a worker's time to stop.
_PATIENCE = {"timeout": 5, "max.retries": 2, "retries.wait.ms": 200, "retries.max.wait.ms": 1000}
# The registry's own codes. A bare 404 comes from a wrong URL or a proxy.
_NOT_FOUND = (40401, 40402, 40403)


class SchemaRegistry:
    """`properties` are those of confluent-kafka's client. It connects when first asked."""

    def __init__(self, url: str, properties: Mapping[str, Any] | None = None) -> None:
        settings = SchemaSettings(schema_registry=url, registry=properties or {})
        self._name = f"the schema registry at {url}"
        given = {key: fetch(key, value) for key, value in settings.registry.items()}
        given |= {key: whole_number(key, given[key]) for key in _PATIENCE.keys() & given}
        if "ssl.certificate.location" in given:
            given.setdefault("ssl.key.password", "")  # or OpenSSL would prompt for one
        if any(key.startswith("ssl.") for key in given) and "http://" in url:
            raise InputError("the registry's ssl.* properties need an https:// URL")
        try:
            self._client = SchemaRegistryClient({**_PATIENCE, **given, "url": url})
        except (ValueError, TypeError) as error:
            raise InputError(f"the registry's properties are wrong: {error}") from None
        except OSError:
            raise InputError(
                "the registry's ssl.* properties do not name PEM files that can be read, "
                "or ssl.key.password is wrong"
            ) from None

    def reader(self, schema: int | str, reading: Reading) -> Reader:
        found = self._ask(schema, lambda: self._schema(schema))
        if found.schema_type == "JSON":
            return bytes
        imports: dict[str, str] = {}
        self._gather(schema, found, imports)
        build = {"AVRO": avro_reader, "PROTOBUF": protobuf_reader}
        try:
            return build[found.schema_type or "AVRO"](found.schema_str or "", imports, reading)
        except Exception as error:
            cause = f"{type(error).__name__} {quote(str(error))}"
            raise InputError(f"its schema, {schema}, cannot be used: {cause}") from None

    def _schema(self, schema: int | str) -> Schema:
        # Protobuf then comes compiled. The other types have no such format, and come as they are.
        if isinstance(schema, int):
            found = self._client.get_schema(schema, fmt="serialized")
        else:
            found = self._client.get_schema_by_guid(schema, fmt="serialized")
        if found.schema_str is None:
            raise LookupError
        return found

    def _gather(self, root: int | str, schema: Schema, imports: dict[str, str]) -> None:
        """Add the schemas that this one refers to, each after those that it needs."""
        for each in schema.references or ():
            if each.name not in imports:
                # One that was deleted still serves the records that were written with it.
                subject, version = str(each.subject), int(each.version or 0)
                ask = partial(self._client.get_version, subject, version, True, "serialized")
                found = self._ask(root, ask).schema
                self._gather(root, found, imports)
                imports[str(each.name)] = found.schema_str or ""

    def _ask[T](self, schema: int | str, call: Callable[[], T]) -> T:
        """No message repeats an answer or a request, since either may hold the login."""
        try:
            return call()
        except SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND:
                raise InputError(f"{self._name} does not have its schema, {schema}") from None
            trouble = f"answers HTTP {error.http_status_code} for schema {schema}"
            if error.http_status_code in (401, 403):
                trouble = f"refuses the login: it {trouble}; check the --registry properties"
        except Exception as error:
            trouble = f"gives no schema: {_cause(error)}"
        raise CannotDecodeError(f"{self._name} {trouble}")


def _cause(error: BaseException) -> str:
    """What the socket or TLS said, if it was they that failed."""
    inner: BaseException | None = error
    while inner and not isinstance(inner, OSError):
        inner = inner.__cause__ or inner.__context__
    return str(inner or type(error).__name__)
