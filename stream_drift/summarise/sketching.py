"""Reduces the rows of one window to a Piece."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import structs

from stream_drift import limits
from stream_drift.arrays import Array, combine_hashes, groups, hash_texts
from stream_drift.blocks import CHANGE, DEDUPE, ID, SCORES, SEGMENT, TIME, VALUE, Piece
from stream_drift.columns import NO_HASH, Coded
from stream_drift.config import PREDICTION, Monitor, Role
from stream_drift.frame import Frame, without_unused
from stream_drift.sketches.categories import Categories
from stream_drift.sketches.grid import Grid
from stream_drift.sketches.rows import RowSample, hash_rows, sample_size, smallest
from stream_drift.sketches.summary import Summary
from stream_drift.summarise.rows import ELIGIBLE, FEATURE, VERSION, predicted_values
from stream_drift.timeline import FOREVER, NEVER, Calendar

PARTITION, OFFSET = "partition", "offset"

_MOST_RAW_VALUES = 2**18
_NO_GRID = Grid.of(np.empty(0))
_NO_CATEGORIES = Categories.of(Coded(np.empty(0, np.int32), []))


def by_window(calendar: Calendar, times: Array) -> Iterator[tuple[int, Array | slice]]:
    """Each window that holds any of the times, with their positions."""
    windows = (times - calendar.origin) // calendar.size
    if not calendar.even and len(times):
        reach = 2 + 14 * 3_600_000 // calendar.size  # no zone is further from UTC
        near = np.unique(np.unique(windows)[:, None] + np.arange(-reach, reach + 1))
        windows = near[np.searchsorted([calendar.start(window) for window in near.tolist()], times, "right") - 1]
    return groups(windows)


class Sketcher:
    """A feature that the rows lack, as when another topic carries it, gets an empty sketch."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.numeric = [name for name, feature in monitor.watched.items() if feature.type == "numeric"]
        self.categorical = [name for name, feature in monitor.watched.items() if feature.type == "categorical"]
        self.sampled_texts = {name: FEATURE + name for name in self.categorical}
        for name in monitor.segments:
            self.sampled_texts.setdefault(name, SEGMENT + name)
        columns = max(len(self.numeric) + len(self.sampled_texts), 1)
        self.sample_size = sample_size(columns)
        self._most_raw = min(limits.RAW_ROWS, max(self.sample_size, _MOST_RAW_VALUES // columns))
        self.keeps_rows = bool(len(monitor.sources) > 1 or monitor.segments or monitor.classes)

    def piece(self, role: Role, rows: Frame) -> Piece:
        if role == "outcomes":
            return Piece(rows=rows.only(ID, TIME, VALUE, DEDUPE, CHANGE))
        rows = Frame(rows.arrays, {name: without_unused(text) for name, text in rows.texts.items()})
        if len(rows) > self._most_raw:
            return self._summarised(role, rows)
        return Piece(raw=rows.take(np.arange(len(rows))))  # a view would keep its whole table in memory

    def merge(self, role: Role, pieces: Sequence[Piece], *, keep_raw: bool) -> Piece:
        """With `keep_raw`, rows stay raw if they all are, and are still few."""
        raws = [piece.raw for piece in pieces if piece.raw]
        if len({(*raw.arrays, *raw.texts) for raw in raws}) == 1:  # a rolling deploy may mix two sets of columns
            raws = [Frame.concat(raws)]
            if keep_raw and len(raws[0]) <= self._most_raw and not any(piece.summary for piece in pieces):
                return structs.replace(Piece.merge(pieces), raw=raws[0])
        return Piece.merge([*pieces, *(self._summarised(role, raw) for raw in raws)])

    def _summarised(self, role: Role, rows: Frame) -> Piece:
        summary = self.summary(rows)
        return Piece(summary=summary, rows=self._join_rows(role, rows) if self.keeps_rows else None)

    def summary(self, rows: Frame, sampled: int | None = None) -> Summary:
        hashes = {name: hash_texts(text.names) for name, text in rows.texts.items()}

        def grid(name: str) -> Grid:
            return Grid.of(rows[name]) if name in rows.arrays else _NO_GRID

        def categories(name: str) -> Categories:
            return Categories.of(rows.texts[name], hashes[name]) if name in rows.texts else _NO_CATEGORIES

        return Summary(
            rows=len(rows),
            first=int(rows[TIME].min(initial=FOREVER)),
            last=int(rows[TIME].max(initial=NEVER)),
            numbers={name: grid(FEATURE + name) for name in self.numeric},
            categories={name: categories(FEATURE + name) for name in self.categorical},
            segments={name: categories(SEGMENT + name) for name in self.monitor.segments},
            versions=categories(VERSION),
            sample=self._sample(rows, hashes, sampled or self.sample_size),
        )

    def empty_summary(self) -> Summary:
        return self.summary(Frame({name: np.empty(0, np.int64) for name in (TIME, PARTITION, OFFSET)}))

    def _sample(self, rows: Frame, hashes: dict[str, Array], size: int) -> RowSample:
        keys = self.keys(rows)
        chosen = smallest(keys, size)
        numbers = np.full((len(self.numeric), len(chosen)), np.nan)
        for line, name in enumerate(self.numeric):
            if FEATURE + name in rows.arrays:
                numbers[line] = rows[FEATURE + name][chosen]
        categories = np.zeros((len(self.sampled_texts), len(chosen)), np.uint64)
        for line, name in enumerate(self.sampled_texts.values()):
            if name in rows.texts:
                categories[line] = rows.texts[name][chosen].spread(hashes[name], NO_HASH)
        places = rows[PARTITION][chosen], rows[OFFSET][chosen]
        sample = RowSample(self.numeric, list(self.sampled_texts), keys[chosen], numbers, categories, *places)
        return RowSample.merge([sample], size)

    def keys(self, rows: Frame) -> Array:
        """Each row's id. A row that has none gets, here and from now on, the hash of its time and values."""
        keys = rows.arrays.setdefault(ID, np.zeros(len(rows), np.uint64))
        if not keys.all():
            nameless = keys == NO_HASH
            part = rows.take(nameless)
            numbers = [part[name] for name in sorted(part.arrays) if name.startswith(FEATURE)]
            content = hash_rows(numbers, [part.texts[name].hashes() for name in sorted(part.texts)], len(part))
            keys = rows.arrays[ID] = keys.copy()
            keys[nameless] = combine_hashes(content, part[TIME].astype(np.uint64))
        return keys

    def _join_rows(self, role: Role, rows: Frame) -> Frame:
        joined = rows.only(ID, TIME, SCORES, *(SEGMENT + name for name in self.monitor.segments))
        if role == "predictions" and FEATURE + PREDICTION in (*rows.arrays, *rows.texts):
            values = predicted_values(rows)
            # Rows that can get no label stay, without a value, so that an outcome for one is not called unmatched.
            joined.arrays[VALUE] = np.where(rows[ELIGIBLE], values, np.nan) if ELIGIBLE in rows.arrays else values
        return joined
