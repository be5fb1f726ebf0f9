"""The second half of decoding: from documents to a Table."""

from collections.abc import Iterable, Sequence

import numpy as np

from stream_drift.arrays import Array, as_array
from stream_drift.columns import KAFKA_TIME, NO_TIME, Coded, Field, Table
from stream_drift.config.monitor import Source
from stream_drift.decode.batch import Batch
from stream_drift.decode.metadata import INDEX, Metadata, is_metadata
from stream_drift.decode.paths import Paths, Values
from stream_drift.decode.rows import rows_for
from stream_drift.decode.values import Builder, builder_for, flatten

_ENTRY_BYTES = 160  # of a category or a reason, with its place in a dict


class Collector:
    """What the rows of one record share is converted once, and repeated only when the Table is taken."""

    def __init__(self, source: Source, fields: Sequence[Field]) -> None:
        paths = [field.path for field in fields]
        self._splitter = rows_for(source, paths)
        per_row = {INDEX, *self._splitter.paths} if self._splitter else set()
        self._row_fields = [field for field in fields if field.path in per_row]
        self._record_fields = [field for field in fields if field.path not in per_row]
        self._content = Paths(path for path in paths if path not in per_row and not is_metadata(path))
        self._metadata = Metadata(filter(is_metadata, paths), has_changes=source.envelope == "debezium")
        self._begin()

    @property
    def size(self) -> int:
        """About how many bytes the Table would take."""
        records, rows = self._per_record.rows, self._per_row.rows
        shared = self._per_record.size * max(rows, records) // max(records, 1)
        return shared + self._per_row.size + _ENTRY_BYTES * len(self._rejected)

    def latest_time(self) -> int:
        """Of the last batch."""
        return max(self._per_record.latest_time(), self._per_row.latest_time())

    def _begin(self) -> None:
        self._kept: list[Sequence[int]] = []
        self._row_counts: list[int] = []
        self._rejected: dict[int, str] = {}
        self._per_record, self._per_row = _Columns(self._record_fields), _Columns(self._row_fields)

    def add(self, batch: Batch) -> None:
        if self._splitter:
            items = self._splitter.split(batch)
            counts = list(map(len, items))
            found = {INDEX: flatten(map(range, counts)), **self._splitter.find(batch, items)}
            self._per_row.extend(found, sum(counts))
            self._row_counts += counts
        self._per_record.extend(self._content.find(batch.values) | self._metadata.find(batch), len(batch.values))
        self._kept.append(batch.records)
        self._rejected |= batch.rejected

    def take(self, records: int) -> Table:
        record = np.concatenate([np.empty(0, int), *map(as_array, self._kept)])
        columns = self._per_record.finish()
        if self._splitter:
            owners = np.repeat(np.arange(len(record)), np.array(self._row_counts, int))
            record = record[owners]
            columns = {field: column[owners] for field, column in columns.items()} | self._per_row.finish()
        rejected = dict(sorted(self._rejected.items()))
        self._begin()
        return Table(records=records, record=record, columns=columns, rejected=rejected)


class _Columns:
    def __init__(self, fields: Iterable[Field]) -> None:
        self._builders = {field: _builder(field) for field in fields}
        self._row_bytes, self.rows = sum(len(builder.missing) for builder in self._builders.values()), 0
        self._names = [builder.names for field, builder in self._builders.items() if field.kind == "text"]
        self._times = [builder.parts for field, builder in self._builders.items() if field.kind == "time"]

    @property
    def size(self) -> int:
        return self.rows * self._row_bytes + _ENTRY_BYTES * sum(map(len, self._names))

    def latest_time(self) -> int:
        batches = (np.frombuffer(parts[-1], np.int64) for parts in self._times if parts)
        return max((int(times.max(initial=NO_TIME)) for times in batches), default=NO_TIME)

    def extend(self, found: dict[str, Values], length: int) -> None:
        self.rows += length
        for field, builder in self._builders.items():
            if values := found.get(field.path):
                builder.extend(values)
            else:
                builder.skip(length)

    def finish(self) -> dict[Field, Array | Coded]:
        return {field: builder.finish() for field, builder in self._builders.items()}


def _builder(field: Field) -> Builder:
    if field.kind == "time" and field.path == KAFKA_TIME:  # its unit is known, whatever the records' own times use
        field = field._replace(options=("UTC", "epoch_ms"))
    return builder_for(field)
