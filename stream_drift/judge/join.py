"""Joins outcomes to the closed windows that wait for them, and gives each window's labels as they come of age."""

from __future__ import annotations

from functools import cache, partial

import numpy as np
from msgspec import Struct

from stream_drift.arrays import Array, run_lengths, run_starts
from stream_drift.blocks import ID, SCORES, TIME, Piece
from stream_drift.config import Monitor
from stream_drift.frame import Frame
from stream_drift.judge.closing import lookup, prediction_rows
from stream_drift.judge.evidence import ClosedWindow, Cohort, LabelledSample
from stream_drift.judge.labels import ROW, settle
from stream_drift.judge.runs import KEY, Runs
from stream_drift.judge.store import Store
from stream_drift.limits import JOIN_ROWS_PER_WINDOW
from stream_drift.sketches.rows import RowSample
from stream_drift.summarise.values import label_values
from stream_drift.timeline import DAY, NEVER, WEEK

_ROW_BITS = 24  # a prediction's address is its window, then its row
_NO_ROW = 2**_ROW_BITS - 1
_EVERY_ID = 2**64 - 1
_ADDRESS = "address"
_SAMPLED_ROWS, _FEWEST_SAMPLED_ROWS = 200_000, 64


class _Stored(Struct):
    """A closed window. `unscored` has the ids that can get no label."""

    rows: Frame
    unscored: Array
    sample: RowSample


class Waiting(Struct, array_like=True):
    """A closed window's standing. `heard` counts its outcomes, and `used` those that `labelled` rests on."""

    rows: int
    ceiling: int
    partial: bool
    version: str | None
    age: int = -1
    heard: int = 0
    used: int = 0
    labelled: int = 0

    @property
    def sampled(self) -> float:
        return (self.ceiling + 1) / 2**64


class _State(Struct):
    waiting: dict[int, Waiting] = {}
    latest: int = NEVER
    # Fading counts of outcomes that found no prediction at first, and of those that found one later.
    strays: float = 0.0
    rescued: float = 0.0


