"""Measures what a monitor would make of a source's records."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_drift.arrays import Array, locate
from stream_drift.blocks import ID, TIME
from stream_drift.columns import NO_HASH, Table
from stream_drift.config import Monitor, Role
from stream_drift.frame import Frame
from stream_drift.setup.sample import SEARCH_SECONDS, Sample, searching
from stream_drift.summarise.origin import CLOCK_TOLERANCE
from stream_drift.summarise.progress import Progress
from stream_drift.summarise.rows import Selector
from stream_drift.timeline import FOREVER, NEVER, now

_IDS_SOUGHT = 2_000


@dataclass
class Measure:
    """Of the newest `records`. `delays` tells how far each row was behind its partition's progress."""

    records: int
    rows: Frame
    rejected: Counter[str]
    delays: Array
    rows_per_ms: float | None


class Match(NamedTuple):
    """`delays` has one entry for each id that was found. If the search was not `complete`, more may match."""

    sought: int
    delays: Array
    searched: int
    complete: bool

    @property
    def share(self) -> float:
        return len(self.delays) / self.sought


def measure(sample: Sample, selector: Selector) -> Measure:
    ends, clock = sample.ends(selector.source, selector.fields), now()
    rejected: Counter[str] = Counter()
    frames = []
    for table in ends.newest or [ends.oldest]:
        selection = selector.select(table, np.full(table.records, clock + CLOCK_TOLERANCE))
        rejected.update({reason: len(records) for reason, records in selection.rejected})
        frames.append(selection.rows)
    marks = [np.maximum(Progress().advance(rows[TIME], clock), rows[TIME]) for rows in frames if len(rows)]
    rows, records = Frame.concat(frames), sum(table.records for table in ends.newest)
    times = np.sort(np.concatenate([selector.select(ends.oldest).rows[TIME], rows[TIME]]))
    stray = len(times) // 200  # a few wrong clocks must not stretch the span
    span = int(times[-1 - stray] - times[stray]) if len(rows) else 0
    rate = len(rows) / records * (ends.records - 2 * stray) / span if span else None
    return Measure(records, rows, rejected, np.concatenate([rows[TIME][:0], *marks]) - rows[TIME], rate)


def identity_selector(monitor: Monitor, role: Role) -> Selector:
    """Reads only ids and times, which is many times quicker."""
    selector = Selector(monitor, role)
    selector.direct, selector.eligible = {TIME: selector.direct[TIME]}, {}
    selector.fields = list(dict.fromkeys([*selector.where, *selector.ids, selector.direct[TIME]]))
    return selector


def match(rows: Frame, sample: Sample, selector: Selector) -> Match:
    """Looks in a source for the ids of some rows, until all are found or time is up."""
    ids, firsts = np.unique(rows[ID], return_index=True)
    usable = np.flatnonzero(ids != NO_HASH)[:_IDS_SOUGHT]  # the order of hashes is a random one
    ids, times = ids[usable], rows[TIME][firsts[usable]]
    found_at, searched, began = np.full(len(ids), NEVER), 0, time.monotonic()
    for table in searching(sample, selector.source, selector.fields):
        _note_times(table, selector, ids, found_at)
        searched += table.records
        if (found_at != NEVER).all():
            break
    complete = not sample.topic or time.monotonic() < began + SEARCH_SECONDS
    return Match(max(len(ids), 1), (times - found_at)[found_at != NEVER], searched, complete)


def _note_times(table: Table, selector: Selector, ids: Array, found_at: Array) -> None:
    theirs = selector.select(table, np.full(table.records, FOREVER)).rows
    positions, found = locate(ids, theirs[ID])
    np.maximum.at(found_at, positions[found], theirs[TIME][found])
