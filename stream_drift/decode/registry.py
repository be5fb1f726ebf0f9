"""Records framed for a Confluent Schema Registry: finds the schema that each was written with."""

import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import repeat
from typing import Any
from uuid import UUID

from stream_drift.config.monitor import Registry, Source
from stream_drift.config.registry_url import registry_settings
from stream_drift.decode.batch import Batch, Parse, Unreadable, map_groups, refuse
from stream_drift.errors import ClusterError, ConfigError

# The client's own defaults wait without end and sleep between tries. The caller has a poll loop to get back to.
_CLIENT_DEFAULTS = {"timeout": 2, "max.retries": 0}
_LOOKUP_SECONDS = 2
_REMEMBER_UNKNOWN_SECONDS = 10
_NOT_FOUND = (40401, 40402, 40403)  # subject, version, schema; a bare 404 is a wrong URL
_NOT_FRAMED = "the record has no Schema Registry prefix or header; check `format`"

_Frame = tuple[bytes, bytes]  # what names the schema, and what names the type within it
_Parsers = Callable[[bytes], Parse]


class RegistryOutage(ClusterError):
    """The schema registry cannot answer now. Feed the same batch again later."""


class RegistryReader:
    """`part` is "value" or "key". `names` has every field that is read, at any depth; None stands for all."""

    def __init__(self, source: Source, part: str, names: set[str] | None) -> None:
        try:
            self._format = import_module(f"stream_drift.decode.{source.format}")
            self._client = _connect(source.schema_registry or {})
        except ImportError:
            raise ConfigError(
                f"Topic {source.topic!r} has `format: {source.format}`, which needs an extra: "
                f"pip install 'stream-drift[{source.format}]'"
            ) from None
        self._names = names
        self._header = f"__{part}_schema_id"
        self._parsers: dict[bytes, _Parsers] = {}
        self._unknown: dict[bytes, _Parsers] = {}
        self._forget_at = 0.0

    def read(self, batch: Batch) -> None:
        values, headers = batch.values, batch.ask("headers")
        marks = [dict(pairs or ()).get(self._header) for pairs in headers] if any(headers) else [None] * len(values)
        parser_for = partial(self._parser_for, time.monotonic() + _LOOKUP_SECONDS)
        frame, body = self._split(marks[0], values[0])
        start = len(values[0]) - len(body)
        bodies = list(map(bytes.removeprefix, values, repeat(values[0][:start])))
        removed = sum(map(len, values)) - sum(map(len, bodies))
        alike = marks.count(marks[0]) == len(marks) and removed == start * len(values)
        if alike and body and start >= 0:  # a damaged frame leaves no body, or leaves part of a header in it
            batch.values, reasons = parser_for(frame)(bodies)
        else:
            batch.values, reasons = map_groups(parser_for, *zip(*map(self._split, marks, values), strict=True))
        batch.drop(reasons)
        # Only after a whole batch, so that each try at a batch of many unknown ids gets further than the last.
        if time.monotonic() > self._forget_at:
            self._unknown.clear()
            self._forget_at = time.monotonic() + _REMEMBER_UNKNOWN_SECONDS

    def _split(self, header: bytes | None, value: bytes) -> tuple[_Frame, bytes]:
        """A schema is named by 0 and an id of 4 bytes or, in a header, also by 1 and a GUID of 16."""
        length = 17 if header and header[0] == 1 else 5
        schema_id, body = (header[:length], header[length:] + value) if header else (value[:5], value[5:])
        kind = self._format.type_in(body)
        return (schema_id, kind), body[len(kind) :]

    def _parser_for(self, deadline: float, frame: _Frame) -> Parse:
        return self._parsers_for(deadline, frame[0])(frame[1])

    def _parsers_for(self, deadline: float, schema_id: bytes) -> _Parsers:
        if known := self._parsers.get(schema_id) or self._unknown.get(schema_id):
            return known
        if len(schema_id) == 17:
            fetch = partial(self._client.get_schema_by_guid, str(UUID(bytes=schema_id[1:])))
        elif len(schema_id) == 5 and schema_id[0] == 0 and schema_id[1] < 128:  # ids are signed in the registry
            fetch = partial(self._client.get_schema, int.from_bytes(schema_id))
        else:
            return _refusing(_NOT_FRAMED)
        if time.monotonic() > deadline:
            raise RegistryOutage("The schema registry has not yet answered for every schema in a batch; trying again.")
        try:
            schema = _ask(partial(fetch, fmt=self._format.SCHEMA_FORM))
            if (schema.schema_type or "AVRO") != self._format.SCHEMA_TYPE:
                raise Unreadable(f"the record's schema is not {self._format.SCHEMA_TYPE.title()}; check `format`")
            references = self._references(schema, {})
            found = self._parsers[schema_id] = self._format.parsers(schema.schema_str, references, self._names)
        except Unreadable as problem:
            found = self._unknown[schema_id] = _refusing(str(problem))
        return found

    def _references(self, schema: Any, texts: dict[str, str]) -> dict[str, str]:
        """The schemas that one refers to, by name, each after those that it refers to."""
        for reference in schema.references or ():
            if reference.name not in texts and not reference.name.startswith(self._format.BUILT_IN):
                fetch = partial(self._client.get_version, reference.subject, reference.version, deleted=True)
                referenced = _ask(partial(fetch, fmt=self._format.SCHEMA_FORM)).schema
                self._references(referenced, texts)
                texts[reference.name] = referenced.schema_str
        return texts


def _refusing(reason: str) -> _Parsers:
    return lambda _: refuse(reason)


def _ask(request: Callable[[], Any]) -> Any:
    """The client's messages may hold a URL or the server's reply, so only the status or the error's type is shown."""
    try:
        return request()
    except Exception as error:  # the client lets through those of HTTP, TLS, OAuth and JSON libraries
        status = getattr(error, "http_status_code", None)
        if status == 404 and getattr(error, "error_code", None) in _NOT_FOUND:
            raise Unreadable("the registry does not have the record's schema") from None
        problem = f"answered with HTTP {status}" if status else f"gave no usable answer ({type(error).__name__})"
        remedy = "the credentials in `schema_registry`" if status in (401, 403) else "it, and `schema_registry`"
        raise RegistryOutage(f"The schema registry {problem}; check {remedy}. No record is lost.") from None


def _connect(registry: Registry) -> Any:
    from confluent_kafka.schema_registry import SchemaRegistryClient

    settings = _CLIENT_DEFAULTS | ({"url": registry} if isinstance(registry, str) else registry)
    settings |= registry_settings(str(settings.get("url")), "`schema_registry`")
    try:
        return SchemaRegistryClient(settings)
    except (ValueError, TypeError, AttributeError, OSError) as error:
        problem = "`proxy` is not usable" if "proxy" in str(error).lower() else error
        raise ConfigError(f"`schema_registry` has a setting that its client refuses: {problem}") from None
