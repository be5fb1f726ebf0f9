"""Tells the format and the envelope of some messages, by trying the live decoder on them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from stream_drift.columns import Message
from stream_drift.config import Source
from stream_drift.config.monitor import Registry
from stream_drift.decode.batch import Batch, Unreadable
from stream_drift.decode.kserve import SIDES, instances_in
from stream_drift.decode.metadata import ENVELOPE, HEADER, INDEX, KEY
from stream_drift.decode.parsing import Parser
from stream_drift.decode.values import spell
from stream_drift.errors import ConfigError, InputError, StreamDriftError
from stream_drift.setup.sample import Document, Shape

KSERVE_TYPE = f"{ENVELOPE}.type"
_KSERVE_MEMBERS = {*SIDES[0], *SIDES[1], "id", "model_name", "model_version", "parameters"}
_ENVELOPE_MEMBERS = ("id", "type", "time", "inferenceservicename", "source", "ts_ms")
_INSTANCES_SAMPLED = 8


def shape_of(messages: Sequence[Message], name: str, registry: Registry | None) -> Shape:
    def parse(format: Any, envelope: Any) -> Batch:
        source = Source(topic="sample", format=format, envelope=envelope, schema_registry=registry)
        return Parser(source, [f"{KEY}.any"]).parse(messages, range(len(messages)))

    # The Connect envelope is optional, so it lets through whatever the format can read.
    format, plain = "json", parse("json", "connect")
    enough = sum(message.value() is not None for message in messages) / 2
    framed = sum(map(_is_framed, messages)) > enough
    if framed and len(plain.values) <= enough:
        if not registry:
            raise ConfigError(f"{name} holds Avro or Protobuf. Give its registry with --schema-registry URL.")
        avro_error = None
        try:
            format, plain = "avro", parse("avro", "connect")
        except StreamDriftError as error:  # which is no matter if it is Protobuf
            avro_error = error
        if len(plain.values) <= enough:
            format, plain = "protobuf", parse("protobuf", "connect")
        if avro_error and len(plain.values) <= enough:
            raise avro_error
    if len(plain.values) <= enough:
        reason = Counter(plain.rejected.values()).most_common(1)[0][0]
        raise InputError(
            f"{name} cannot be read: {reason}. It must hold JSON objects, or Avro or Protobuf with a Schema Registry."
        )
    settings = {} if format == "json" else {"format": format}
    for envelope in ("debezium", "kserve", "cloudevents"):
        batch = parse(format, envelope)
        if (sum(map(_is_kserve, batch.values)) if envelope == "kserve" else len(batch.values)) > enough:
            return Shape(settings | {"envelope": envelope}, _documents(batch, envelope))
    if sum(outer is not inner for outer, inner in zip(plain.envelopes, plain.values, strict=True)) > enough:
        settings["envelope"] = "connect"
    return Shape(settings, _documents(plain, None))


def _is_framed(message: Message) -> bool:
    return (message.value() or b"")[:1] == b"\0" or "__value_schema_id" in dict(message.headers() or ())


def _is_kserve(body: Document) -> bool:
    sides = [name for name in (*SIDES[0], *SIDES[1]) if isinstance(body.get(name), list)]
    if len(sides) != 1 or not body.keys() <= _KSERVE_MEMBERS:
        return False
    return sides[0] in ("instances", "predictions") or all(isinstance(t, dict) and "shape" in t for t in body[sides[0]])


def _documents(batch: Batch, envelope: str | None) -> list[Document]:
    documents = []
    for message, content, outer, key in zip(batch.messages, batch.values, batch.envelopes, batch.keys, strict=True):
        around: Document = {KEY: key if isinstance(key, dict) else _readable(message.key())}
        around[HEADER] = {name: _readable(value) for name, value in message.headers() or () if name[:3] != "ce_"}
        if envelope:
            around[ENVELOPE] = {name: outer[name] for name in _ENVELOPE_MEMBERS if name in outer}
        documents += [row | around for row in (_instances(content) if envelope == "kserve" else [content])]
    return documents


def _readable(raw: bytes | None) -> str | None:
    return text if (text := spell(raw)).isprintable() else None


def _instances(body: Document) -> list[Document]:
    """The decoder offers each value under several paths. This keeps the one that the body itself suggests."""
    rows = []
    with suppress(Unreadable):
        for index, item in enumerate(instances_in(body)[:_INSTANCES_SAMPLED]):
            side = next(name for names in SIDES for name in names if name in body)
            tensors = {path[len(side) + 1 :]: value for path, value in item.items() if path.startswith(f"{side}.")}
            shared: Document = {name: body[name] for name in ("id", "model_name", "model_version") if name in body}
            rows.append({side: tensors if len(tensors) > 1 else item[side], INDEX: index, **shared})
    return rows
