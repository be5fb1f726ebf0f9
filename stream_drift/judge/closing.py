"""Puts a window's merged pieces into their final form."""

from __future__ import annotations

import numpy as np
from msgspec import structs

from stream_drift.arrays import Array, locate, run_lengths, run_starts
from stream_drift.blocks import ID, SCORES, SEGMENT, TIME, VALUE, Piece
from stream_drift.columns import Coded
from stream_drift.config import Monitor
from stream_drift.frame import Frame
from stream_drift.judge.evidence import PredictionRows
from stream_drift.limits import SEGMENT_VALUES
from stream_drift.sketches.summary import Summary

_UNPAIRED_SHARE = 0.1  # pairs that straddle a window's edge never amount to this much


def one_row_per_id(rows: Frame) -> Frame:
    """In order of id. Of repeated ids the earliest stays, and of those the least value."""
    rows = Frame(rows.arrays, {name: _canonical(text) for name, text in rows.texts.items()})
    order = np.argsort(rows[ID])
    starts = run_starts(rows[ID].take(order))
    if len(starts) < len(order):
        sizes = run_lengths(starts, len(order))
        tied = np.repeat(sizes > 1, sizes)
        repeats = rows.take(order[tied])
        details = [text.codes for text in repeats.texts.values()]
        details += [*repeats[SCORES].T] if SCORES in repeats.arrays else []
        details += repeats.only(VALUE, TIME, ID).arrays.values()
        order[tied] = order[tied][np.lexsort(details)]
        order = order[starts]
    return rows.take(order)


def _canonical(column: Coded) -> Coded:
    """The commonest values, each listed once and in order of name. Rows with any other value count as missing."""
    totals: dict[str, int] = {}
    counts = np.bincount(column.codes + 1, minlength=len(column.names) + 1)[1:]
    for name, count in zip(column.names, counts.tolist(), strict=True):
        if count:
            totals[name] = totals.get(name, 0) + count
    names = sorted(totals)
    if len(names) > SEGMENT_VALUES:
        names = sorted(sorted(names, key=totals.__getitem__, reverse=True)[:SEGMENT_VALUES])
    codes = {name: code for code, name in enumerate(names)}
    return Coded(column.spread(np.array([codes.get(name, -1) for name in column.names], np.int32), -1), names)


def prediction_rows(monitor: Monitor, rows: Frame) -> PredictionRows:
    nothing = Coded(np.full(len(rows), -1, np.int32), [])
    segments = {name: rows.texts.get(SEGMENT + name, nothing) for name in monitor.segments}
    return PredictionRows(rows[VALUE], segments, rows.arrays.get(SCORES))


def lookup(rows: Frame, column: Array, ids: Array) -> Array:
    """A column's values for these ids, and NaN for an id that the rows lack."""
    positions, found = locate(rows[ID], ids)
    values = np.full((len(ids), *column.shape[1:]), np.nan)
    values[found] = column[positions[found]]
    return values


def attach_features(monitor: Monitor, summary: Summary, rows: Frame | None, features: Piece) -> None:
    """Fill in the features and segments that another topic carries."""
    source = features.summary or summary
    for name in monitor.features:
        sketches, theirs = (
            (summary.numbers, source.numbers) if name in summary.numbers else (summary.categories, source.categories)
        )
        sketch = theirs[name]
        unpaired = summary.rows - sketch.total
        if unpaired > _UNPAIRED_SHARE * summary.rows:
            sketch = structs.replace(sketch, missing=sketch.missing + unpaired)
        sketches[name] = sketch  # type: ignore[assignment]
    summary.segments |= {name: sketch for name, sketch in source.segments.items() if name in monitor.features}
    # Both samples hold the smallest id hashes, so they are nearly the same rows.
    positions, found = locate(summary.sample.keys, source.sample.keys)
    ours, sample = summary.sample[positions[found]], source.sample[found]
    sample.numbers = np.where(np.isnan(sample.numbers), ours.numbers, sample.numbers)
    sample.categories = np.maximum(sample.categories, ours.categories)
    summary.sample = sample
    if rows and features.rows:
        inputs = one_row_per_id(features.rows)
        positions, found = locate(inputs[ID], rows[ID])
        for name, text in inputs.texts.items():
            rows.texts[name] = Coded(np.where(found, text.codes[positions], -1).astype(np.int32), text.names)
