"""Signals that no single feature shows: rank correlations, and the prediction within each segment."""

from __future__ import annotations

from itertools import combinations

import numpy as np
from msgspec import Struct

from stream_drift.arrays import Array
from stream_drift.columns import class_codes
from stream_drift.config.monitor import PREDICTION, Monitor
from stream_drift.judge.evidence import PredictionRows
from stream_drift.judge.inputs.rulers import Cuts, Ruler
from stream_drift.judge.learning import Signal
from stream_drift.judge.ranks import centred_ranks
from stream_drift.limits import COMMON_ROWS, COMMON_SHARE
from stream_drift.sketches.categories import Categories, is_common
from stream_drift.sketches.rows import RowSample
from stream_drift.sketches.summary import Summary

CORRELATED_FEATURES = 32
SEGMENT_SLOTS = 24
SEGMENT_MARKS = [4, 8, 12]  # of a numeric prediction: its 10th, 50th and 90th percentiles

_CORRELATED_ROWS, _FEWEST_ROWS = 1_024, 10
_CORRELATION_FLOOR, _SEGMENT_FLOOR, _LEAST_SHARE, _LEAST_CORRELATION = 0.05, 0.05, 0.06, 0.2


class Correlations:
    """Spearman's correlation of each pair among the first numeric features and the prediction, on Fisher's scale."""

    def __init__(self, monitor: Monitor) -> None:
        numeric = [name for name, f in monitor.watched.items() if f.type == "numeric" and name not in monitor.ignore]
        self._names = list(dict.fromkeys([*numeric[: CORRELATED_FEATURES - 1], *numeric[-1:]]))
        self.pairs = list(combinations(self._names, 2))
        self._cells = np.triu_indices(len(self._names), 1)

    def signals(self) -> list[Signal]:
        return [
            Signal(name := f"pair:{sorted(pair)}", name, _CORRELATION_FLOOR, least=_LEAST_CORRELATION)
            for pair in self.pairs
        ]

    def involving(self, names: set[str]) -> Array:
        chosen = np.array([name in names for name in self._names], bool)
        return np.asarray(chosen[self._cells[0]] | chosen[self._cells[1]])

    def measure(self, sample: RowSample) -> tuple[Array, Array]:
        """The values, and the rows that each rests on."""
        if not self.pairs or len(sample) < _FEWEST_ROWS:
            return np.full(len(self.pairs), np.nan), np.zeros(len(self.pairs))
        lines = sample.numbers[[sample.numeric.index(name) for name in self._names], :_CORRELATED_ROWS]
        ranks, finite = centred_ranks(lines), np.isfinite(lines).astype(float)
        # Each pair is scaled by the rows that have both, so that missing values do not read as a weaker tie.
        squares, rows = (ranks * ranks) @ finite.T, (finite @ finite.T)[self._cells]
        scale = np.sqrt(squares * squares.T)[self._cells]
        usable = (scale > 1e-9) & (rows >= _FEWEST_ROWS)
        correlations = (ranks @ ranks.T)[self._cells] / np.where(usable, scale, np.nan)
        return np.arctanh(np.minimum(np.maximum(correlations, -0.98), 0.98)), np.maximum(rows - 3, 0)


class SegmentValues(Struct):
    """The values of one field that are `judged`, and the rows that others have had among the last so many `rows`."""

    judged: list[str] = []
    waiting: dict[str, int] = {}
    rows: int = 0

    def admit(self, sketch: Categories) -> None:
        if len(self.judged) == SEGMENT_SLOTS:
            return
        self.rows += sketch.present
        for position in np.argsort(-sketch.counts, kind="stable")[:SEGMENT_SLOTS].tolist():
            if (value := sketch.names[position]) not in self.judged:
                self.waiting[value] = self.waiting.get(value, 0) + int(sketch.counts[position])
                if is_common(self.waiting[value], self.rows) and len(self.judged) < SEGMENT_SLOTS:
                    self.judged.append(value)
        if self.rows > 2 * COMMON_ROWS / COMMON_SHARE:  # whatever is common has had its chance
            self.waiting, self.rows = {}, 0


class Segments:
    """Three shares of the prediction within each of a segment's first common values, which `values` lists."""

    def __init__(self, monitor: Monitor, values: dict[str, SegmentValues]) -> None:
        self.fields = monitor.segments if PREDICTION in monitor.watched else []
        self.values = values
        for field in self.fields:
            values.setdefault(field, SegmentValues())

    def signals(self) -> list[Signal]:
        return [
            Signal(f"{mark}:{slot}:{field}", group, _SEGMENT_FLOOR, True, 0, _LEAST_SHARE, group)
            for field in self.fields
            for slot in range(SEGMENT_SLOTS)
            for group in [f"segment:{slot}:{field}"]
            for mark in range(len(SEGMENT_MARKS))
        ]

    def place(self, position: int) -> tuple[str, str, int]:
        """A signal's field, value and mark."""
        field, slot, mark = map(int, np.unravel_index(position, (len(self.fields), SEGMENT_SLOTS, len(SEGMENT_MARKS))))
        return self.fields[field], self.values[self.fields[field]].judged[slot], mark

    def rest_on(self, marks: Array, numeric: bool) -> Array:
        """The signals that are read at any of these marks of the prediction."""
        used = marks[SEGMENT_MARKS] if numeric else marks[: len(SEGMENT_MARKS)]
        return np.tile(used, len(self.fields) * SEGMENT_SLOTS)

    def admit(self, summary: Summary) -> None:
        for field in self.fields:
            self.values[field].admit(summary.segments[field])

    def measure(self, rows: PredictionRows | None, ruler: Ruler | None) -> tuple[Array, Array]:
        """The shares, and the rows that each is a share of."""
        marks = len(SEGMENT_MARKS)
        counts = np.zeros((len(self.fields), SEGMENT_SLOTS, marks + 1))
        if rows and ruler and self.fields:
            if isinstance(ruler, Cuts):
                above = [rows.prediction > point for point in ruler.points[SEGMENT_MARKS]]
                bins = np.sum(above, axis=0, dtype=np.int8)
            else:
                bins = np.select(
                    [rows.prediction == code for code in class_codes(ruler.hashes[:marks])], range(marks), marks
                )
            for line, field in enumerate(self.fields):
                column, slots = (
                    rows.segments[field],
                    {value: slot for slot, value in enumerate(self.values[field].judged)},
                )
                cells = np.array([slots.get(name, SEGMENT_SLOTS) for name in column.names], int) * (marks + 1)
                cells = column.spread(cells, SEGMENT_SLOTS * (marks + 1)) + bins
                tally = np.bincount(cells, np.isfinite(rows.prediction), (SEGMENT_SLOTS + 1) * (marks + 1))
                counts[line] = tally.reshape(-1, marks + 1)[:SEGMENT_SLOTS]
        totals = np.repeat(counts.sum(axis=2), marks)
        held = np.cumsum(counts, axis=2) if isinstance(ruler, Cuts) else counts
        return held[..., :marks].ravel() / np.where(totals > 0, totals, np.nan), totals
