"""Avro bodies as dicts."""

import json
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader
from fastavro.schema import SchemaParseException

from stream_drift import limits
from stream_drift.decode.batch import Parse, Unreadable, map_each
from stream_drift.decode.connect import DATE_TYPES

SCHEMA_TYPE = "AVRO"
SCHEMA_FORM = None
BUILT_IN = ()


def type_in(body: bytes) -> bytes:
    """A schema has one type, so a body does not name it."""
    return b""


def parsers(text: str, references: dict[str, str], names: set[str] | None) -> Callable[[bytes], Parse]:
    definitions: dict[str, Any] = {}
    try:
        for referenced in references.values():
            parse_schema(json.loads(referenced), definitions, _ignore_default_error=True)
        root = parse_schema(json.loads(text), definitions, _ignore_default_error=True)
        schema, plainer = (
            parse_schema(_Rewriter(definitions, names, dropped).rewrite(root, depth=1, is_read=False))
            for dropped in (("uuid",), ("uuid", "timestamp-millis", "timestamp-micros"))
        )
    except (SchemaParseException, ValueError, TypeError, KeyError, RecursionError):
        raise Unreadable("the record's Avro schema cannot be parsed") from None
    return lambda _: partial(map_each, partial(_parse, schema, plainer))


def _parse(schema: Any, plainer: Any, body: bytes) -> dict[str, Any]:
    stream = BytesIO(body)
    try:
        try:
            document = schemaless_reader(stream, schema)
        except OverflowError:  # a timestamp that no datetime can hold, such as a database's "infinity"
            stream.seek(0)
            document = schemaless_reader(stream, plainer)
    except Exception:  # on damaged bytes fastavro raises whatever the step that meets them does
        raise Unreadable(f"the value does not match its Avro schema, or is over {limits.NESTING} levels deep") from None
    if type(document) is not dict:
        raise Unreadable("the Avro value is not a record")
    if any(stream.read()):  # zeros may pad a buffer; anything else means that the schema is the wrong one
        raise Unreadable("the value is longer than its Avro schema allows")
    return document


class _Rewriter:
    """Makes a schema self-contained, and safe to read any bytes with.

    fastavro recurses in C without a limit, and believes an array that claims a trillion items of no bytes each. So
    recursive types are unrolled to the nesting limit, and what must not be read becomes an enum with no symbols.
    Logical types are dropped from unread fields, where they would only cost time; those in `dropped`, from all.
    """

    def __init__(self, definitions: dict[str, Any], names: set[str] | None, dropped: tuple[str, ...]) -> None:
        self._definitions = definitions
        self._names = names
        self._dropped = dropped
        self._defined: set[str] = set()

    def rewrite(self, schema: Any, depth: int, is_read: bool) -> Any:
        schema = self._resolved(schema)
        if isinstance(schema, list):
            return [self.rewrite(branch, depth, is_read) for branch in schema]
        if isinstance(schema, str):
            return schema
        kind = schema["type"]
        if kind in ("record", "error", "array", "map") and depth > limits.NESTING:
            return self._refusal()
        if kind == "array":
            items = schema["items"]
            empty = self._takes_no_bytes(items, depth)
            return {"type": kind, "items": self._refusal() if empty else self.rewrite(items, depth + 1, is_read)}
        if kind == "map":
            return {"type": kind, "values": self.rewrite(schema["values"], depth + 1, is_read)}
        if "name" in schema:
            name = f"{schema['name'].replace('.', '__')}_{depth}_{is_read}"
            if name in self._defined:
                return name
            self._defined.add(name)
            if "fields" in schema:
                return {
                    "type": "record",
                    "name": name,
                    "fields": [self._field(each, depth) for each in schema["fields"]],
                }
            schema = {**schema, "name": name, "namespace": ""}
        if not is_read or schema.get("logicalType") in self._dropped:
            return {key: value for key, value in schema.items() if key != "logicalType"}
        return {**schema, "logicalType": "date"} if schema.get("connect.name") in DATE_TYPES else schema

    def _field(self, field: dict[str, Any], depth: int) -> dict[str, Any]:
        is_read = self._names is None or field["name"] in self._names
        return {"name": field["name"], "type": self.rewrite(field["type"], depth + 1, is_read)}

    def _resolved(self, schema: Any) -> Any:
        return self._definitions.get(schema, schema) if isinstance(schema, str) else schema

    def _refusal(self) -> dict[str, Any]:
        name = f"refused{len(self._defined)}"
        self._defined.add(name)
        return {"type": "enum", "name": name, "symbols": []}

    def _takes_no_bytes(self, schema: Any, depth: int) -> bool:
        match self._resolved(schema):
            case "null" | {"type": "null"} | {"size": 0}:
                return True
            case {"fields": fields} if depth < limits.NESTING:
                return all(self._takes_no_bytes(field["type"], depth + 1) for field in fields)
        return False
