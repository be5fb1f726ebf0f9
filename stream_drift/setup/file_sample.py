"""A file as the sample for `init`."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stream_drift.columns import Field, Table, is_wrong_type
from stream_drift.config import Source
from stream_drift.errors import InputError
from stream_drift.files import read_tables
from stream_drift.files.arrow import from_numpy
from stream_drift.files.cells import read_number
from stream_drift.files.convert import python_values
from stream_drift.files.delimited import Delimited
from stream_drift.files.json_lines import JsonLines, Line
from stream_drift.files.nested import parse_json
from stream_drift.files.reading import explaining_failures, open_data
from stream_drift.files.sheets import Sheet
from stream_drift.setup.profile import MOSTLY, has_leading_zero
from stream_drift.setup.sample import Document, Ends, Shape, thinned
from stream_drift.setup.shapes import shape_of


class FileSample:
    topic: str | None = None

    def __init__(self, path: Path) -> None:
        self.name, self.path = str(path), path

    def shape(self) -> Shape:
        with explaining_failures(self.path):
            opened = open_data(self.path)
            if isinstance(opened, JsonLines):
                return shape_of(list(map(Line, thinned(next(opened.lines(opened.size))[0]))), self.name, None)
            return Shape({}, _first_rows(opened))

    def ends(self, source: Source, fields: Sequence[Field]) -> Ends:
        tables = self.tables(source, fields)
        oldest, newest = next(tables), deque[Table](maxlen=2)
        records = oldest.records
        for table in tables:
            newest.append(table)
            records += table.records
        return Ends(oldest, list(newest) or [oldest], records)

    def tables(self, source: Source, fields: Sequence[Field]) -> Iterator[Table]:
        return read_tables(self.path, source, fields)


def _first_rows(sheet: Sheet) -> list[Document]:
    batch = next((batch for batch in sheet.batches(sheet.column_names) if len(batch.places)), None)
    if not batch:
        raise InputError(f"{sheet.name} has no rows to learn from. Check the export that wrote it.")
    chosen = from_numpy(np.array(thinned(range(len(batch.places)))))
    columns = {}
    for name, array in batch.columns.items():
        values = parse_json(array.take(chosen))
        if not isinstance(values, list):
            values = _typed(values.to_pylist()) if isinstance(sheet, Delimited) else python_values(values)
        columns[name] = values
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _typed(cells: list[str | None]) -> list[Any]:
    """The cells of a CSV column as numbers, if that is what they are."""
    texts = [(cell or "").strip() or None for cell in cells]
    if {text.lower() for text in texts if text} <= {"true", "false"}:
        return [text and text.lower() == "true" for text in texts]
    numbers = np.array([read_number(text or "") for text in texts])
    read, wrong = np.isfinite(numbers), is_wrong_type(numbers)
    is_code = any(map(has_leading_zero, texts)) or (np.abs(numbers[read]) > 2**53).any()
    if is_code or read.sum() < MOSTLY * (read.sum() + wrong.sum()):
        return texts
    return [number if usable else None for number, usable in zip(numbers.tolist(), read, strict=True)]
