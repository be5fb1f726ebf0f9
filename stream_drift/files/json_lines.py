"""Reads JSON Lines through the live decoder, a line for a message."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stream_drift.arrays import Array
from stream_drift.columns import Coded, Field, Table, is_wrong_type
from stream_drift.config.monitor import Source
from stream_drift.decode import decoder_for
from stream_drift.decode.batch import Unreadable
from stream_drift.decode.json_records import parse_object
from stream_drift.decode.metadata import ENVELOPE
from stream_drift.errors import InputError
from stream_drift.files.dates import Sample, settle
from stream_drift.files.lines import block_size, read_blocks
from stream_drift.files.naming import is_from_kafka, lacking, locate

_FEED = 500  # the decoder is quickest on batches that fit the processor's cache
_PROBE_BYTES = 2**18
_DOCUMENTS_SAMPLED = 100
_KAFKA_MEMBER = re.compile(rb'"(\$(?:key|timestamp|header)(?:\.[^"]*)?" *:)')
_NO_RECORD = re.compile(rb"\s*($|//|#|```)")
_NULL_MEMBER = re.compile(rb'"([^"]*)" *: *(?:null|NaN|"")')


class Line(msgspec.Struct, gc=False):
    """A message with only a value."""

    text: bytes

    def value(self) -> bytes:
        return self.text

    def key(self) -> None:
        return None

    def headers(self) -> None:
        return None

    def timestamp(self) -> tuple[int, int]:
        return 0, -1  # Kafka's way to say that there is none

    def offset(self) -> int:
        return 0


class JsonLines:
    def __init__(self, path: Path, start: bytes) -> None:
        self.path, self.size = path, block_size(start)
        self.has_kafka_members = bool(_KAFKA_MEMBER.search(start))
        if re.match(rb"\s*(\[\s*\{|[\[{] *\n)", start):
            raise InputError(
                f"{path}, line 1: this is one JSON document, but JSON Lines has a record on each line. "
                "Convert an array with `jq -c '.[]'`, and indented records with `jq -c .`."
            )
        if not any(self.lines()):
            raise InputError(f"{path} holds only comments. Check the export that wrote it.")

    def lines(self, size: int = _PROBE_BYTES) -> Iterator[tuple[list[bytes], Array, float]]:
        """Blocks of the lines that are neither blank nor comments, with their numbers and the share read."""
        for block in read_blocks(self.path, size):
            # To the decoder a path such as `$key` is never a member, so these are renamed as `_$key`.
            text = _KAFKA_MEMBER.sub(rb'"_\1', block.text) if self.has_kafka_members else block.text
            lines, numbers = text.split(b"\n")[:-1], np.arange(block.line, block.line + block.lines)
            if min(lines)[:1] != b"{" or max(lines)[:1] != b"{":
                filled = [position for position, line in enumerate(lines) if not _NO_RECORD.match(line)]
                lines, numbers = [lines[position] for position in filled], numbers[filled]
            if lines:
                yield lines, numbers, block.share

    def decode(
        self, source: Source, fields: Sequence[Field], size: int = _PROBE_BYTES
    ) -> Iterator[tuple[Table, Array, float]]:
        """Each Table with its records' line numbers and the share read."""
        decoder = decoder_for(source, list(dict.fromkeys(fields)))
        for lines, numbers, share in self.lines(size):
            for start in range(0, len(lines), _FEED):
                decoder.feed(list(map(Line, lines[start : start + _FEED])))
            yield decoder.take(), numbers, share

    def tables(
        self, source: Source, fields: Sequence[Field], optional: Collection[str]
    ) -> Iterator[tuple[Table, float]]:
        """Each Table with the share of the file read so far."""
        shape = self._shape(source)
        moved = self._moved({field.path for field in fields}, source, shape)
        asked = {field: field._replace(path=moved.get(field.path, field.path)) for field in fields}
        self._require({field.path: asked[field].path for field in fields if field.path not in optional}, shape)
        local = {}
        for field in fields:
            if field.kind == "time":
                spelling = settle(field, self._texts(asked[field].path, shape), f"{self.path}, line")
                asked[field] = asked[field]._replace(options=spelling.field.options)
                if spelling.order:
                    local[field], asked[field] = spelling, Field(asked[field].path, "text")
        for table, _, share in self.decode(shape, list(asked.values()), self.size):
            table.columns = {field: table.columns[asked[field]] for field in fields}
            table.columns |= {field: spelling.read(table.columns[field]) for field, spelling in local.items()}
            yield table, share

    @cached_property
    def documents(self) -> list[dict[str, Any]]:
        documents = []
        for line in next(self.lines())[0][:_DOCUMENTS_SAMPLED]:
            with suppress(Unreadable):
                documents.append(parse_object(line))
        return documents

    def _shape(self, source: Source) -> Source:
        """The source as the file holds it: an export may have lost the envelope, or have a line for each item."""
        shape = msgspec.structs.replace(source, format="json")
        if shape.envelope and not len(next(self.decode(msgspec.structs.replace(shape, explode=None), []))[0].record):
            shape.envelope = None
        if shape.explode and not shape.envelope:
            start = shape.explode.partition(".")[0]
            if not any(shape.explode in document or start in document for document in self.documents):
                shape.explode = None
        return shape

    def _moved(self, paths: Collection[str], source: Source, shape: Source) -> dict[str, str]:
        """Where the file has what a message carries beside its value, and features that it names in its own way."""
        members = list(dict.fromkeys(key for document in self.documents for key in document))
        moved = {}
        for path, place in locate(paths, members, source).items():
            if is_from_kafka(path) or not (shape.envelope or shape.explode):
                moved[path] = ".".join(filter(None, (shape.envelope and ENVELOPE, *place)))
        return moved

    def _require(self, paths: dict[str, str], shape: Source) -> None:
        """Reads until each path has had a value or a null: producers often leave out what is missing."""
        absent = {path: Field(place, "number") for path, place in paths.items()}
        unmet = [path for path, field in absent.items() if is_from_kafka(field.path)]
        rows, refusal = 0, ""
        for lines, numbers, _ in () if unmet else self.lines():
            decoder = decoder_for(shape, list(dict.fromkeys(absent.values())))
            decoder.feed(list(map(Line, lines)))
            table, nulls = decoder.take(), set(_NULL_MEMBER.findall(b"".join(lines)))
            rows += len(table.record)
            for record, reason in islice(table.rejected.items(), not refusal):
                refusal = f"{self.path}, line {numbers[record]}: {reason}"
            for path, field in list(absent.items()):
                values = np.asarray(table.columns[field])
                is_null = any(f".{path}".endswith(f".{name.decode(errors='replace')}") for name in nulls)
                if is_null or (~np.isnan(values) | is_wrong_type(values)).any():
                    del absent[path]
            if rows and not absent:
                return
        if refusal and not rows:
            raise InputError(f"{refusal}, and no other line can be read. JSON Lines has one JSON object on each line.")
        if unmet or rows:
            found = dict.fromkeys(path for document in self.documents for path in _member_paths(document))
            raise lacking(str(self.path), unmet or list(absent), list(found))

    def _texts(self, path: str, shape: Source) -> Iterator[Sample]:
        field = Field(path, "text")
        for table, numbers, _ in self.decode(shape, [field]):
            texts = table.columns[field]
            assert isinstance(texts, Coded)
            pairs = zip(numbers[table.record].tolist(), texts.codes.tolist(), strict=True)
            yield from ((line, texts.names[code]) for line, code in pairs if code >= 0)


def _member_paths(document: dict[str, Any], depth: int = 3) -> Iterator[str]:
    for key, value in document.items():
        if value and isinstance(value, dict) and depth:
            yield from (f"{key}.{path}" for path in _member_paths(value, depth - 1))
        else:
            yield key
