"""Named columns of one length, which can be cut, joined end to end and stored."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from stream_drift.arrays import Array, select
from stream_drift.columns import Coded


class Frame(Struct, eq=False):
    arrays: dict[str, Array]
    texts: dict[str, Coded] = {}

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    @property
    def nbytes(self) -> int:
        texts = sum(text.codes.nbytes + 64 * len(text.names) for text in self.texts.values())
        return texts + sum(array.nbytes for array in self.arrays.values())

    def take(self, rows: Array | slice) -> Frame:
        if not isinstance(rows, slice) and rows.dtype == bool:
            rows = slice(None) if rows.all() else rows.nonzero()[0]
        return Frame(
            {name: select(array, rows) for name, array in self.arrays.items()},
            {name: text[rows] for name, text in self.texts.items()},
        )

    def only(self, *names: str) -> Frame:
        """Those of these columns that the frame has."""
        return Frame(
            {name: self.arrays[name] for name in names if name in self.arrays},
            {name: self.texts[name] for name in names if name in self.texts},
        )

    @classmethod
    def concat(cls, frames: Sequence[Frame]) -> Frame:
        """Keeps the columns that all the frames have."""
        first = frames[0]
        if len(frames) == 1:
            return first
        arrays = [name for name in first.arrays if all(name in frame.arrays for frame in frames)]
        texts = [name for name in first.texts if all(name in frame.texts for frame in frames)]
        return cls(
            {name: np.concatenate([frame.arrays[name] for frame in frames]) for name in arrays},
            {name: _concat_texts([frame.texts[name] for frame in frames]) for name in texts},
        )


def _concat_texts(columns: Sequence[Coded]) -> Coded:
    names: list[str] = []
    codes = []
    for column in columns:
        codes.append(column.spread(np.arange(len(names), len(names) + len(column.names), dtype=np.int32), -1))
        names += column.names
    return Coded(np.concatenate(codes), names)


def without_unused(column: Coded) -> Coded:
    """The same texts, listing only the names that occur."""
    used = np.bincount(column.codes + 1, minlength=len(column.names) + 1)[1:] > 0
    if used.all():
        return column
    codes = column.spread(np.cumsum(used, dtype=np.int32) - 1, -1)
    return Coded(codes, [column.names[position] for position in np.flatnonzero(used).tolist()])
