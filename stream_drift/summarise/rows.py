"""Picks one monitor's rows out of a decoded table, and says why it leaves any out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stream_drift import columns
from stream_drift.arrays import Array, combine_hashes, hash_texts
from stream_drift.blocks import CHANGE, DEDUPE, ID, SCORES, SEGMENT, TIME, VALUE
from stream_drift.columns import KAFKA_TIME, NO_HASH, NO_TIME, Coded, Field, Table, as_text, class_codes
from stream_drift.config import PREDICTION, Const, Monitor, Outcomes, Role
from stream_drift.config.monitor import Scalar
from stream_drift.frame import Frame, without_unused
from stream_drift.summarise.values import label_values, redact_numbers, redact_texts, usable_labels

RECORD, ELIGIBLE, VERSION, FEATURE = "record", "eligible", "version", "feature:"

Conditions = dict[Field, set[str]]


@dataclass
class Selection:
    """`rejected` pairs a reason with the record of each row that it cost.

    `read` counts the rows, and the records that gave none. `filtered` counts those of them that were not wanted.
    """

    rows: Frame
    rejected: list[tuple[str, Array]]
    read: int
    filtered: int


class Selector:
    """Knows the `fields` that one source must give for one monitor."""

    def __init__(self, monitor: Monitor, role: Role) -> None:
        self.monitor, self.role, self.source = monitor, role, monitor.sources[role]
        source = self.source
        self.where = self._conditions(source.where)
        self.ids = [Field(path, "id") for path in source.id_paths]
        self.direct = {TIME: Field(source.time or KAFKA_TIME, "time", (monitor.timezone, source.time_format or ""))}
        self.dedupe: list[Field] = []
        self.eligible: Conditions = {}
        if isinstance(source, Outcomes):
            self._want_outcomes(source)
        else:
            self._want_predictions()
        self.fields = list(dict.fromkeys([*self.where, *self.ids, *self.direct.values(), *self.dedupe, *self.eligible]))

    def _conditions(self, wanted: Mapping[str, Scalar | list[Scalar]]) -> Conditions:
        return {
            Field(path, "text"): set(map(as_text, values if isinstance(values, list) else [values]))
            for path, values in wanted.items()
        }

    def _want_outcomes(self, source: Outcomes) -> None:
        self.dedupe = [Field(path, "id") for path in source.dedupe_paths]
        if not isinstance(source.label, Const):
            as_words = source.map or self.monitor.task == "multiclass"
            self.direct[VALUE] = Field(source.label, "text" if as_words else "number")
        if source.envelope == "debezium":
            self.direct[CHANGE] = Field(columns.CHANGE, "number")

    def _want_predictions(self) -> None:
        monitor = self.monitor
        holds_inputs = self.role == "features" or "features" not in monitor.sources
        for name, feature in monitor.watched.items():
            is_output = name not in monitor.features
            if self.role == "predictions" if is_output else holds_inputs:
                self.direct[FEATURE + name] = Field(feature.path, "number" if feature.type == "numeric" else "text")
        for name in monitor.segments:
            if holds_inputs if name in monitor.features else self.role == "predictions":
                self.direct[SEGMENT + name] = Field(monitor.path_of(name), "text")
        if self.role == "predictions":
            if monitor.predictions.version:
                self.direct[VERSION] = Field(monitor.predictions.version, "text")
            if monitor.classes:
                classes = tuple(map(as_text, monitor.classes))
                self.direct[SCORES] = Field(monitor.watched[PREDICTION].path, "scores", classes)
            if monitor.outcomes:
                self.eligible = self._conditions(monitor.outcomes.eligible)

    def select(self, table: Table, latest_allowed: Array | None = None, *, needs_time: bool = True) -> Selection:
        """`latest_allowed` gives, for each record, the event time past which its clock is taken to be wrong."""
        matching = _matches(table, self.where)
        chosen = slice(None) if matching.all() else np.flatnonzero(matching)
        rows = self._columns(table, chosen)
        faults: list[tuple[str, Array]] = []
        if needs_time:
            faults.append((f"`{self.direct[TIME].path}` is missing or is not a time", rows[TIME] == NO_TIME))
        if latest_allowed is not None:
            ahead = rows[TIME] > latest_allowed.take(rows[RECORD])
            faults.append(("the event time is over an hour in the future", ahead))
        keep = np.ones(len(rows), bool)
        if isinstance(self.source, Outcomes):
            keep = self._read_labels(self.source, rows, faults)
        filtered = table.entries - len(table.rejected) - int(np.count_nonzero(keep))
        rejected = _by_reason(table.rejected)
        for reason, faulty in faults:
            if (faulty := faulty & keep).any():
                rejected.append((reason, rows[RECORD][faulty]))
                keep &= ~faulty
        return Selection(rows.take(keep), rejected, table.entries, filtered)

    def _columns(self, table: Table, chosen: Array | slice) -> Frame:
        rows = Frame({RECORD: table.record[chosen]})
        for name, field in self.direct.items():
            column = table.columns[field][chosen]
            if isinstance(column, Coded):
                rows.texts[name] = column if isinstance(chosen, slice) else without_unused(column)
            else:
                rows.arrays[name] = column
        for name, parts in ((ID, self.ids), (DEDUPE, self.dedupe)):
            if parts:
                rows.arrays[name] = composite_ids(table, parts, chosen)
        if self.eligible:
            rows.arrays[ELIGIBLE] = _matches(table, self.eligible)[chosen]
        if SCORES in rows.arrays:
            rows.texts[FEATURE + PREDICTION] = self._likeliest(rows[SCORES], rows.texts[FEATURE + PREDICTION])
        if self.monitor.redact:
            self._redact(rows)
        return rows

    def _likeliest(self, scores: Array, named: Coded) -> Coded:
        scored = np.isfinite(scores).all(axis=1)
        codes = np.where(scored, len(named.names) + scores.argmax(axis=1), named.codes).astype(np.int32)
        return Coded(codes, [*named.names, *self.direct[SCORES].options])

    def _redact(self, rows: Frame) -> None:
        for name, field in self.direct.items():
            if name.startswith((FEATURE, SEGMENT)) and self.monitor.is_redacted(name.partition(":")[2]):
                if field.kind == "text":
                    rows.texts[name] = redact_texts(rows.texts[name])
                else:
                    rows.arrays[name] = redact_numbers(rows[name])

    def _read_labels(self, source: Outcomes, rows: Frame, faults: list[tuple[str, Array]]) -> Array:
        """Put the labels in the VALUE column, and return which rows `map` does not drop."""
        keep = np.ones(len(rows), bool)
        if isinstance(source.label, Const):
            rows.arrays[VALUE] = np.full(len(rows), label_values(self.monitor, [source.label.const])[0])
        elif (words := rows.texts.pop(VALUE, None)) is not None:
            mapped = [source.map.get(name, name) for name in words.names]
            rows.arrays[VALUE] = words.spread(label_values(self.monitor, mapped), np.nan)
            keep = words.spread(np.array([value is not None for value in mapped], bool), True)
        labels = rows[VALUE]
        if source.dedupe is True:
            rows.arrays[DEDUPE] = combine_hashes(rows[TIME].view(np.uint64), (labels + 0.0).view(np.uint64))
        unusable = ~usable_labels(self.monitor, labels)
        if CHANGE in rows.arrays:
            unusable &= rows[CHANGE] != columns.RETRACT
        wanted = {"binary": "0 or 1", "regression": "a number"}.get(self.monitor.task or "", "a class")
        faults.append((f"the id `{'`, `'.join(source.id_paths)}` is missing", rows[ID] == NO_HASH))
        faults.append((f"the label is missing or is not {wanted}; `outcomes.map` translates labels", unusable))
        return keep


def predicted_values(rows: Frame) -> Array:
    """The predictions as the join holds them: numbers, or `class_codes`."""
    if classes := rows.texts.get(FEATURE + PREDICTION):
        return classes.spread(class_codes(hash_texts(classes.names)), np.nan)
    return rows[FEATURE + PREDICTION]


def _matches(table: Table, conditions: Conditions) -> Array:
    matching = np.ones(len(table.record), bool)
    for field, values in conditions.items():
        column = table.columns[field]
        assert isinstance(column, Coded)
        wanted = np.fromiter(map(values.__contains__, column.names), bool, len(column.names))
        if wanted.sum() == 1:  # the usual case, and many times quicker when monitors share a topic
            matching &= column.codes == int(wanted.argmax())
        else:
            matching &= column.spread(wanted, False)
    return matching


def composite_ids(table: Table, fields: list[Field], rows: Array | slice) -> Array:
    parts = [np.asarray(table.columns[field][rows]) for field in fields]
    if len(parts) == 1:
        return parts[0]
    return np.where(np.all([part != NO_HASH for part in parts], axis=0), combine_hashes(*parts), NO_HASH)


def _by_reason(rejected: Mapping[int, str]) -> list[tuple[str, Array]]:
    records: dict[str, list[int]] = {}
    for record, reason in rejected.items():
        records.setdefault(reason, []).append(record)
    return [(reason, np.array(numbers)) for reason, numbers in records.items()]
