"""Runs the two stages in memory over files or data frames."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from stream_drift.config import Config, Monitor, Role
from stream_drift.errors import ConfigError, InputError
from stream_drift.events import AnyEvent, Rejection
from stream_drift.judge.assessor import LEARNED
from stream_drift.judge.scratch import Scratch
from stream_drift.judge.stage import Judge
from stream_drift.judge.store import Store
from stream_drift.reference_file import digest_of, read_seed
from stream_drift.summarise.feed import Feed
from stream_drift.summarise.files import PredictionTimes, blocks_of


class Backtest:
    """One monitor over one set of inputs. `on_progress` gets a task's name and the share of it that is done."""

    def __init__(
        self,
        config: Config,
        monitor: Monitor,
        inputs: Mapping[Role, Any],
        on_progress: Callable[[str, float], None] = lambda task, share: None,
    ) -> None:
        self.monitor, self._config, self._on_progress = monitor, config, on_progress
        # Requests and responses often share a topic, and so a file.
        self._inputs = {
            **inputs,
            "features": inputs["predictions"] if inputs.get("features") is None else inputs["features"],
        }
        self._times = PredictionTimes() if monitor.outcomes and not monitor.outcomes.time else None
        self.counts: dict[Role, Counter[str]] = {}
        self.rejections: dict[tuple[Role, str], Rejection] = {}  # the first for each reason
        self.learned: dict[str, bytes] = {}

    def events(self, *, keep_learned: bool = False) -> Iterator[AnyEvent]:
        with closing(Scratch()) as scratch:
            store = Store(scratch)
            labelled = self._inputs.get("outcomes") is not None
            judge = Judge(self._config, self.monitor, store, labelled=labelled)
            if digest := digest_of(self.monitor):
                judge.assessor.seed(read_seed(self.monitor), digest)
            windows = {window for role in self.monitor.sources for window in self._read(judge, role)}
            done, total = 0, max(windows, default=0) - min(windows, default=0) + 1
            while judge.step() or judge.events:
                done += 1
                self._on_progress("judging", min(done / total, 1))
                events, judge.events = judge.events, []
                yield from events
            self._on_progress("judging", 1)
            if keep_learned:
                judge.save()
                kept = [prefix for prefix in LEARNED if labelled or prefix != "concept/"]
                self.learned = {key: bytes(store.packed(key)) for prefix in kept for key in store.keys(prefix)}

    def _read(self, judge: Judge, role: Role) -> Iterator[int]:
        """Hand a source to the judge, and give the windows that have rows."""
        counts = self.counts[role] = Counter()
        feed = Feed(self.monitor, role, ordered=False)
        on_progress, times = partial(self._on_progress, f"reading {role}"), self._times if role == "outcomes" else None
        for block, ledger in blocks_of(feed, self._inputs.get(role), on_progress, times):
            if self._times:
                self._times.note(block)
            judge.receive(block)
            counts += ledger.counts
            for rejection in ledger.rejections:
                self.rejections.setdefault((role, rejection.reason), rejection)
            yield from (parcel.window for parcel in block.parcels if parcel.rows)
        if role == "predictions" and not counts["accepted"] + counts["rejected"] and len(self._config.monitors) == 1:
            cause = "None matches `where`; check its values" if counts["filtered"] else "Check that the file has rows"
            raise InputError(f"There are no predictions for {self.monitor.name}. {cause}.")
        if counts["rejected"] and not counts["accepted"]:
            first = next(rejection for (source, _), rejection in self.rejections.items() if source == role)
            raise InputError(
                f"All {counts['rejected']:,} {role} for {self.monitor.name} were rejected. In record "
                f"{first.offset + 1:,}, {first.reason}. Correct the file, or the monitor's `{role}` settings."
            )


def chosen_monitors(config: Config, name: str | None, inputs: Mapping[Role, Any]) -> list[Monitor]:
    """The named monitor, or all of them if one file can stand for all their topics."""
    monitors = [config.monitor(name)] if name else config.monitors
    if len({monitor.predictions.topic for monitor in monitors}) > 1:
        names = ", ".join(monitor.name for monitor in monitors)
        raise ConfigError(
            f"The monitors read different topics, so one file cannot serve all. Pick one with --monitor: {names}."
        )
    for role in ("outcomes", "features"):
        if inputs.get(role) is not None and not any(role in monitor.sources for monitor in monitors):
            setting = "outcomes" if role == "outcomes" else "predictions.features_from"
            raise ConfigError(f"The {role} would go unread. Add `{setting}` to the monitor, or leave them out.")
    return monitors
