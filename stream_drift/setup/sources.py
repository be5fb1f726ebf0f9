"""Drafts the settings that say how one source is read."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_drift import limits
from stream_drift.arrays import hash_texts
from stream_drift.columns import NO_TIME, Field, as_text
from stream_drift.config import Source
from stream_drift.decode.metadata import INDEX
from stream_drift.decode.times import to_milliseconds
from stream_drift.decode.values import spell
from stream_drift.errors import InputError
from stream_drift.setup import roles
from stream_drift.setup.profile import MOSTLY, Column, columns_of, exploded
from stream_drift.setup.sample import Document, Request, Sample, searching
from stream_drift.setup.yaml_text import Inline, Noted, Unused

_POSITIVE = re.compile(r"(?i)y|yes|t|true|pos(itive)?|fraud(ulent)?|chargeback|churn(ed)?|click(ed)?|spam|late|bad")
_AMOUNTS = {"amount", "revenue", "value", "price", "total", "spend", "cents"}
_MAPPED_LABELS = 12
_IDS_SEARCHED, _IDS_FOR_PROOF = 4, 200

Settings = dict[str, Any]


class Draft:
    """One source's columns, and the settings that are settled so far. `taken` has the columns that play a part."""

    def __init__(self, request: Request, sample: Sample, shape: Settings, documents: list[Document], role: str) -> None:
        self.sample, self.registry, self.columns = sample, request.registry, columns_of(documents)
        self.settings: Settings = {"topic": sample.topic or Noted(role, "the topic that carries these rows"), **shape}
        self.taken: list[Column] = []
        if shape.get("envelope") != "kserve" and (items := roles.item_list(self.columns, role == "outcomes")):
            self.settings["explode"] = Noted(items.path, "each item of this list is a row")
            self.columns = exploded(self.columns, items)
        self._choose_time(role, request.time_format)

    def _choose_time(self, role: str, time_format: str) -> None:
        meaning = "when the outcome became known" if role == "outcomes" else "when the prediction was made"
        is_change = self.settings.get("envelope") == "debezium" and role == "outcomes"
        column = roles.event_time(self.columns, bool(self.sample.topic), is_change)
        if not column and time_format:
            column = next((each for each in self.columns if {"time", "date", "ts"} & {*each.words}), None)
        if not column:
            self.settings["time"] = Unused("ts", f"{meaning}; without it, the Kafka timestamp")
            return
        self.settings["time"] = Noted(column.path, meaning)
        # The pattern that the user gave may be meant for another of the sources.
        if time_format and np.mean(to_milliseconds(column.values, "UTC", time_format) != NO_TIME) >= MOSTLY:
            self.settings["time_format"] = time_format
        elif len(column.times) < MOSTLY * len(column.values) and (found := self._time_format(column)):
            self.settings["time_format"] = found

    def _time_format(self, column: Column) -> str:
        from stream_drift.files.dates import pattern_of, settle

        texts = list(map(spell, column.values))
        try:
            spelling = settle(Field(column.path, "time"), enumerate(texts, 1), f"{self.sample.name}, sampled record")
        except InputError as error:
            if not self.sample.topic:
                return ""  # the whole file may settle it, and is read next
            raise InputError(f"{error} `init` takes it as --time-format.") from None
        return pattern_of(texts, spelling.order)

    @property
    def is_timed(self) -> bool:
        return bool(self.sample.topic) or not isinstance(self.settings["time"], Unused)

    def id_parts(self, others: Sequence["Draft"]) -> list[Column]:
        """The id of a prediction. Values that another source shares count for more than a name."""
        candidates = roles.id_candidates(self.columns)

        def is_proven(column: Column) -> bool:
            return any(roles.counterpart(column, other.columns)[0] for other in others)

        if candidates and others and not any(map(is_proven, candidates)):
            self._search(candidates[:_IDS_SEARCHED], [column for other in others for column in other.columns])
        proven = list(filter(is_proven, candidates))
        parts = (proven or [column for column in candidates if roles.is_id(column)])[:1]
        if parts and (roles.has_several_instances(self.columns) or "explode" in self.settings):
            parts.append(roles.item_id(self.columns) or Column(INDEX, [], 0))
        return parts

    def _search(self, candidates: Sequence[Column], theirs: Sequence[Column]) -> None:
        """The newest labels are for older predictions than the sampled ones, so look for their values further back."""
        texts = [text for column in filter(roles.could_refer, theirs) for text in column.counts]
        wanted = dict(zip(hash_texts(texts).tolist(), texts, strict=True))
        shape = {name: self.settings[name] for name in ("format", "envelope") if name in self.settings}
        source = Source(topic="any", schema_registry=self.registry, **shape)
        fields = {Field(column.path, "id"): column for column in candidates}
        for table in searching(self.sample, source, list(fields)):
            for field, column in fields.items():
                found = wanted.keys() & np.asarray(table.columns[field]).tolist()
                column.unsampled.update(map(wanted.__getitem__, found))
            if any(len(column.unsampled) > _IDS_FOR_PROOF for column in candidates):
                return

    def adopt_id(self, parts: Sequence[Column]) -> bool:
        """Take the columns that answer to the parts of another source's id, if it has them all."""
        own: list[Column] = []
        for part in parts:
            same = next((column for column in self.columns if column.path == part.path == INDEX), None)
            if column := same or roles.counterpart(part, [each for each in self.columns if each not in own])[1]:
                own.append(column)
        if len(own) == len(parts):
            self.set_id(own, "the same values as the predictions' id")
        return len(own) == len(parts)

    def set_id(self, parts: Sequence[Column], comment: str) -> None:
        self.settings["id"] = Noted(parts[0].path if len(parts) == 1 else [part.path for part in parts], comment)
        self.taken += parts

    def features(self) -> tuple[Settings, list[str]]:
        """The `features` section, and the names of those that follow the calendar."""
        free = [column for column in self.columns if column.is_content and column not in self.taken]
        columns = [part for column in free for part in (column.positions() if column.width else [column])]
        grouped = any(map(roles.is_input, columns))
        names = Counter(map(_short_name, columns))
        features: Settings = {}
        seasonal, used = [], 0
        for column in columns:
            kind, name = roles.feature_kind(column), _short_name(column)
            name = column.path if names[name] > 1 or name == "prediction" else name
            entry = kind if name == column.path else Inline(type=kind, path=column.path)
            reason = roles.why_not_a_feature(column)
            if grouped and not (reason or roles.is_input(column) or column.of_item):
                reason = "it is not among the record's features"
            if used == limits.FEATURES:
                reason = f"past the limit of {limits.FEATURES:,} features"
            if not reason:
                features[name], used = entry, used + 1
                seasonal += [name] * roles.follows_the_calendar(column)
            elif not (column.is_list or column.is_time):
                features[name] = Unused(entry, f"left out: {reason}")
        return dict(sorted(features.items(), key=lambda item: isinstance(item[1], Unused))), seasonal

    def label(self, is_amount: bool) -> Column | None:
        """None if the record itself is the label, as a click is."""
        free = [c for c in self.columns if c.is_content and c.counts and c not in self.taken and not c.is_time]
        free = [column for column in free if not roles.is_id(column)]
        if named := next(filter(roles.is_label, free), None):
            return named
        if is_amount:
            numeric = [column for column in free if column.is_numeric]
            return max(numeric, key=lambda column: not _AMOUNTS.isdisjoint(column.words), default=None)
        likely = [c for c in free if c.is_zero_or_one and not {"position", "rank", "index"} & {*c.words}]
        likely += [c for c in free if len(c.counts) == 2 and any(map(_POSITIVE.fullmatch, c.counts))]
        return likely[0] if likely else None

    def class_label(self, classes: Sequence[str | int]) -> Column | None:
        known = set(map(as_text, classes))
        return next((c for c in self.columns if c.is_content and c not in self.taken and known & c.counts.keys()), None)

    def set_label(self, label: Column | None, task: str) -> None:
        settings = self.settings
        settings["label"] = label.path if label else Noted(Inline(const=1), "each record is a positive")
        if label and task == "binary" and not label.is_zero_or_one and len(label.counts) <= _MAPPED_LABELS:
            words = [word for word, _ in label.counts.most_common()]
            positive = list(filter(_POSITIVE.fullmatch, words)) or words[-1:]
            settings["map"] = Noted(Inline({word: int(word in positive) for word in words}), "a guess: check it")
        settings["horizon"] = Noted("7d", "how long a prediction waits for its outcome")
        if task == "binary" and (not label or (len(label.counts) == 1 and not (label.numbers == 0).any())):
            settings["if_absent"] = Noted(0, "only positives were seen, so silence is a negative")
        elif task != "multiclass":
            settings["if_absent"] = Unused(0, "if having no outcome means this label")
        id_column = self.taken[0]
        if task == "regression" and len(self.taken) == 1 and len(id_column.counts) < 0.98 * len(id_column.values):
            settings["reduce"] = Noted("sum", "ids repeat, as with several purchases; or first, last, max")
            own = [c for c in roles.id_candidates(self.columns) if roles.is_id(c) and c.counts != id_column.counts]
            if own:
                settings["dedupe"] = Noted(own[0].path, "a record that is delivered twice counts once")


def _short_name(column: Column) -> str:
    """`amount` for `features.amount`. A position in a list says nothing without its path."""
    return column.path if column.name.isdigit() or not column.name else column.name
