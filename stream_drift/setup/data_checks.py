"""Tests one monitor against the newest records of its topics."""

from collections.abc import Callable, Iterator

import numpy as np

from stream_drift import limits
from stream_drift.arrays import Array, hash_texts
from stream_drift.blocks import ID, SEGMENT, VALUE
from stream_drift.columns import NO_HASH, class_codes, is_wrong_type
from stream_drift.config import PREDICTION, Monitor, Role
from stream_drift.errors import StreamDriftError, listed
from stream_drift.frame import Frame
from stream_drift.judge.figures import length
from stream_drift.setup.host_checks import size
from stream_drift.setup.measures import Measure, identity_selector, match, measure
from stream_drift.setup.topic_sample import TopicSample
from stream_drift.setup.verdicts import Verdict, percent
from stream_drift.summarise.rows import FEATURE, Selector

_FEW_ROWS = 100
_TOLERATED = 0.01
_LISTED = 8
# Measured in the judge's store, with the index and the rows that merged runs hold past their time.
_PREDICTION_BYTES, _OUTCOME_BYTES = 52, 36


class MonitorCheck:
    """`disk_bytes` is known once the verdicts have been read."""

    def __init__(self, monitor: Monitor, sample_of: Callable[[str], TopicSample]) -> None:
        self.monitor, self.sample_of = monitor, sample_of
        self.seen: dict[Role, Measure] = {}
        self.disk_bytes = 0.0

    def verdicts(self) -> Iterator[Verdict]:
        for steps in (*map(self._source, self.monitor.sources), self._windows(), self._joins(), self._reference()):
            try:
                yield from steps
            except StreamDriftError as error:
                yield Verdict("fail", str(error))

    def _source(self, role: Role) -> Iterator[Verdict]:
        source = self.monitor.sources[role]
        seen = measure(self.sample_of(source.topic), Selector(self.monitor, role))
        subject, rejected = f"the newest {seen.records:,} records of {source.topic}", seen.rejected.total()
        if not seen.records:
            yield Verdict("warn", f"Topic {source.topic} is empty.", "Check again when it has records.")
        elif rejected:
            reason = seen.rejected.most_common(1)[0][0]
            share = rejected / (rejected + len(seen.rows))
            yield Verdict(
                "fail" if share > 0.5 else "warn" if share > _TOLERATED else "ok",
                f"{percent(1 - share)} of {subject} can be used. Most of the rest are rejected because {reason}.",
                f"Compare `{role}` with what `stream-drift init` finds there." if share > _TOLERATED else "",
            )
        elif len(seen.rows):
            yield Verdict("ok", f"100% of {subject} can be read; they give {len(seen.rows):,} rows.")
        else:
            setting = "where" if source.where else "explode" if source.explode else "map"
            yield Verdict("warn", f"None of {subject} gives a row.", f"Unless such rows are rare, correct `{setting}`.")
        if len(seen.rows):
            self.seen[role] = seen
            if role == "outcomes":
                yield from self._labels(seen.rows)
            else:
                yield from (*self._gaps(seen.rows), *self._kinds(seen.rows), *self._lateness(seen, source.topic))

    def _gaps(self, rows: Frame) -> Iterator[Verdict]:
        has_values = {name: bool((column.codes >= 0).any()) for name, column in rows.texts.items()}
        has_values |= {name: bool(np.any(is_wrong_type(c) | ~np.isnan(c))) for name, c in _numbers(rows).items()}
        if ID in rows.arrays:
            has_values[ID] = bool((rows[ID] != NO_HASH).any())
        if empty := [name.partition(":")[2] or name for name, has in has_values.items() if not has]:
            inputs = [has_values[FEATURE + name] for name in self.monitor.features if FEATURE + name in has_values]
            is_blind = PREDICTION in empty or (inputs and not any(inputs))
            remedy = "Correct each path, or set `envelope` if the fields are inside one."
            yield Verdict("fail" if is_blind else "warn", f"No sampled record has {listed(empty, _LISTED)}.", remedy)

    def _kinds(self, rows: Frame) -> Iterator[Verdict]:
        numbers = {name.removeprefix(FEATURE): column for name, column in _numbers(rows).items()}
        wrong = {name: float(np.mean(is_wrong_type(column))) for name, column in numbers.items()}
        if mistyped := [name for name, share in wrong.items() if share > _TOLERATED]:
            yield Verdict(
                "fail" if wrong.get(PREDICTION, 0) > 0.5 else "warn",
                f"Up to {percent(max(wrong.values()))} of the values of {listed(mistyped, _LISTED)} are not numbers.",
                "Make a feature `categorical` if it is one. A list of scores needs `classes`, or a position.",
            )
        scores = numbers.get(PREDICTION)
        if self.monitor.task == "binary" and scores is not None and ((scores < 0) | (scores > 1)).any():
            remedy = "Point `prediction` at the probability, or change `task`."
            yield Verdict("warn", "Some predictions are outside 0 to 1, though the task is binary.", remedy)
        for name, column in rows.texts.items():
            if name.startswith(SEGMENT) and len(set(column.names)) > limits.SEGMENT_VALUES:
                text = f"Segment `{name.removeprefix(SEGMENT)}` has over {limits.SEGMENT_VALUES:,} values."
                yield Verdict("warn", text, "Not all are judged: segment by a coarser field.")

    def _labels(self, rows: Frame) -> Iterator[Verdict]:
        outcomes, labels = self.monitor.outcomes, rows[VALUE][np.isfinite(rows[VALUE])]
        if outcomes and outcomes.if_absent is None and self.monitor.task == "binary" and labels.all():
            yield Verdict("warn", "Every sampled label is 1.", "If no outcome means 0, set `outcomes.if_absent: 0`.")
        if self.monitor.task == "multiclass" and "predictions" in self.seen and len(labels):
            predicted = self.seen["predictions"].rows.texts[FEATURE + PREDICTION].names
            if not np.isin(labels, class_codes(hash_texts(predicted))).any():
                remedy = "Spell them alike, with `classes` or `outcomes.map`."
                yield Verdict("fail", "No sampled label is among the predicted classes.", remedy)

    def _lateness(self, seen: Measure, topic: str) -> Iterator[Verdict]:
        if (share := float(np.mean(seen.delays > self.monitor.grace))) > _TOLERATED:
            yield Verdict(
                "warn",
                f"{percent(share)} of the rows of {topic} are further out of order than `grace`, and may be late.",
                f"A `grace` of {length(np.quantile(seen.delays, 0.995))} would keep nearly all.",
            )

    def _windows(self) -> Iterator[Verdict]:
        if not (seen := self.seen.get("predictions")):
            return
        if not seen.rows_per_ms:
            yield Verdict("note", "The sampled predictions all have one time, so their rate is not known.")
            return
        rows = seen.rows_per_ms * self.monitor.window
        count = f"{rows:,.{0 if rows >= 10 else 1}f}"
        text = f"A window of {self.monitor.window} holds about {count} rows at the sampled rate."
        if rows >= _FEW_ROWS:
            yield Verdict("ok", text)
        else:
            needed = length(_FEW_ROWS / seen.rows_per_ms)
            yield Verdict("warn", text, f"Only large changes show in so few. {_FEW_ROWS} rows take {needed}.")

    def _joins(self) -> Iterator[Verdict]:
        if "predictions" in self.seen and "features" in self.seen:
            yield from self._matching("predictions", "features")
        if not self.monitor.outcomes:
            yield Verdict("ok", "No prediction waits for an outcome, so disk use does not grow with traffic.")
        elif "predictions" in self.seen:
            yield from self._matching("outcomes", "predictions") if "outcomes" in self.seen else ()
            yield from self._disk()

    def _matching(self, ours: Role, theirs: Role) -> Iterator[Verdict]:
        source, other = self.monitor.sources[ours], self.monitor.sources[theirs]
        sample = self.sample_of(other.topic)
        found = match(self.seen[ours].rows, sample, identity_selector(self.monitor, theirs))
        text = f"{percent(found.share)} of {found.sought:,} ids from the newest {ours} are among the "
        text += f"{theirs}." if found.complete else f"newest {found.searched:,} {theirs}; older ones were not read."
        remedy = f"Check that `{'`, `'.join(source.id_paths)}` and `{'`, `'.join(other.id_paths)}` hold the same ids."
        if found.share >= 0.9:
            yield Verdict("ok", text)
        elif not found.complete:
            yield Verdict("note", text, "" if found.share else f"Unless {ours} come much later: {remedy}")
        else:
            remedy += f" Or retention has removed their {theirs} already, which does no harm." * sample.is_trimmed
            yield Verdict("warn" if found.share or sample.is_trimmed else "fail", text, remedy)
        if ours == "outcomes" and self.monitor.outcomes and len(found.delays):
            horizon = self.monitor.outcomes.horizon
            if (share := float(np.mean(found.delays > horizon))) > _TOLERATED:
                remedy = f"A `horizon` of {length(np.quantile(found.delays, 0.99))} would keep 99% of them."
                yield Verdict("warn", f"{percent(share)} of those come after the horizon of {horizon}.", remedy)

    def _disk(self) -> Iterator[Verdict]:
        monitor, outcomes, rate = self.monitor, self.monitor.outcomes, self.seen["predictions"].rows_per_ms
        if not (outcomes and rate):
            return
        labels_per_row = ((self.seen["outcomes"].rows_per_ms or 0) if "outcomes" in self.seen else rate) / rate
        waiting = rate * (outcomes.horizon + monitor.window)
        kept = min(waiting, outcomes.max_pending)
        row_bytes = _PREDICTION_BYTES + len(monitor.segments) + 8 * len(monitor.classes)
        self.disk_bytes = kept * (row_bytes + labels_per_row * _OUTCOME_BYTES)
        text = f"About {kept:,.0f} predictions will wait for outcomes, in {size(self.disk_bytes)} of disk."
        if waiting > kept:
            remedy = (
                f"That is a uniform sample of {percent(kept / waiting)}. Raise `outcomes.max_pending` to keep more."
            )
            yield Verdict("note", text, remedy)
        else:
            yield Verdict("ok", text)

    def _reference(self) -> Iterator[Verdict]:
        if self.monitor.reference.file:
            from stream_drift.reference_file import read_seed

            yield Verdict("ok", f"`reference.file` gives {read_seed(self.monitor).summary.rows:,} rows.")


def _numbers(rows: Frame) -> dict[str, Array]:
    return {name: column for name, column in rows.arrays.items() if name.startswith(FEATURE)}
