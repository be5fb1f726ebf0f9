"""Past rows, kept in the store: the latest windows whole, and a fading uniform sample of the older ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stream_drift.arrays import Array, select
from stream_drift.config.monitor import PREDICTION
from stream_drift.judge.store import Store
from stream_drift.sketches.rows import RowSample
from stream_drift.timeline import DAY

Spans = Sequence[tuple[int, int]]
Columns = tuple[list[str], list[str]]

_FADE = 28 * DAY  # a row this much older is e times less likely to be kept
_MOST_WINDOWS = 256
_SAMPLE_ARRAYS = ("keys", "numbers", "categories", "partitions", "offsets")


class Rows(Struct, eq=False):
    """Sampled rows of any windows. Each array has one entry for each row, on its last axis.

    `starts` is the start of the row's window, and NEVER for the reference file. `ordinary` is false in partial and
    special windows. `window_losses` is the row's loss or, if its window was sampled, the mean loss of the whole window.
    """

    sample: RowSample
    starts: Array
    versions: Array
    ordinary: Array
    scores: Array
    labels: Array
    window_losses: Array

    @classmethod
    def of(cls, sample: RowSample, scores: Array, start: int, version: int, ordinary: bool) -> Rows:
        size = len(sample)
        unknown = np.full(size, np.nan)
        versions = np.full(size, version, np.uint64)
        return cls(sample, np.full(size, start), versions, np.full(size, ordinary), scores, unknown, unknown)

    @classmethod
    def join(cls, parts: Sequence[Rows], columns: Columns) -> Rows:
        samples = [part.sample.with_columns(*columns) for part in parts]
        sample = RowSample(*columns, *_joined(samples, _SAMPLE_ARRAYS))
        return cls(sample, *_joined(parts, cls.__struct_fields__[1:]))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Array | slice) -> Rows:
        return Rows(self.sample[rows], *(select(getattr(self, name), rows, -1) for name in self.__struct_fields__[1:]))

    @property
    def prediction(self) -> Array:
        return self.sample.column(PREDICTION)

    def usual(self, disturbed: Spans) -> Array:
        """Which rows show what is normal."""
        usual = self.ordinary.copy()
        for start, end in disturbed:
            usual &= (self.starts < start) | (self.starts >= end)
        return usual

    def thinned(self, size: int) -> Rows:
        """At most so many rows, drawn by their keys with odds that fade with age. Thinning twice is thinning once."""
        if len(self) <= size:
            return self
        ages = (self.starts.max() - self.starts) / _FADE
        lots = np.log1p(self.sample.keys.astype(np.float64)) + np.minimum(ages, 100)
        return self[np.flatnonzero(lots <= np.partition(lots, size - 1)[size - 1])[:size]]


class Change(NamedTuple):
    """Usual rows from before an onset, and the rows since."""

    before: Rows
    after: Rows

    @property
    def retrained(self) -> bool:
        return bool((self.before.versions != self.after.versions[-1]).any())

    def of_one_version(self) -> Change:
        """Only the rows of the latest version, which may leave none before."""
        latest = self.after.versions[self.after.starts.argmax()]
        return Change(*(rows[rows.versions == latest] for rows in self))

    def pooled(self, columns: Columns | None = None) -> tuple[Rows, Array]:
        """Both sides together, and 1 for each row from after the onset."""
        rows = Rows.join(self, columns or (self.after.sample.numeric, self.after.sample.categorical))
        return rows, np.repeat([0.0, 1.0], [len(self.before), len(self.after)])


def _joined(parts: Sequence[object], names: Sequence[str]) -> list[Array]:
    return [np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in names]


def window_variance(values: Array, starts: Array) -> float:
    """The variance between windows' means that the sampling of their rows does not explain."""
    if not len(values):
        return 0.0
    centred = values - values.mean()
    _, window, sizes = np.unique(starts, return_inverse=True, return_counts=True)
    products = np.bincount(window, centred) ** 2 - np.bincount(window, centred**2)
    return max(0.0, float((products / np.maximum(sizes - 1, 1)).sum() / len(values)))


class History:
    """Each window is written once. The older sample, of `size` rows, is rewritten after `size / 2` new ones."""

    def __init__(self, store: Store, prefix: str, size: int) -> None:
        self._store, self._size = store, size
        self._older, self._latest = f"{prefix}/older", f"{prefix}/latest/"
        held = {int(key.removeprefix(self._latest)): len(store.read(key, Rows)) for key in store.keys(self._latest)}
        self._rows_by_start = dict(sorted(held.items()))

    @property
    def started(self) -> bool:
        return bool(self._rows_by_start)

    def add(self, rows: Rows, disturbed: Spans) -> None:
        """Keep one window's rows. Only usual rows pass into the older sample, so a long drift cannot flush it."""
        if not len(rows):
            return
        start = int(rows.starts[0])
        self._store.put(f"{self._latest}{start}", rows)
        self._rows_by_start[start] = len(rows)
        if len(self._rows_by_start) > _MOST_WINDOWS or sum(self._rows_by_start.values()) > 0.75 * self._size:
            self._retire((rows.sample.numeric, rows.sample.categorical), disturbed)

    def read(self, columns: Columns) -> Rows | None:
        return self._read(sorted(self._rows_by_start), columns)

    def _read(self, starts: list[int], columns: Columns) -> Rows | None:
        keys = [self._older, *(f"{self._latest}{start}" for start in starts)]
        parts = [part for key in keys if (part := self._store.get(key, Rows, copy=False)) is not None]
        return Rows.join(parts, columns) if parts else None

    def _retire(self, columns: Columns, disturbed: Spans) -> None:
        starts = sorted(self._rows_by_start)
        held = np.cumsum([self._rows_by_start[start] for start in reversed(starts)])
        kept = int(np.clip(np.searchsorted(held, self._size / 4, "right"), 1, _MOST_WINDOWS // 4))
        retired = starts[:-kept]
        if (rows := self._read(retired, columns)) is not None:
            usual = rows.usual(disturbed)
            self._store.put(self._older, (rows if usual.all() else rows[usual]).thinned(self._size))
        for start in retired:
            self._store.delete(f"{self._latest}{start}")
            del self._rows_by_start[start]
