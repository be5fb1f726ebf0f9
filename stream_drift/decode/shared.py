"""One topic read for many monitors.

When each has its own records and its own features, one Table of every field would be nearly all gaps. So the
records are first sorted by the field that the monitors' `where` filters turn on, and each kind gets its own Table.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np
from msgspec import structs

from stream_drift.arrays import Array, groups, select
from stream_drift.columns import Coded, Field, Message, Table
from stream_drift.config.monitor import Source
from stream_drift.decode.batch import Batch
from stream_drift.decode.collecting import Collector
from stream_drift.decode.decoder import Decoder
from stream_drift.decode.parsing import Parser, is_plain_json
from stream_drift.decode.values import flatten
from stream_drift.frame import without_unused
from stream_drift.timeline import FOREVER

_CHEAP_FIELDS = 24  # sorting costs about as much as this many absent fields
_FEW_GROUPS = 4  # so few monitors pick their own rows out of one table as quickly
_HELD_RAW_BYTES, _HELD_PARSED_BYTES = 32 * 2**20, 2 * 2**20  # as dicts, records take ten times their bytes or more
_Names = frozenset[str] | None  # the values of the sorting field that a group reads; None for all


class Want(NamedTuple):
    """What one monitor reads. `where` has the values that each of some text fields must hold."""

    fields: Sequence[Field]
    where: Mapping[Field, Set[str]]


class SharedDecoder:
    """Like a Decoder, but gives a Table for each Want. It may hold rows that `where` does not match."""

    def __init__(self, source: Source, wants: Sequence[Want]) -> None:
        fields = _union(wants)
        conditions = dict.fromkeys(flatten(want.where for want in wants))
        key = max(conditions, key=lambda field: len(_by_names(wants, field)), default=None)
        widest = max(len(_union(alike)) for alike in _by_names(wants, key).values()) if key else len(fields)
        self._key, self._wanted = key, [_names(want, key) if key else None for want in wants]
        self._inner = (
            _Sorter(source, wants, key) if key and len(fields) > widest + _CHEAP_FIELDS else Decoder(source, fields)
        )

    @property
    def size(self) -> int:
        return self._inner.size

    def latest_time(self) -> int:
        return self._inner.latest_time()

    def feed(self, messages: Sequence[Message]) -> None:
        self._inner.feed(messages)

    def take(self) -> list[Table]:
        taken = self._inner.take()
        if not isinstance(taken, Table):
            tables = taken
        elif self._key and len(set(self._wanted)) > _FEW_GROUPS and taken.entries == taken.records:
            tables = _split(taken, self._key, set(self._wanted))
        else:
            tables = dict.fromkeys(self._wanted, taken)
        return [tables[names] for names in self._wanted]


class _Group:
    """Plain JSON is parsed once for the sorting field alone, and then again by its group."""

    def __init__(self, source: Source, fields: Sequence[Field]) -> None:
        self.collector = Collector(source, fields)
        self._parser = Parser(source, [field.path for field in fields]) if is_plain_json(source) else None

    def add(self, held: Batch, records: list[int], positions: list[int]) -> None:
        messages, values, envelopes, keys = (
            list(map(each.__getitem__, positions)) if each else [] for each in held.lists
        )
        parsed = Batch(records, messages, values, envelopes, keys)
        self.collector.add(self._parser.parse(messages, records) if self._parser else parsed)


class _Sorter:
    def __init__(self, source: Source, wants: Sequence[Want], key: Field) -> None:
        self._key = key
        self._is_plain = is_plain_json(source)
        self._keys = Collector(source, [key])
        self._parser = Parser(source, [field.path for field in ([key] if self._is_plain else _union(wants))])
        self._groups = {names: _Group(source, _union(alike)) for names, alike in _by_names(wants, key).items()}
        self._held, self._rejected = Batch([], []), dict[int, str]()
        self._records = self._sorted_size = 0

    @property
    def size(self) -> int:
        """Without the unsorted records, which have their own bound."""
        return self._sorted_size + self._keys.size

    def latest_time(self) -> int:
        """Times are read only after sorting."""
        return FOREVER

    def feed(self, messages: Sequence[Message]) -> None:
        batch = self._parser.parse(messages, range(self._records, self._records + len(messages)))
        self._records += len(messages)
        self._keys.add(batch)
        held = self._held
        held.records += batch.records  # type: ignore[operator]
        held.size += batch.size
        for entries, more in zip(held.lists, batch.lists[:1] if self._is_plain else batch.lists, strict=False):
            entries += more
        if held.size > (_HELD_RAW_BYTES if self._is_plain else _HELD_PARSED_BYTES):
            self._sort()

    def take(self) -> dict[_Names, Table]:
        self._sort()
        tables = {names: group.collector.take(self._records) for names, group in self._groups.items()}
        for table in tables.values():
            table.rejected = (
                dict(sorted((self._rejected | table.rejected).items())) if table.rejected else self._rejected
            )
        self._records, self._sorted_size, self._rejected = 0, 0, {}
        return tables

    def _sort(self) -> None:
        held, self._held = self._held, Batch([], [])
        table = self._keys.take(self._records)
        self._rejected |= table.rejected
        numbers = np.array(held.records, int)
        for names, rows in _rows_by_names(table, self._key, self._groups).items():
            if records := sorted(set(table.record[rows].tolist())):
                self._groups[names].add(held, records, np.searchsorted(numbers, records).tolist())
        self._sorted_size = sum(group.collector.size for group in self._groups.values())


def _rows_by_names(table: Table, key: Field, wanted: Iterable[_Names]) -> dict[_Names, Array]:
    column, every = table.columns[key], np.arange(len(table.record))
    assert isinstance(column, Coded)
    found = defaultdict(list)
    for code, rows in groups(column.codes):
        found[column.names[code] if code >= 0 else None].append(every[rows])
    return {
        names: every if names is None else np.sort(np.concatenate([every[:0], *flatten(found[n] for n in names)]))
        for names in wanted
    }


def _split(table: Table, key: Field, wanted: Iterable[_Names]) -> dict[_Names, Table]:
    """A column at a time, so that it stays in the processor's cache and is then freed. The table is left empty."""
    chosen = _rows_by_names(table, key, wanted)
    parts = {names: structs.replace(table, record=table.record[rows], columns={}) for names, rows in chosen.items()}
    while table.columns:
        field, column = table.columns.popitem()
        for names, rows in chosen.items():
            own = without_unused(column[rows]) if isinstance(column, Coded) else select(column, rows)
            parts[names].columns[field] = own
    return parts


def _union(wants: Iterable[Want]) -> list[Field]:
    return list(dict.fromkeys(flatten(want.fields for want in wants)))


def _names(want: Want, key: Field) -> _Names:
    return frozenset(want.where[key]) if key in want.where else None


def _by_names(wants: Iterable[Want], key: Field) -> dict[_Names, list[Want]]:
    alike = defaultdict(list)
    for want in wants:
        alike[_names(want, key)].append(want)
    return alike
