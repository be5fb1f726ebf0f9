"""One monitor's judge: blocks in, events out, in order of stream time and never of arrival."""

from __future__ import annotations

import numpy as np
from msgspec import Struct, field

from stream_drift.blocks import ID, SCORES, VALUE, Accept, Adopt, Block, Gap, Piece, Silence, definition_print
from stream_drift.config import Config, Monitor, Role
from stream_drift.events import AnyEvent
from stream_drift.judge.alerts import Alerts
from stream_drift.judge.assessor import Assessor
from stream_drift.judge.closing import attach_features, lookup, one_row_per_id, prediction_rows
from stream_drift.judge.evidence import ClosedWindow, LabelStep
from stream_drift.judge.frontier import Frontier
from stream_drift.judge.join import Join
from stream_drift.judge.open_windows import OpenWindows, keep_smallest_ids
from stream_drift.judge.store import Store
from stream_drift.limits import JOIN_ROWS_PER_WINDOW
from stream_drift.sketches.summary import Summary
from stream_drift.summarise.sketching import Sketcher
from stream_drift.timeline import DAY, NEVER

_KEY = "clock"
_UNCOVERED_SHARE = 0.1


class _Clock(Struct):
    definition: str
    frontier: Frontier = field(default_factory=Frontier)
    next_window: int = NEVER
    next_step: int = NEVER
    gaps: list[Gap] = []
    windows_with_rows: int = 0
    empty_run: int = 0
    usual_reach: float = 0.0  # how far through the last window with rows its last row came


