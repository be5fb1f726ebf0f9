"""Protobuf bodies as documents, made a field at a time for all the messages of one type."""

from base64 import b64decode
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from functools import cache, partial
from importlib import import_module
from io import BytesIO
from itertools import compress, islice, repeat
from typing import Any

from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.serialization import SerializationError
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, EncodeError
from google.protobuf.message_factory import GetMessageClass

from stream_drift.columns import as_text
from stream_drift.decode.batch import Parse, Results, Unreadable, map_each, refuse
from stream_drift.decode.connect import scaled
from stream_drift.decode.layout import struct_of
from stream_drift.decode.paths import ATTRIBUTES
from stream_drift.decode.values import as_dicts, flatten

SCHEMA_TYPE = "PROTOBUF"
SCHEMA_FORM = "serialized"
BUILT_IN = ("google/protobuf/", "google/type/", "confluent/")
_FIRST_TYPE = b"\0"
_DAMAGE = (DecodeError, UnicodeError)
_MISMATCH = "the value does not match its Protobuf schema, or is nested too deeply"


def type_in(body: bytes) -> bytes:
    """A body begins with the indexes that lead to its type in the schema. A lone 0 is the first type."""
    return _FIRST_TYPE if body[:1] == _FIRST_TYPE else body[: _read_indexes(body)[1]]


def parsers(text: str, references: dict[str, str], names: set[str] | None) -> Callable[[bytes], Parse]:
    """Gives the parser for each result of `type_in`."""
    pool = DescriptorPool()
    try:
        for name, encoded in {**references, "default": text}.items():
            file = FileDescriptorProto.FromString(b64decode(encoded))
            file.name = name
            for dependency in file.dependency:
                if dependency.startswith(BUILT_IN):
                    _add_built_in(pool, _built_in(dependency))
            pool.Add(file)
    except (DecodeError, ValueError, TypeError, ImportError):
        raise Unreadable("the record's Protobuf schema cannot be parsed") from None
    return _Parser(file, pool, names).of_type


def _built_in(name: str) -> Any:
    """A file that the registry and its serializers take for granted."""
    module = name.removesuffix(".proto").replace("/", ".") + "_pb2"
    return import_module(
        f"confluent_kafka.schema_registry.{module}" if module.startswith("confluent") else module
    ).DESCRIPTOR


def _add_built_in(pool: DescriptorPool, file: Any) -> None:
    for dependency in file.dependencies:
        _add_built_in(pool, dependency)
    pool.AddSerializedFile(file.serialized_pb)


def _list_types(pool: DescriptorPool, item: Any) -> list[Any]:
    """The classes of a list of bytes and a list of such messages, which are written alike."""
    package = f"stream_drift.lists.{item.full_name}"
    file = FileDescriptorProto(name=package, package=package, dependency=[item.file.name])
    field: dict[str, Any] = {"name": "items", "number": 1, "label": "LABEL_REPEATED"}
    file.message_type.add(name="_Bytes").field.add(**field, type="TYPE_BYTES")
    file.message_type.add(name="_Messages").field.add(**field, type="TYPE_MESSAGE", type_name=f".{item.full_name}")
    pool.Add(file)
    return [GetMessageClass(pool.FindMessageTypeByName(f"{package}.{kind.name}")) for kind in file.message_type]


