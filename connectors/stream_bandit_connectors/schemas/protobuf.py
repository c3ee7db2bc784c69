"""Protobuf payloads as plain values. Its own JSON would drop zeros, and quote 64-bit integers."""

from base64 import b64decode
from collections.abc import Callable, Mapping
from datetime import UTC
from decimal import Decimal
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

# This puts the files that a schema may import without a reference into the default pool.
import confluent_kafka.schema_registry.protobuf  # noqa: F401
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass
from msgspec import UNSET, Struct, defstruct

from stream_bandit.settings.schemas import TYPE_NAME, Reader, Reading
from stream_bandit_connectors.schemas.decimals import decimal_of

Convert = Callable[[Any], Any]
# A field's place and name, whether it has presence, whether its zero is unset, and its converter.
_Step = tuple[int, str, bool, bool, Convert | None]

_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_WELL_KNOWN: dict[str, Convert] = {
    **{f"google.protobuf.{name}Value": attrgetter("value") for name in _WRAPPED},
    **{f"google.protobuf.{name}": MessageToDict for name in ("Struct", "Value", "ListValue")},
    "google.protobuf.Timestamp": lambda time: time.ToDatetime(UTC),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.type.Money": lambda money: money.units + Decimal(money.nanos).scaleb(-9),
    "confluent.type.Decimal": lambda number: decimal_of(number.value, number.scale),
}


def protobuf_reader(text: str, imports: Mapping[str, str], reading: Reading) -> Reader:
    pool, added = descriptor_pool.DescriptorPool(), set()

    def add(name: str, file: FileDescriptorProto) -> None:
        file.name = name
        for needed in file.dependency:
            if needed not in added:
                known = descriptor_pool.Default().FindFileByName(needed)
                add(needed, FileDescriptorProto.FromString(known.serialized_pb))
        pool.Add(file)
        added.add(name)

    for name, each in imports.items():
        add(name, _compiled(each))
    add("stream-bandit-root.proto", root := _compiled(text))
    converter = _converters()

    @lru_cache(maxsize=1000)
    def message_at(indexes: tuple[int, ...]) -> tuple[str, Convert, Convert]:
        names, messages = [root.package] if root.package else [], root.message_type
        for index in indexes:
            names.append(messages[index].name)
            messages = messages[index].nested_type
        message = pool.FindMessageTypeByName(".".join(names))
        parse = GetMessageClass(message).FromString
        return names[-1], parse, converter(message, reading.unset_if_zero)

    def read(payload: bytes) -> Any:
        indexes, start = ((0,), 1) if payload[0] == 0 else _indexes(payload)
        name, parse, convert = message_at(indexes)
        value = convert(parse(payload[start:]))
        if reading.names_type:
            if isinstance(value, dict):
                value[TYPE_NAME] = name
            elif isinstance(value, Struct):
                value.type_name = name  # type: ignore[attr-defined]
        return value

    return read


def _compiled(text: str) -> FileDescriptorProto:
    if ";" in text:
        raise ValueError("the registry gives .proto text, not format=serialized")
    return FileDescriptorProto.FromString(b64decode(text))


def _indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """Which message of the file this is, and where it starts: a count and a path, in zigzag."""
    numbers, number, shift = [], 0, 0
    for at, byte in enumerate(payload[:200], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if number & 1:
                break
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]), at
    raise ValueError("its message indexes are broken")


def _struct_of(message: Any) -> type[Struct]:
    """Far quicker to make than a dictionary. Its JSON leaves out a field that holds its default."""
    fields, names = [], {"type_name": TYPE_NAME}
    for place, field in enumerate(message.fields):
        is_text = field.type == field.TYPE_STRING and not (field.is_repeated or field.has_presence)
        fields.append((f"field_{place}", Any, "" if is_text else UNSET))
        names[f"field_{place}"] = field.name
    fields.append(("type_name", Any, UNSET))
    return defstruct("Fields", fields, rename=names, omit_defaults=True, gc=False)


def _converters() -> Callable[[Any, frozenset[str]], Convert]:
    """From a type of message, and its paths that are unset if zero, to its converter."""

    @cache
    def of_message(message: Any, unset: frozenset[str]) -> Convert:
        if message.full_name in _WELL_KNOWN:
            return _WELL_KNOWN[message.full_name]
        names = [field.name for field in message.fields]
        read = attrgetter(*names) if len(names) > 1 else lambda it: [getattr(it, n) for n in names]
        struct = _struct_of(message)

        @cache  # made on first use, since a message may hold its own type
        def steps() -> list[_Step]:
            every = (step_of(place, field, unset) for place, field in enumerate(message.fields))
            return [step for step in every if any(step[2:])]

        def convert(value: Any) -> Struct:
            if not (needed := steps()):
                return struct(*read(value))
            fields = list(read(value))
            for place, name, has_presence, drops_zero, inner in needed:
                if not value.HasField(name) if has_presence else drops_zero and not fields[place]:
                    fields[place] = UNSET
                elif inner:
                    fields[place] = inner(fields[place])
            return struct(*fields)

        return convert

    def step_of(place: int, field: Any, unset: frozenset[str]) -> _Step:
        name, prefix = field.name, f"{field.name}."
        drops_zero = not field.has_presence and name in unset
        within = frozenset(path.removeprefix(prefix) for path in unset if path.startswith(prefix))
        return place, name, field.has_presence, drops_zero, of_field(field, within)

    def of_field(field: Any, unset: frozenset[str]) -> Convert | None:
        if field.message_type and field.message_type.GetOptions().map_entry:
            value = of_element(field.message_type.fields_by_name["value"], frozenset())
            return lambda pairs: {
                str(k): value(pairs[k]) if value else pairs[k] for k in sorted(pairs)
            }
        element = of_element(field, unset)
        if not field.is_repeated:
            return element
        return (lambda items: list(map(element, items))) if element else list

    def of_element(field: Any, unset: frozenset[str]) -> Convert | None:
        if field.enum_type:
            names = {each.number: each.name for each in reversed(field.enum_type.values)}
            return lambda number: names.get(number) or str(number)
        return of_message(field.message_type, unset) if field.message_type else None

    return of_message