class Judge:
    """Call `receive` with what arrives, `step` until it returns False, and `save` before a commit.

    It is not `labelled` if it will be given no outcomes, which then do not count as having stopped.
    """

    def __init__(self, config: Config, monitor: Monitor, store: Store, *, labelled: bool = True) -> None:
        self.monitor, self._store, self._idle = monitor, store, config.idle
        self.events: list[AnyEvent] = []
        definition = definition_print(monitor)
        clock = store.get(_KEY, _Clock)
        if clock and clock.definition != definition:
            self.events += Alerts(config, monitor.name, store).resolve_all("was redefined")
            store.clear()
            clock = _Clock(definition, Frontier(clock.frontier.reports))
        if not monitor.outcomes:
            store.clear("join/")
        self._clock = clock or _Clock(definition)
        self._open = {role: OpenWindows(monitor, role, store) for role in monitor.sources}
        self.join = Join(monitor, store) if monitor.outcomes and labelled else None
        self.assessor = Assessor(config, monitor, store)
        self._empty = Sketcher(monitor).empty_summary()
        # Longer than any weekly closure, yet a stray date cannot cost years of empty windows.
        self._longest_empty_run = min(max(8 * DAY // monitor.window, 8), 1_000)
        self._news = True
        self._clock.frontier.update(monitor, self._idle)

    @property
    def scored_to(self) -> int:
        """The end of the last scored window, or NEVER."""
        return NEVER if self._clock.next_window == NEVER else self.monitor.calendar.start(self._clock.next_window)

    def save(self) -> None:
        self._store.put(_KEY, self._clock)
        if self.assessor.unsaved:
            self.assessor.save()
            if self.join:
                self.join.save()

    def receive(self, message: Block | Accept | Silence | Adopt) -> None:
        if isinstance(message, Block):
            self._take_block(message)
        elif isinstance(message, Accept):
            self.events += self.assessor.accept(message.feature)
        elif isinstance(message, Silence):
            self.events += self.assessor.silence(message, self._clock.frontier.latest("predictions"))
        elif message.definition == self._clock.definition:
            self.assessor.adopt(message.state)

    def _take_block(self, block: Block) -> None:
        clock, sources = self._clock, self.monitor.sources
        clock.gaps += block.gaps
        for parcel in block.parcels:
            if parcel.role not in sources:
                continue
            if block.definition == clock.definition:
                self._open[parcel.role].add(parcel)
            elif parcel.rows:
                clock.gaps.append(Gap(parcel.role, parcel.start, parcel.end - 1))
        for report in block.reports:
            if report.role in sources and report.topic == sources[report.role].topic:
                clock.frontier.hear(report)
        clock.frontier.update(self.monitor, self._idle)
        self._news = True

    def step(self) -> bool:
        """Do the next piece of work in stream time, if there is any."""
        clock, reach = self._clock, self._clock.frontier.reach
        index = self._next_window()
        if index is not None and index <= reach.predictions:
            self._assess(self._close(index), index)
        elif index is None and self.join and NEVER < clock.next_step <= reach.outcomes:
            # The predictions have stopped, but their labels are still due.
            ahead = self._open["outcomes"].first_with_rows(clock.next_step)
            far = ahead is not None and ahead - clock.next_step > self._longest_empty_run
            self._assess(None, min(ahead, reach.outcomes) if far and ahead else clock.next_step)
        else:
            if self._news:
                self._news = False
                self._while_idle()
            return False
        return True

    def _next_window(self) -> int | None:
        """The next window to close, unless no rows wait in it or after it."""
        clock, predictions = self._clock, self._open["predictions"]
        index = predictions.first_with_rows(clock.next_window)
        if index is None or clock.next_window == NEVER or clock.empty_run >= self._longest_empty_run:
            return index
        stray_start = clock.windows_with_rows == 1 and index - clock.next_window > self._longest_empty_run
        return index if stray_start else clock.next_window

    def _merged(self, role: Role, index: int) -> Piece:
        """One window's piece. Rows that came for a window already closed count as late in this one."""
        pieces = [
            piece if window == index else Piece(rejected=piece.rejected, late=piece.late + piece.accepted)
            for window, piece in self._open[role].take_through(index)
        ]
        return Piece.merge(pieces)

    def _close(self, index: int) -> ClosedWindow:
        monitor, clock = self.monitor, self._clock
        start, end = monitor.calendar.start(index), monitor.calendar.end(index)
        piece = self._merged("predictions", index)
        keep_smallest_ids(piece, self.join.room() if self.join else JOIN_ROWS_PER_WINDOW)
        summary = piece.summary or self._empty
        rows = one_row_per_id(piece.rows) if piece.rows and VALUE in piece.rows.arrays else None
        piece.rows = None  # the largest thing in memory
        if "features" in self._open:
            features = self._merged("features", index)
            piece = Piece.merge([piece, Piece(rejected=features.rejected, late=features.late, mixed=features.mixed)])
            if summary.rows:
                attach_features(monitor, summary, rows, features)
        scored = rows.take(np.isfinite(rows[VALUE])) if rows else None
        in_gap = any(gap.role != "outcomes" and gap.first < end and start <= gap.last for gap in clock.gaps)
        window = ClosedWindow(
            index=index,
            start=start,
            end=end,
            summary=summary,
            rejected=piece.rejected,
            late=piece.late,
            partial=piece.mixed or in_gap or self._is_cut_short(summary, start, end),
            special=monitor.is_special(start, end),
            version=summary.versions.commonest(),
            predictions=prediction_rows(monitor, scored) if scored else None,
            sample_scores=lookup(rows, rows[SCORES], summary.sample.keys) if rows and SCORES in rows.arrays else None,
        )
        if self.join and rows and scored is not None:
            self.join.add(window, scored, rows[ID][~np.isfinite(rows[VALUE])], piece.ceiling)
        clock.next_window, clock.empty_run = index + 1, 0 if summary.rows else clock.empty_run + 1
        if summary.rows:
            clock.windows_with_rows += 1
            clock.usual_reach = (summary.last - start) / (end - start)
        return window

    def _is_cut_short(self, summary: Summary, start: int, end: int) -> bool:
        """Whether the input began or ended inside this window."""
        clock, frontier = self._clock, self._clock.frontier
        if not summary.rows:
            return False
        tolerance = max(_UNCOVERED_SHARE, 3 / summary.rows)
        if not clock.windows_with_rows:
            return (summary.first - start) / (end - start) > tolerance
        # Rows that were read as they happened did not end early: the traffic did.
        live = frontier.active_at("predictions") <= end + self.monitor.grace + self._idle
        is_last = frontier.latest("predictions") < end
        return is_last and not live and clock.usual_reach - (summary.last - start) / (end - start) > tolerance

    def _assess(self, window: ClosedWindow | None, index: int) -> None:
        step = self._join(self.join, index) if self.join else None
        self.events += self.assessor.assess(window, step, self.join.waiting if self.join else {})
        if self.join and step:
            self.join.drop_final(step.cohorts)
        if window:
            self._clock.gaps = [gap for gap in self._clock.gaps if gap.last >= window.end]
        self._news = True

    def _join(self, join: Join, index: int) -> LabelStep:
        clock, calendar = self._clock, self.monitor.calendar
        repeated, outcomes, unmatched, rejected = index < clock.next_step, 0, 0, 0
        clock.next_step = max(clock.next_step, index + 1)
        for _, piece in self._open["outcomes"].take_through(clock.next_step - 1):
            outcomes, rejected = outcomes + len(piece.rows or ()), rejected + piece.rejected
            unmatched += join.match(clock.next_step - 1, piece)
        for gap in clock.gaps:
            if gap.role == "outcomes" and gap.first < calendar.end(index):
                join.distrust(calendar.window_at(gap.first), calendar.window_at(gap.last))
        start, end = calendar.start(index), calendar.end(index)
        special = self.monitor.is_special(start, end)
        unmatched, cohorts = join.lasting(unmatched), join.ripen(index)
        return LabelStep(index, start, end, special, outcomes, unmatched, rejected, join.latest, cohorts, repeated)

    def _while_idle(self) -> None:
        """With nothing left to close: count the last labels, and let the wall clock say that traffic has stopped."""
        clock, frontier, calendar = self._clock, self._clock.frontier, self.monitor.calendar
        latest, idle_at = frontier.latest("predictions"), frontier.idle_at("predictions")
        if NEVER in (latest, idle_at, clock.next_window):
            return
        last = clock.next_step - 1
        at_rest = self._next_window() is None and frontier.idle_at(*self.monitor.sources) != NEVER
        all_joined = at_rest and self.join and frontier.latest("outcomes") < calendar.end(last)
        if self.join and all_joined and (cohorts := self.join.unreported(last)):
            span = calendar.start(last), calendar.end(last)
            step = LabelStep(last, *span, False, 0, 0, 0, self.join.latest, cohorts, repeated=True)
            self.events += self.assessor.score_cohorts(step, self.join.waiting)
        if silent := idle_at - frontier.active_at("predictions"):
            self.events += self.assessor.notice_silence(latest, latest + silent)