class Join:
    """Three sets of runs: ids to addresses, outcomes by address, and outcomes that came before their prediction."""

    def __init__(self, monitor: Monitor, store: Store) -> None:
        assert monitor.outcomes
        self._monitor, self._outcomes, self._store = monitor, monitor.outcomes, store
        self._state = store.get("join/state", _State) or _State()
        self.waiting = self._state.waiting
        self._index = Runs(store, "join/index", durable=False)
        self._matched = Runs(store, "join/matched", durable=True)
        self._early = Runs(store, "join/early", durable=True)
        horizon, window = self._outcomes.horizon, monitor.window
        self._final_age = horizon // window + 1
        self._ages = sorted({2**power - 1 for power in range(self._final_age.bit_length())} | {self._final_age - 1})
        self._patience = -(-min(horizon, DAY) // window)
        self._give_up_age = self._final_age + -(-max(horizon, WEEK) // window)
        self._due: dict[int, set[int]] = {}
        self._pending = sum(waiting.rows for waiting in self.waiting.values())
        for index in self.waiting:
            self._schedule(index)
            self._index_ids(index, store.read(f"join/window/{index}", _Stored))

    @property
    def latest(self) -> int:
        return self._state.latest

    @property
    def pending(self) -> int:
        return self._pending

    def room(self) -> int:
        """How many rows the next window may keep."""
        budget = self._outcomes.max_pending
        return min(JOIN_ROWS_PER_WINDOW, max(1, budget // (self._final_age + 1), (budget - self._pending) // 2))

    def save(self) -> None:
        self._store.put("join/state", self._state)

    def add(self, window: ClosedWindow, rows: Frame, unscored: Array, ceiling: int | None) -> None:
        """`rows` must be in order of id."""
        kept = max(_FEWEST_SAMPLED_ROWS, _SAMPLED_ROWS // self._final_age)
        stored = _Stored(rows, unscored, window.summary.sample[:kept])
        self._store.put(f"join/window/{window.index}", stored)
        self.waiting[window.index] = Waiting(len(rows), ceiling or _EVERY_ID, window.partial, window.version)
        self._pending += len(rows)
        self._schedule(window.index)
        self._index_ids(window.index, stored)
        fading = 0.5 ** (1 / (7 * self._patience))
        self._state.strays, self._state.rescued = fading * self._state.strays, fading * self._state.rescued
        if early := self._early.matching(rows[ID]):
            self._state.rescued += len(early)
            self._file(window.index, early, (window.index << _ROW_BITS) + np.searchsorted(rows[ID], early[KEY]))
        self._early.drop_before(window.index + 1 - self._patience)

    def _index_ids(self, index: int, stored: _Stored) -> None:
        base = index << _ROW_BITS
        ids = Frame({KEY: stored.rows[ID], _ADDRESS: np.arange(base, base + len(stored.rows))})
        if len(stored.unscored):
            nowhere = np.full(len(stored.unscored), base + _NO_ROW)
            ids = Frame.concat([ids, Frame({KEY: stored.unscored, _ADDRESS: nowhere})])
            ids = ids.take(np.argsort(ids[KEY], kind="stable"))
        self._index.add(index, ids)

    def match(self, step: int, piece: Piece) -> int:
        """File outcomes under the latest prediction with their id, and return how many have none."""
        if not piece.rows:
            return 0
        outcomes = piece.rows.take(np.argsort(piece.rows[ID]))
        ids = outcomes.arrays[KEY] = outcomes.arrays.pop(ID)
        self._state.latest = max(self.latest, int(outcomes[TIME].max()))
        addresses = self._index.latest(ids, _ADDRESS, NEVER)
        known = addresses >= next(iter(self.waiting), step + 1) << _ROW_BITS
        scored = known & (addresses & _NO_ROW != _NO_ROW)
        self._file(step, outcomes.take(scored), addresses[scored])
        if known.all():
            return 0
        strays = outcomes.take(~known)
        self._early.add(step, strays)
        self._early.drop_before(NEVER, self._outcomes.max_pending)
        lowest = min((waiting.ceiling for waiting in self.waiting.values()), default=_EVERY_ID)
        sampled = int(np.count_nonzero(strays[KEY] <= np.uint64(lowest)))
        return min(len(outcomes), round(sampled * 2**64 / (lowest + 1)))

    def lasting(self, strays: int) -> int:
        """How many of one step's unmatched outcomes will stay so, since some feeds run ahead of the predictions."""
        state = self._state
        share = max(0.0, 1 - state.rescued / state.strays) if state.strays else 1.0
        state.strays += strays
        return round(share * strays)

    def _file(self, step: int, outcomes: Frame, addresses: Array) -> None:
        outcomes.arrays[KEY] = addresses
        outcomes = outcomes.take(np.argsort(addresses))
        self._matched.add(step, outcomes)
        windows = outcomes[KEY] >> _ROW_BITS
        starts = run_starts(windows)
        for index, count in zip(windows[starts].tolist(), run_lengths(starts, len(windows)).tolist(), strict=True):
            if index in self.waiting:
                self.waiting[index].heard += count

    def distrust(self, first: int, last: int) -> None:
        """Outcomes from these windows are lost, so the cohorts that they were for must not page or teach."""
        for index, waiting in self.waiting.items():
            waiting.partial |= first - self._final_age <= index <= last

    def _next_age(self, index: int) -> int:
        return next((age for age in self._ages if age > self.waiting[index].age), self._final_age)

    def _schedule(self, index: int) -> None:
        self._due.setdefault(index + self._next_age(index), set()).add(index)

    def ripen(self, step: int) -> list[Cohort]:
        """The cohorts that have reached a further age, as far as outcomes have been seen to come."""
        calendar, cohorts = self._monitor.calendar, []
        seen = NEVER if self.latest == NEVER else calendar.window_at(self.latest)
        for due in sorted(due for due in self._due if due <= seen):
            for index in sorted(self._due.pop(due)):
                complete = self.latest >= calendar.end(index) + self._outcomes.horizon
                while (age := self._next_age(index)) < self._final_age and index + age <= seen:
                    cohorts.append(self._cohort(index, age))
                if complete:
                    cohorts.append(self._cohort(index, self._final_age))
                else:
                    self._schedule(index)
        for index, waiting in self.waiting.items():
            if index + self._give_up_age > step:
                break
            if waiting.age < self._final_age:
                self._due[index + self._next_age(index)].discard(index)
                waiting.partial = True
                cohorts.append(self._cohort(index, self._final_age, abandoned=True))
        return sorted(cohorts, key=lambda cohort: (cohort.index + cohort.age, cohort.index))

    def unreported(self, step: int) -> list[Cohort]:
        """The cohorts that have labels which no event has counted. They are only to be scored."""
        cohorts = []
        for index, waiting in self.waiting.items():
            if waiting.heard > waiting.used and waiting.age < step - index < self._final_age:
                self._due[index + self._next_age(index)].discard(index)
                cohorts.append(self._cohort(index, step - index, off_schedule=True))
                self._schedule(index)
        return cohorts

    def drop_final(self, cohorts: list[Cohort]) -> None:
        for cohort in cohorts:
            if cohort.final:
                self._pending -= self.waiting.pop(cohort.index).rows
                self._store.delete(f"join/window/{cohort.index}")
                for runs in (self._index, self._matched):
                    runs.drop_before(next(iter(self.waiting), -NEVER))

    def _cohort(self, index: int, age: int, *, abandoned: bool = False, off_schedule: bool = False) -> Cohort:
        monitor, waiting, absent = self._monitor, self.waiting[index], self._outcomes.if_absent
        stored = cache(partial(self._store.read, f"join/window/{index}", _Stored))

        @cache
        def joined() -> tuple[Array, int]:
            return self._labels(index, age, stored().rows)

        def labels() -> Array:
            if absent is None or abandoned:
                return joined()[0]
            return np.where(np.isnan(joined()[0]), label_values(monitor, [absent])[0], joined()[0])

        def sample() -> LabelledSample:
            rows, keys = stored().rows, stored().sample.keys
            scores = lookup(rows, rows[SCORES], keys) if SCORES in rows.arrays else None
            return LabelledSample(stored().sample, lookup(rows, labels(), keys), scores)

        if waiting.heard > waiting.used:
            waiting.labelled, waiting.used = int(np.count_nonzero(~np.isnan(joined()[0]))), joined()[1]
        waiting.age = age
        start, end = monitor.calendar.start(index), monitor.calendar.end(index)
        return Cohort(
            index=index,
            start=start,
            end=end,
            age=age,
            final=age == self._final_age,
            partial=waiting.partial or off_schedule,
            special=monitor.is_special(start, end),
            version=waiting.version,
            labelled=waiting.labelled,
            revision=-1 if abandoned else waiting.used,
            predictions=lambda: prediction_rows(monitor, stored().rows),
            labels=cache(labels),
            sample=sample,
        )

    def _labels(self, index: int, age: int, rows: Frame) -> tuple[Array, int]:
        """The labels at this age, and how many outcomes had come by then."""
        base = index << _ROW_BITS
        outcomes = self._matched.between(base, base + _NO_ROW, since=index)
        if not outcomes:
            return np.full(len(rows), np.nan), 0
        outcomes = outcomes.take(outcomes[TIME] < self._monitor.calendar.end(index + age))
        outcomes.arrays[ROW] = outcomes.arrays.pop(KEY)
        outcomes.arrays[ROW] -= base
        in_time = outcomes.take(outcomes[TIME] <= rows[TIME].take(outcomes[ROW]) + int(self._outcomes.horizon))
        return settle(in_time, len(rows), self._outcomes.reduce), len(outcomes)
