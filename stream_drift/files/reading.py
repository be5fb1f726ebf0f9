"""Chooses the reader for a path or a data frame."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from stream_drift.columns import Field, Table
from stream_drift.config.monitor import Source
from stream_drift.errors import InputError
from stream_drift.files.delimited import Delimited
from stream_drift.files.json_lines import JsonLines
from stream_drift.files.lines import first_block
from stream_drift.files.sheets import DataFrame, Parquet, Sheet
from stream_drift.files.tables import sheet_tables

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_DELIMITED_SUFFIXES = {".csv", ".tsv", ".tab"}


def read_tables(
    data: Any,
    source: Source,
    fields: Sequence[Field],
    optional: Collection[str] = (),
    on_progress: Callable[[float], None] | None = None,
) -> Iterator[Table]:
    """Stream a JSON Lines, CSV or Parquet file, or a pandas, Polars or Arrow table.

    A path that the data lacks is an InputError, unless it is `optional`: then its column is all missing.
    `on_progress` gets the share read so far.
    """
    with explaining_failures(data):
        opened = open_data(data, [field.path for field in fields])
        if isinstance(opened, JsonLines):
            tables = opened.tables(source, fields, optional)
        else:
            tables = sheet_tables(opened, source, fields, optional)
        for table, share in tables:
            if on_progress:
                on_progress(share)
            yield table
    if on_progress:
        on_progress(1.0)


def open_data(data: Any, wanted: Collection[str] = ()) -> Sheet | JsonLines:
    """The names in `wanted` help to find the header of a CSV file."""
    if not isinstance(data, str | os.PathLike):
        return DataFrame(data)
    path = Path(data).expanduser()
    if path.is_dir():
        return Parquet(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or a device, which cannot be read twice. Save its output to a file.")
    start = first_block(path)
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if start.startswith(b"PAR1") or suffixes & {".parquet", ".pq"}:
        return Parquet(path)
    if not start.strip():
        raise InputError(f"{path} is empty. Check the export that wrote it.")
    if b"\0" in start[:16]:
        raise InputError(f"{path} is not UTF-8 text or Parquet. Save it as JSON Lines or CSV in UTF-8, or as Parquet.")
    if start.lstrip().startswith(b'{"') or (suffixes & _JSON_SUFFIXES and not suffixes & _DELIMITED_SUFFIXES):
        return JsonLines(path, start)
    return Delimited(path, start, wanted)


@contextmanager
def explaining_failures(data: Any) -> Iterator[None]:
    """Turns the failures of the file system and of Arrow into InputError."""
    try:
        yield
    except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
        name = data if isinstance(data, str | os.PathLike) else "the table"
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"Cannot read {name}: {os.strerror(error.errno)}. Check the path.") from None
        # Arrow does not check Parquet's text as it reads it.
        cause = "some of its text is not UTF-8" if isinstance(error, UnicodeDecodeError) else str(error)
        problem = cause.partition("\n")[0].rstrip(".")[:200]
        raise InputError(f"Cannot read {name}: {problem}. If it is damaged or cut short, export it again.") from None
