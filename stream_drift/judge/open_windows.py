"""The pieces of windows that are not yet closed. They wait in the store, so a long catch-up spills to disk."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_drift import limits
from stream_drift.blocks import ID, SEGMENT, Parcel, Piece, feature_prints
from stream_drift.config import Monitor, Role
from stream_drift.errors import StateError
from stream_drift.judge.store import Store
from stream_drift.summarise.sketching import Sketcher

_PREFIX = "open/"
_FAN_IN = 16
_OUTCOMES_AT_ONCE = 1_000_000


class _Filed(NamedTuple):
    generation: int  # how many times its rows have been merged
    number: int
    rows: int


def keep_smallest_ids(piece: Piece, most: int) -> None:
    """Cut the join rows down to a uniform sample, which is the same however the rows were split."""
    if piece.rows:
        ids = piece.rows[ID]
        if len(ids) > most:
            highest = int(np.partition(ids, most - 1)[most - 1])
            piece.ceiling = highest if piece.ceiling is None else min(piece.ceiling, highest)
        if piece.ceiling is not None:
            piece.rows = piece.rows.take(ids <= np.uint64(piece.ceiling))


class OpenWindows:
    """The open windows of one source."""

    def __init__(self, monitor: Monitor, role: Role, store: Store) -> None:
        self._monitor, self._role, self._store = monitor, role, store
        self._prefix = f"{_PREFIX}{role}/"
        self._layout, self._sketcher = feature_prints(monitor), Sketcher(monitor)
        self._filed: dict[int, list[_Filed]] = {}
        for key in store.keys(self._prefix):
            window, *filed = map(int, key.removeprefix(self._prefix).split("/"))
            self._filed.setdefault(window, []).append(_Filed(*filed))
        self._order = sorted(self._filed)

    def _key(self, window: int, filed: _Filed) -> str:
        return self._prefix + "/".join(map(str, (window, *filed)))

    def add(self, parcel: Parcel) -> None:
        window = parcel.window
        if window not in self._filed:
            if len(self._filed) >= limits.OPEN_WINDOWS:
                raise StateError(
                    f"Monitor {self._monitor.name} has over {limits.OPEN_WINDOWS:,} windows open. "
                    "Check its `time` field, or lengthen `window`."
                )
            bisect.insort(self._order, window)
        self._store.put_packed(self._file(window, 0, parcel.rows), parcel.piece)
        generation = 0
        while len(peers := [f for f in self._filed[window] if self._mergeable(f, generation)]) >= _FAN_IN:
            generation += 1
            self._compact(window, peers, generation)
        too_many = sum(filed.rows for filed in self._filed[window]) > 1.5 * limits.JOIN_ROWS_PER_WINDOW
        if too_many and self._role != "outcomes":
            self._compact(window, list(self._filed[window]), generation + 1)

    def _mergeable(self, filed: _Filed, generation: int) -> bool:
        # Outcomes are never sampled, so their pieces must stay small enough to join one at a time.
        return filed.generation == generation and (self._role != "outcomes" or filed.rows < _OUTCOMES_AT_ONCE / _FAN_IN)

    def _file(self, window: int, generation: int, rows: int) -> str:
        pieces = self._filed.setdefault(window, [])
        pieces.append(_Filed(generation, max((filed.number for filed in pieces), default=0) + 1, rows))
        return self._key(window, pieces[-1])

    def _compact(self, window: int, pieces: list[_Filed], generation: int) -> None:
        merged = self._merge(window, pieces, keep_raw=True)
        keep_smallest_ids(merged, limits.JOIN_ROWS_PER_WINDOW)
        rows = len(merged.rows) if merged.rows else min(1, merged.accepted)
        self._store.put(self._file(window, generation, rows), merged)

    def _merge(self, window: int, pieces: list[_Filed], *, keep_raw: bool) -> Piece:
        opened = []
        for filed in pieces:
            opened.append(self._conform(self._store.read(self._key(window, filed), Piece)))
            self._store.delete(self._key(window, filed))
            self._filed[window].remove(filed)
        return self._sketcher.merge(self._role, opened, keep_raw=keep_raw)

    def _conform(self, piece: Piece) -> Piece:
        """Recast a piece from another config: features that it lacks, or defined otherwise, are left empty."""
        if piece.raw and piece.layout != self._layout:
            unjoinable = self._monitor.outcomes and ID not in piece.raw.arrays  # they would all count as unlabelled
            piece = self._sketcher.merge(self._role, [piece], keep_raw=False)
            piece.rows = None if unjoinable else piece.rows
        if piece.summary and piece.layout != self._layout:
            same = {name for name, mark in self._layout.items() if piece.layout.get(name) == mark}
            old, new = piece.summary, self._sketcher.empty_summary()
            old.numbers = {name: old.numbers[name] if name in same else no for name, no in new.numbers.items()}
            old.categories = {name: old.categories[name] if name in same else no for name, no in new.categories.items()}
            old.segments = {n: old.segments[n] if SEGMENT + n in same else no for n, no in new.segments.items()}
            numeric, categorical = new.sample.numeric, new.sample.categorical
            kept = [n for n in categorical if n in same or (n not in new.categories and SEGMENT + n in same)]
            old.sample = old.sample.with_columns([n for n in numeric if n in same], kept)
            old.sample = old.sample.with_columns(numeric, categorical)
            if piece.rows:
                piece.rows.texts = {name: text for name, text in piece.rows.texts.items() if name in same}
            piece.mixed = True
        piece.layout = self._layout
        return piece

    def first_with_rows(self, start: int) -> int | None:
        """The first window from `start` on that holds accepted rows."""
        for position in range(bisect.bisect_left(self._order, start), len(self._order)):
            if any(filed.rows for filed in self._filed[self._order[position]]):
                return self._order[position]
        return None

    def take_through(self, last: int) -> Iterator[tuple[int, Piece]]:
        """Remove and give every window up to `last`. A window of very many outcomes comes as several pieces."""
        while self._order and self._order[0] <= last:
            window = self._order.pop(0)
            while waiting := self._filed[window]:
                count = len(waiting)
                if self._role == "outcomes":
                    count = max(1, int(np.searchsorted(np.cumsum([f.rows for f in waiting]), _OUTCOMES_AT_ONCE)))
                yield window, self._merge(window, waiting[:count], keep_raw=False)
            del self._filed[window]
