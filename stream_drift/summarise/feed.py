"""One source of one monitor, from selected rows to parcels: lateness, windows and the count of every record."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from stream_drift.arrays import Array, groups
from stream_drift.blocks import TIME, Gap, Parcel, Piece, feature_prints
from stream_drift.codec import pack
from stream_drift.columns import Table
from stream_drift.config import Monitor, Role
from stream_drift.events import Rejection
from stream_drift.frame import Frame
from stream_drift.limits import REJECTIONS_PER_COMMIT
from stream_drift.summarise.origin import Origin
from stream_drift.summarise.progress import Progress
from stream_drift.summarise.rows import RECORD, Selector
from stream_drift.summarise.sketching import OFFSET, PARTITION, Sketcher, by_window
from stream_drift.timeline import NEVER

RAW_BYTES = 32 * 2**20  # rows worth reducing at once


@dataclass
class Ledger:
    """What became of the records since the last flush. `counts` has in, accepted, late, rejected and filtered."""

    counts: Counter[str] = field(default_factory=Counter)
    rejections: list[Rejection] = field(default_factory=list)
    active: set[int] = field(default_factory=set)
    gaps: list[Gap] = field(default_factory=list)


class Feed:
    """A source that is not `ordered`, as a file need not be, has no late rows."""

    def __init__(self, monitor: Monitor, role: Role, *, ordered: bool = True) -> None:
        self.monitor, self.role, self.ordered = monitor, role, ordered
        self.source = monitor.sources[role]
        self.selector = Selector(monitor, role)
        self.progress: dict[int, Progress] = defaultdict(Progress)
        self._sketcher = Sketcher(monitor)
        self._layout = {} if role == "outcomes" else feature_prints(monitor)
        self.discard()

    def discard(self) -> None:
        """Forget all since the last flush. The caller puts back the progress that it had."""
        self.ledger = Ledger()
        self.raw_bytes = self.reduced_bytes = 0
        self._frames: list[Frame] = []
        self._rejected: list[Frame] = []
        self._pieces: dict[int, list[Piece]] = defaultdict(list)

    def add(self, table: Table, origin: Origin) -> None:
        selection = self.selector.select(table, origin.latest_allowed)
        rows, counts = selection.rows, self.ledger.counts
        counts["in"] += selection.read
        counts["filtered"] += selection.filtered
        if len(rows):
            rows.arrays.update(_places(origin, rows.arrays.pop(RECORD)).arrays)
            self._frames.append(rows)
            self.raw_bytes += rows.nbytes
        for reason, records in selection.rejected:
            counts["rejected"] += len(records)
            self._rejected.append(_places(origin, records))
            for record in records[: max(0, REJECTIONS_PER_COMMIT - len(self.ledger.rejections))]:
                self.report(int(origin.partitions[record]), int(origin.offsets[record]), reason)

    def report(self, partition: int, offset: int, reason: str) -> None:
        monitor, topic = self.monitor.name, self.source.topic
        rejection = Rejection(monitor=monitor, topic=topic, partition=partition, offset=offset, reason=reason, total=0)
        self.ledger.rejections.append(rejection)

    def reduce(self, now: int) -> None:
        """Turn the rows held so far into pieces."""
        if not (self._frames or self._rejected):
            return
        nothing = np.empty(0, np.int64)
        rows = Frame.concat(self._frames or [Frame(dict.fromkeys((TIME, PARTITION, OFFSET), nothing))])
        rejected = Frame.concat(self._rejected or [Frame(dict.fromkeys((PARTITION, OFFSET), nothing))])
        self._frames, self._rejected, self.raw_bytes = [], [], 0
        on_time = np.ones(len(rows), bool)
        by_partition = dict(groups(rows[PARTITION]))
        for partition in sorted({*by_partition, *np.unique(rejected[PARTITION]).tolist()}):
            positions = by_partition.get(partition, nothing)
            refused = rejected[OFFSET][rejected[PARTITION] == partition]
            on_time[positions] = self._advance(partition, rows.only(TIME, OFFSET).take(positions), refused, now)
        rows = rows.take(on_time)
        self.ledger.counts["accepted"] += len(rows)
        self.ledger.counts["late"] += len(on_time) - len(rows)
        for window, positions in by_window(self.monitor.calendar, rows[TIME]):
            piece = self._sketcher.piece(self.role, rows.take(positions))
            self._pieces[window].append(piece)
            self.reduced_bytes += _size(piece)

    def _advance(self, partition: int, rows: Frame, refused: Array, now: int) -> Array | bool:
        """Move one partition's progress over its rows, and return which of them are on time."""
        progress, times = self.progress[partition], rows[TIME]
        last, mark = progress.last, progress.mark
        marks = progress.advance(times, now) if len(times) else times
        if len(refused):
            # A rejected record has no time to trust, so it counts where the row before it does.
            reached = np.append(max(last, mark), np.maximum(times, marks) if self.ordered else times)
            self._count("rejected", reached[np.searchsorted(rows[OFFSET], refused)])
        if not len(times):
            return True
        if progress.after_gap:
            since = next((time for time in (mark, last) if time != NEVER), 0)
            edges = since - self.monitor.grace, int(times[0]) + self.monitor.grace
            self.ledger.gaps.append(Gap(self.role, min(edges), max(edges)))
        progress.after_gap = False
        on_time = np.ones(len(times), bool)
        if self.ordered and self.role != "outcomes":
            behind = np.flatnonzero(times + self.monitor.grace < marks)
            for window, positions in by_window(self.monitor.calendar, times[behind]):
                suspects = behind[positions]
                on_time[suspects] = marks[suspects] < self.monitor.calendar.end(window) + self.monitor.grace
            self._count("late", marks[~on_time])
        if on_time.any():
            self.ledger.active.add(partition)
        return on_time

    def _count(self, fate: str, times: Array) -> None:
        timed = times[times != NEVER]
        tallies = {window: len(timed[positions]) for window, positions in by_window(self.monitor.calendar, timed)}
        for window, count in (tallies | {NEVER: len(times) - len(timed)}).items():
            if count:
                self._pieces[window].append(Piece(late=count) if fate == "late" else Piece(rejected=count))

    def flush(self, now: int) -> tuple[list[Parcel], Ledger]:
        self.reduce(now)
        parcels, calendar = [], self.monitor.calendar
        for window in sorted(self._pieces):
            piece = self._sketcher.merge(self.role, self._pieces.pop(window), keep_raw=True)
            piece.layout = self._layout
            span = (NEVER, NEVER) if window == NEVER else (calendar.start(window), calendar.end(window))
            parcels.append(Parcel(self.role, window, *span, piece.accepted, pack(piece)))
        ledger = self.ledger
        for rejection in ledger.rejections:
            rejection.total = ledger.counts["rejected"]
        self.discard()
        return parcels, ledger


def _places(origin: Origin, records: Array) -> Frame:
    return Frame({PARTITION: origin.partitions.take(records), OFFSET: origin.offsets.take(records)})


def _size(piece: Piece) -> int:
    size = sum(frame.nbytes for frame in (piece.rows, piece.raw) if frame)
    if summary := piece.summary:
        size += summary.sample.numbers.nbytes + sum(2 * grid.cells.nbytes for grid in summary.numbers.values())
        size += sum(80 * len(sketch.names) for sketch in summary.categories.values())
    return size