class _Parser:
    def __init__(self, file: Any, pool: DescriptorPool, names: set[str] | None) -> None:
        self._file = file
        self._pool = pool
        self._names = names
        self._lists_of = cache(partial(_list_types, pool))

    def of_type(self, prefix: bytes) -> Parse:
        names, types = [self._file.package], self._file.message_type
        for index in _read_indexes(prefix)[0]:
            if not 0 <= index < len(types) or types[index].options.map_entry:
                return refuse(_MISMATCH)
            names.append(types[index].name)
            types = types[index].nested_type
        return partial(self._documents, self._pool.FindMessageTypeByName(".".join(filter(None, names))))

    def _documents(self, descriptor: Any, bodies: list[bytes]) -> Results:
        kind, fields = GetMessageClass(descriptor), descriptor.fields_by_name
        messages, reasons = self._messages(descriptor, bodies)
        for position in reasons:
            messages[position] = kind()
        if self._names is None or len(self._names) > 4 * len(fields):
            return self._dicts(descriptor, messages), reasons
        names = sorted(filter(str.isidentifier, self._names)) or ["_"]
        if all(name in fields and _is_plain(fields[name]) for name in names):
            ATTRIBUTES[kind] = names
            return messages, reasons
        # Structs are quicker to make than dicts. All that are read together must be of one type, whatever the schema.
        columns = [self._column(fields[name], messages) if name in fields else [None] * len(bodies) for name in names]
        return list(map(struct_of(tuple(zip(names, repeat(Any)))), *columns)), reasons

    def _messages(self, descriptor: Any, bodies: list[bytes]) -> Results:
        """Parsed as one list they share one arena, and take a third of the time."""
        of_bytes, of_messages = self._lists_of(descriptor)
        with suppress(*_DAMAGE, EncodeError):
            return of_messages.FromString(of_bytes(items=bodies).SerializeToString()).items[:], {}
        return map_each(GetMessageClass(descriptor).FromString, bodies, errors=_DAMAGE, reason=_MISMATCH)

    def _dicts(self, descriptor: Any, messages: Sequence[Any]) -> list[Any]:
        fields = [field for field in descriptor.fields if self._names is None or field.name in self._names]
        if not fields:
            return [{} for _ in messages]
        return as_dicts({field.name: self._column(field, messages) for field in fields})

    def _column(self, field: Any, messages: Sequence[Any]) -> list[Any]:
        """A field that cannot tell unset from zero reads as zero, as it does for the producer."""
        if field.has_presence:
            present = [message.HasField(field.name) for message in messages]
            values = iter(self._values(field, list(map(getattr, compress(messages, present), repeat(field.name)))))
            return [next(values) if is_set else None for is_set in present]
        raw = list(map(getattr, messages, repeat(field.name)))
        if not field.is_repeated:
            return self._values(field, raw)
        if field.message_type and field.message_type.GetOptions().map_entry:
            values = iter(
                self._values(field.message_type.fields_by_name["value"], flatten(map_.values() for map_ in raw))
            )
            return [{as_text(key): next(values) for key in map_} for map_ in raw]
        values = iter(self._values(field, flatten(raw)))
        return [list(islice(values, len(items))) for items in raw]

    def _values(self, field: Any, values: list[Any]) -> list[Any]:
        if field.enum_type:
            symbols = {symbol.number: symbol.name for symbol in reversed(field.enum_type.values)}
            return list(map(symbols.get, values, values))
        if not (field.message_type and values):
            return values
        if field.message_type.file.name == "google/protobuf/wrappers.proto":
            return [wrapper.value for wrapper in values]
        convert = _WELL_KNOWN.get(field.message_type.full_name)
        return list(map(convert, values)) if convert else self._dicts(field.message_type, values)


def _is_plain(field: Any) -> bool:
    """Whether its attribute is its value, with nothing to ask or convert."""
    return not (field.has_presence or field.is_repeated or field.enum_type)


def _read_indexes(body: bytes) -> tuple[list[int], int]:
    """The indexes, and how many bytes they take. Damaged ones take the whole body, and lead to no type."""
    framed = SchemaId(SCHEMA_TYPE)
    try:
        rest = framed.from_bytes(BytesIO(bytes(5) + body[:256]))
    except (SerializationError, EOFError):
        return [-1], len(body)
    return framed.message_indexes or [0], rest.tell() - 5


def _seconds(message: Any) -> float:
    return message.seconds + message.nanos // 1000 / 1e6


def _date(message: Any) -> date | None:
    with suppress(ValueError):
        return date(message.year, message.month, message.day)
    return None


def _decimal(message: Any) -> float | None:
    with suppress(ValueError):  # thousands of digits
        return scaled(message.value, message.scale)
    return None


def _struct(message: Any) -> dict[str, Any]:
    return {key: _value(value) for key, value in message.fields.items()}


def _list(message: Any) -> list[Any]:
    return list(map(_value, message.values))


def _value(message: Any) -> Any:
    match kind := message.WhichOneof("kind"):
        case None | "null_value":
            return None
        case "struct_value":
            return _struct(message.struct_value)
        case "list_value":
            return _list(message.list_value)
    return getattr(message, kind)


_WELL_KNOWN: dict[str, Callable[[Any], Any]] = {
    "google.protobuf.Timestamp": _seconds,
    "google.protobuf.Duration": _seconds,
    "google.protobuf.Struct": _struct,
    "google.protobuf.ListValue": _list,
    "google.protobuf.Value": _value,
    "google.type.Date": _date,
    "confluent.type.Decimal": _decimal,
}
