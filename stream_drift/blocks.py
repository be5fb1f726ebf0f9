"""What reaches the judge: blocks from the summarise stage, and operators' commands."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from stream_drift.config import Monitor, Role
from stream_drift.frame import Frame
from stream_drift.sketches.summary import Summary
from stream_drift.timeline import NEVER

# The columns of join rows. A segment's column is SEGMENT + its name.
ID, TIME, VALUE, SCORES, DEDUPE, CHANGE, SEGMENT = "id", "time", "value", "scores", "dedupe", "change", "segment:"


class Piece(Struct, kw_only=True, eq=False):
    """Some of one window's rows from one source. `layout` is the `feature_prints` that it was summarised under.

    While they are so few that a summary would save little, they are `raw`, and there is no `summary` or `rows`.
    """

    layout: dict[str, str] = {}
    summary: Summary | None = None
    rows: Frame | None = None
    raw: Frame | None = None
    ceiling: int | None = None  # if set, rows whose id hashes higher than this were left out to keep within budget
    mixed: bool = False  # some rows were summarised under another layout
    rejected: int = 0
    late: int = 0

    @property
    def accepted(self) -> int:
        return self.summary.rows if self.summary else len(self.rows or self.raw or ())

    @classmethod
    def merge(cls, pieces: Sequence[Piece]) -> Piece:
        """The pieces must share a layout. Raw rows are left out: `Sketcher.merge` sees to those."""
        summaries = [piece.summary for piece in pieces if piece.summary]
        frames = [piece.rows for piece in pieces if piece.rows]
        return cls(
            layout=pieces[0].layout if pieces else {},
            summary=Summary.merge(summaries) if summaries else None,
            rows=Frame.concat(frames) if frames else None,
            ceiling=min((piece.ceiling for piece in pieces if piece.ceiling is not None), default=None),
            mixed=any(piece.mixed for piece in pieces),
            rejected=sum(piece.rejected for piece in pieces),
            late=sum(piece.late for piece in pieces),
        )


class Parcel(Struct):
    """A packed Piece, which the judge can file without opening it. `rows` counts the accepted rows behind it."""

    role: Role
    window: int
    start: int
    end: int
    rows: int
    piece: bytearray


class Report(Struct, kw_only=True):
    """How far one source partition has come for one monitor.

    `progress` and `latest` are event times. `active_at` is when, by the wall clock, it last gave a row, and
    `idle_at` is when it was last seen caught up and idle, or NEVER if it is not idle.
    """

    role: Role
    topic: str
    partition: int
    partitions: int
    progress: int
    latest: int
    active_at: int
    idle_at: int = NEVER


class Gap(Struct):
    """Event times, both included, between which some records of a source were never read."""

    role: Role
    first: int
    last: int


class Addressed(Struct, tag=True, kw_only=True):
    monitor: str


class Block(Addressed, kw_only=True):
    """Part of a flush for one monitor. The reports speak for this block and the ones before it."""

    definition: str
    parcels: list[Parcel] = []
    reports: list[Report] = []
    gaps: list[Gap] = []


class Accept(Addressed, kw_only=True):
    """Make the present the new normal, for one feature or for all."""

    feature: str | None = None


class Silence(Addressed, kw_only=True):
    feature: str
    duration: int
    sent_at: int


class Retire(Addressed, kw_only=True):
    pass


class Adopt(Addressed, kw_only=True):
    """Replace what the monitor has learned with what a backtest of its history learned."""

    definition: str
    state: dict[str, bytes]


JudgeInput = Block | Accept | Silence | Retire | Adopt


def _fingerprint(*parts: object) -> str:
    return xxh3_64_hexdigest(msgspec.json.encode(parts, order="sorted"))


def definition_print(monitor: Monitor) -> str:
    """Changes when old windows stop being comparable with new ones."""
    return _fingerprint(int(monitor.window), monitor.timezone, monitor.task, monitor.classes)


def feature_prints(monitor: Monitor) -> dict[str, str]:
    """For each watched feature and each segment, a print that changes when its old values stop being comparable."""
    prints = {name: _fingerprint(f.type, f.path, monitor.is_redacted(name)) for name, f in monitor.watched.items()}
    segments = {name: _fingerprint(monitor.path_of(name), monitor.is_redacted(name)) for name in monitor.segments}
    joins = {SEGMENT: _fingerprint(monitor.outcomes is None, monitor.predictions.features_from is None)}
    return prints | {SEGMENT + name: mark for name, mark in segments.items()} | joins
