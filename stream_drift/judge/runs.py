"""Sorted, immutable runs of rows in the store. Older runs are merged in the cache, so a search touches few."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from stream_drift.arrays import Array, locate
from stream_drift.frame import Frame
from stream_drift.judge.store import Store

KEY = "key"
_FAN_IN = 8
_MOST_MERGED_ROWS = 2**20


@dataclass
class _Run:
    name: str
    window: int  # the latest that any of its rows came in
    rows: int
    generation: int
    originals: list[str]
    sieved: bool = False

    @property
    def sieve(self) -> str:
        return f"sieve/{self.name}"


class Runs:
    """Runs are added in order of window. If `durable`, they are committed as they were added, never as merged."""

    def __init__(self, store: Store, prefix: str, *, durable: bool) -> None:
        self._store, self._prefix, self._durable = store, prefix, durable
        self._runs: list[_Run] = []
        self._last_number = 0
        for name in store.keys(f"{prefix}/") if durable else ():
            self._last_number, window, rows = map(int, name.split("/")[-3:])
            self._enter(_Run(name, window, rows, 0, [name]))

    @property
    def rows(self) -> int:
        return sum(run.rows for run in self._runs)

    def add(self, window: int, rows: Frame) -> None:
        """The rows must be in order of their KEY column."""
        if rows:
            self._last_number += 1
            name = f"{self._prefix}/{self._last_number:012d}/{window}/{len(rows)}"
            self._store.put(name, rows, durable=self._durable)
            self._enter(_Run(name, window, len(rows), 0, [name] if self._durable else []))

    def _enter(self, run: _Run) -> None:
        self._runs.append(run)
        alike = takewhile(lambda other: other.generation == run.generation, reversed(self._runs[-_FAN_IN:]))
        newest = list(alike)[::-1]
        rows = sum(run.rows for run in newest)
        no_room_for_more = run.generation > 0 and len(newest) > 1 and rows + run.rows > _MOST_MERGED_ROWS
        if (len(newest) == _FAN_IN or no_room_for_more) and rows <= _MOST_MERGED_ROWS:
            whole = _together([self._store.open(part.name) for part in newest])
            name = f"merged/{run.name}"
            self._store.put(name, whole.take(np.argsort(whole[KEY], kind="stable")), durable=False)
            for part in newest:
                (self._store.shut if part.name in part.originals else self._store.delete)(part.name)
                self._store.delete(part.sieve)
            del self._runs[-len(newest) :]
            originals = [original for part in newest for original in part.originals]
            self._enter(_Run(name, max(part.window for part in newest), rows, run.generation + 1, originals))

    def drop_before(self, window: int, most_rows: float = float("inf")) -> None:
        """A merged run stays until its newest part is due."""
        while self._runs and (self._runs[0].window < window or self.rows > most_rows):
            run = self._runs.pop(0)
            for name in (run.name, run.sieve, *run.originals):
                self._store.delete(name)

    def newest_first(self, since: int | None = None) -> Iterator[Frame]:
        for run in reversed(self._runs):
            if since is None or run.window >= since:
                yield self._store.open(run.name)

    def latest(self, keys: Array, column: str, absent: int) -> Array:
        """For each of some sorted hashes, a column's value in the last row of the newest run that has it."""
        values, left = np.full(len(keys), absent), len(keys)
        octets, bits = keys.view(np.int64) >> 3, np.uint8(1) << (keys.astype(np.uint8) & 7)
        for run in reversed(self._runs):
            sieve = self._sieve(run)
            likely = (sieve.take(octets & len(sieve) - 1) & bits).astype(bool).nonzero()[0]
            if len(likely):
                rows, wanted = self._store.open(run.name), keys.take(likely)
                positions = rows[KEY].searchsorted(wanted, "right") - 1
                hits = (rows[KEY].take(positions) == wanted).nonzero()[0]
                found = likely.take(hits)
                values[found], bits[found] = rows[column].take(positions.take(hits)), 0
                if not (left := left - len(found)):
                    break
        return values

    def _sieve(self, run: _Run) -> Array:
        """A bit for each ending that the run's hashes have, so that few misses cost a search."""
        if not run.sieved:
            flags = np.zeros(8 << run.rows.bit_length(), bool)
            flags[self._store.open(run.name)[KEY].view(np.int64) & len(flags) - 1] = True
            self._store.put(run.sieve, Frame({KEY: np.packbits(flags, bitorder="little")}), durable=False)
            run.sieved = True
        return self._store.open(run.sieve)[KEY]

    def between(self, low: int, high: int, since: int) -> Frame | None:
        """The rows whose key is at least `low` and under `high`, from runs of window `since` or later."""
        parts, bounds = [], np.array([low, high])
        for run in self.newest_first(since):
            start, end = run[KEY].searchsorted(bounds).tolist()
            if start < end:
                parts.append(run.take(slice(start, end)))
        return _together(parts) if parts else None

    def matching(self, keys: Array) -> Frame | None:
        """The rows whose key is among these sorted keys."""
        parts = []
        for run in self.newest_first():
            if len(run) > 4 * len(keys):
                starts, ends = np.searchsorted(run[KEY], keys), np.searchsorted(run[KEY], keys, "right")
                sizes = ends - starts
                parts.append(run.take(np.repeat(ends - np.cumsum(sizes), sizes) + np.arange(sizes.sum())))
            else:
                parts.append(run.take(locate(keys, run[KEY])[1]))
        found = [part for part in parts if part]
        return _together(found) if found else None


def _together(frames: list[Frame]) -> Frame:
    """A copy that may be changed. Frames that were written before a column was configured get zeros in it."""
    columns = {name: column for frame in frames for name, column in frame.arrays.items()}
    for name, like in columns.items():
        parts = [frame.arrays[name] if name in frame.arrays else np.zeros(len(frame), like.dtype) for frame in frames]
        columns[name] = np.concatenate(parts)
    return Frame(columns)
