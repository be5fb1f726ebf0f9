"""Sources of named Arrow columns: Parquet and data frames here, CSV in `delimited`."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stream_drift.arrays import Array
from stream_drift.decode.values import spell
from stream_drift.errors import InputError
from stream_drift.files.arrow import from_numpy, from_texts, plain
from stream_drift.files.lines import RECORDS_PER_TABLE

_CELLS_PER_TABLE = 4_000_000
_ITEMS_IN_A_LIST = 16  # a guess that keeps batches of nested rows small


@dataclass
class Batch:
    """`places` gives each row's line or row number. `rejected` gives the reason for each place that is no row."""

    columns: dict[str, pa.Array]
    places: Array
    share: float
    rejected: dict[int, str] = field(default_factory=dict)


class Sheet:
    """Can be read any number of times. `schemas` has one entry for each layout that occurs in it."""

    name: str
    unit = "row"
    schemas: list[pa.Schema]

    @property
    def column_names(self) -> list[str]:
        return list(dict.fromkeys(name for schema in self.schemas for name in schema.names))

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        raise NotImplementedError


class Parquet(Sheet):
    """One file, or a folder of parts as Spark and Hive write it."""

    def __init__(self, path: Path) -> None:
        self.name, self.path = str(path), path
        self.parts = sorted(filter(self._is_part, path.rglob("*"))) if path.is_dir() else [path]
        if not self.parts:
            raise InputError(f"The folder {path} holds no Parquet files. Name a file, or a folder of Parquet parts.")
        if (path / "_delta_log").is_dir() or any(path.glob("metadata/*.metadata.json")):
            raise InputError(
                f"{path} is a Delta or Iceberg table, whose files also hold rows that were replaced or deleted. "
                "Export the table as Parquet first."
            )
        self.schemas, self.rows = [], 0
        for part in self.parts:
            with pq.ParquetFile(part) as file:
                self.rows += sum(file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
                keys = [pa.field(key, pa.string()) for key in self._keys(part) if key not in file.schema_arrow.names]
                if (schema := pa.schema([*file.schema_arrow, *keys])) not in self.schemas:
                    self.schemas.append(schema)

    def _is_part(self, part: Path) -> bool:
        hidden = any(name.startswith(("_", ".")) and "=" not in name for name in part.relative_to(self.path).parts)
        return part.is_file() and not hidden and part.suffix.lower() in ("", ".parquet", ".parq", ".pq")

    def _keys(self, part: Path) -> dict[str, str]:
        """The columns that are spelled in folder names, as in `day=2026-01-31`."""
        pairs = (name.partition("=") for name in part.relative_to(self.path).parts[:-1])
        return {key: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, equals, value in pairs if equals}

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        done = 0
        for part in self.parts:
            with (
                pq.ParquetFile(part, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True) as file,
                ThreadPoolExecutor(1) as reader,
            ):
                held = [column for column in file.schema_arrow if column.name in names]
                stored = [column.name for column in held]
                batches = file.iter_batches(_batch_rows(held), columns=stored, use_threads=False)
                coming = reader.submit(next, batches, None)
                while (batch := coming.result()) is not None:
                    coming = reader.submit(next, batches, None)  # Arrow decodes it while this one is summarised
                    first_key = from_numpy(np.zeros(len(batch), np.int32))
                    columns = {key: from_texts([value]).take(first_key) for key, value in self._keys(part).items()}
                    columns.update({name: plain(batch.column(name)) for name in stored})
                    yield Batch(columns, np.arange(done, done + len(batch)) + 1, (done + len(batch)) / self.rows)
                    done += len(batch)


class DataFrame(Sheet):
    """A pandas, Polars or Arrow table."""

    name = "The table"

    def __init__(self, frame: Any) -> None:
        if hasattr(frame, "reset_index") and hasattr(frame, "columns"):
            self.table = _from_pandas(frame)
        elif hasattr(frame, "__arrow_c_stream__"):
            self.table = frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
        else:
            raise InputError(f"Cannot read a {type(frame).__name__}. Pass a path, or a pandas, Polars or Arrow table.")
        self.schemas = [self.table.schema]

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        total, size = len(self.table), _batch_rows([self.table.schema.field(name) for name in names])
        for start in range(0, total, size):
            end = min(start + size, total)
            columns = {name: plain(self.table.column(name)[start:end].combine_chunks()) for name in names}
            yield Batch(columns, np.arange(start, end) + 1, end / total)


def _from_pandas(frame: Any) -> pa.Table:
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = []
    for _, series in frame.items():
        try:
            columns.append(pa.array(series, from_pandas=True))
        except (pa.ArrowException, OverflowError, TypeError):  # values of several types, which only text can hold
            columns.append(from_texts(list(map(spell, series.astype(object).where(series.notna(), None)))))
    return pa.table(columns, names=list(map(str, frame.columns)))


def _batch_rows(columns: Sequence[pa.Field]) -> int:
    cells = sum(_cells(column.type) for column in columns)
    return max(256, min(RECORDS_PER_TABLE, _CELLS_PER_TABLE // max(cells, 1)))


def _cells(kind: pa.DataType) -> int:
    inner = sum(_cells(kind.field(position).type) for position in range(kind.num_fields))
    return max(1, inner if pa.types.is_struct(kind) else inner * _ITEMS_IN_A_LIST)
