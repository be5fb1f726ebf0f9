"""Records as typed columns: what the decoders and the file readers give to the summarise stage."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np
from msgspec import Struct

from stream_drift.arrays import Array, hash_texts, select

# A NaN with a payload of its own, so that one float column tells a wrong-typed value from a missing one.
_WRONG_TYPE_BITS = np.uint64(0x7FF8_0000_0000_0BAD)
WRONG_TYPE = float(_WRONG_TYPE_BITS.view(np.float64))
NO_TIME = np.iinfo(np.int64).min
NO_HASH = np.uint64(0)

KAFKA_TIME = "$timestamp"
CHANGE = "$change"
INSERT, CORRECT, RETRACT = 0, 1, 2


class Field(NamedTuple):
    """One column to extract. The kind sets its type in a Table.

    number: float64; NaN if missing, WRONG_TYPE if not a number. Booleans and numbers in strings count.
    text: Coded, each value spelled by `as_text`.
    id: uint64 `hash_texts` of `as_text`; NO_HASH if missing.
    time: int64 milliseconds; NO_TIME if missing or unreadable. `options` is (time zone, time format or "").
    scores: float64, one row for each record and one column for each class in `options`; NaN where unusable.
    """

    path: str
    kind: Literal["number", "text", "id", "time", "scores"]
    options: tuple[str, ...] = ()


class Coded(Struct):
    """Text as int32 positions in `names`; -1 is missing. A name may be unused, or listed twice."""

    codes: Array
    names: list[str]

    def __getitem__(self, rows: Array | slice) -> Coded:
        return Coded(select(self.codes, rows), self.names)

    def spread(self, per_name: Array, missing: object) -> Array:
        """For each row, its name's entry in `per_name`."""
        return np.concatenate([per_name, np.array([missing], per_name.dtype)]).take(self.codes)

    def hashes(self) -> Array:
        return self.spread(hash_texts(self.names), NO_HASH)


class Table(Struct, kw_only=True, dict=True):
    """The rows of some records.

    `record` gives each row's record, in rising order: a record may yield no row or many. `rejected` gives the
    reason for each record that could not be read. A reason never quotes a value. A record that is in neither
    held nothing to monitor, and counts as filtered out.
    """

    records: int
    record: Array
    columns: dict[Field, Array | Coded]
    rejected: dict[int, str] = {}

    @cached_property
    def entries(self) -> int:
        """The rows, and the records that gave none."""
        return self.records + int(np.count_nonzero(self.record[1:] == self.record[:-1]))


class Message(Protocol):
    """The part of confluent_kafka.Message that is read."""

    def value(self) -> bytes | None: ...
    def key(self) -> bytes | None: ...
    def headers(self) -> Sequence[tuple[str, bytes | None]] | None: ...
    def timestamp(self) -> tuple[int, int]: ...
    def offset(self) -> int: ...


def as_text(value: str | float | bool) -> str:
    """One spelling for a category or id, whichever type carried it: 7, 7.0 and "7" are the same."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def is_wrong_type(numbers: Array) -> Array:
    return numbers.view(np.uint64) == _WRONG_TYPE_BITS


def class_codes(hashes: Array) -> Array:
    """Classes as whole numbers that a float64 holds exactly, so that every task's labels share one type."""
    return np.where(hashes == NO_HASH, np.nan, hashes >> np.uint64(16))
