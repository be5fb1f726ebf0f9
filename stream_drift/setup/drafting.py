"""Drafts the monitors of a config from samples of their sources."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stream_drift.config import Monitor, Role, parse_config
from stream_drift.decode.kserve import SIDES
from stream_drift.errors import InputError
from stream_drift.judge.figures import length
from stream_drift.setup import roles
from stream_drift.setup.measures import identity_selector, match, measure
from stream_drift.setup.profile import columns_of, split_by
from stream_drift.setup.sample import Document, Request, Shape
from stream_drift.setup.shapes import KSERVE_TYPE
from stream_drift.setup.sources import Draft, Settings
from stream_drift.setup.yaml_text import Inline, Noted, Unused, in_force
from stream_drift.summarise.rows import Selector
from stream_drift.timeline import DAY, HOUR, MINUTE, WEEK, Duration

_WINDOWS = ((HOUR, 200), (DAY, 30), (WEEK, 0))  # each with the rows that it needs
_GRACES = (5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY)
_HORIZONS = (WEEK, 14 * DAY, 30 * DAY, 60 * DAY, 90 * DAY, 180 * DAY, 365 * DAY)
_ORDER = (
    *("topic", "format", "envelope", "where", "explode", "id", "time", "time_format"),
    *("prediction", "version", "features", "features_from"),
)
_SEGMENT_VALUES = range(2, 13)
_BY_HAND = "Run `init` on the predictions alone, and add the other source to the config by hand."


def draft_monitors(request: Request) -> list[Settings]:
    """One for each model in the sample of predictions."""
    shapes = {role: sample.shape() for role, sample in request.samples.items()}
    model = roles.model_name(columns_of(shapes["predictions"].documents))
    if not model or len(model.counts) == 1:
        return [_draft_monitor(request, shapes, request.name, {})]
    monitors: dict[str, Settings] = {}
    for value, documents in split_by(shapes["predictions"].documents, model.path).items():
        name = name_from(value)
        name += f"-{len(monitors)}" * (name in monitors)
        own = dict(shapes)
        own["predictions"] = shapes["predictions"]._replace(documents=documents)
        monitors[name] = _draft_monitor(request, own, name, {model.path: value})
    return list(monitors.values())


def name_from(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip("._-")[:90] or "model"


def _draft_monitor(request: Request, shapes: Mapping[Role, Shape], name: str, where: Settings) -> Settings:
    drafts = dict(_drafts(request, shapes, where))
    predictions, outcomes = drafts["predictions"], drafts.get("outcomes")
    monitor: Settings = {"name": name}
    output = roles.model_output(predictions.columns)
    _settle_ids(drafts)
    if output:
        label = None
        if outcomes:
            label = outcomes.label(is_amount=roles.task_of(output, None) == "regression")
            if roles.task_of(output, label) == "multiclass" and not (label and roles.is_label(label)):
                label = outcomes.class_label(output.classes or list(output.column.counts))
        task = roles.task_of(output, label)
        monitor["task"] = Noted(task, "binary, multiclass or regression")
        if classes := list(output.classes):
            if isinstance(classes[0], int) and label and len(label.counts) == len(classes) and not label.is_numeric:
                classes = [*sorted(label.counts)]  # scikit-learn's order
            monitor["classes"] = Noted(classes, "as the labels spell them, in the order of the scores: check it")
        predictions.settings["prediction"] = output.path
        predictions.taken += [output.column, *output.parts]
        if outcomes:
            if not label and task != "binary":
                raise InputError(f"{outcomes.sample.name} has no field that looks like a label. {_BY_HAND}")
            outcomes.set_label(label, task)
    elif outcomes:
        raise InputError(f"{predictions.sample.name} has no field that looks like a prediction. {_BY_HAND}")
    else:
        monitor["task"] = Unused("binary", "set it with `prediction`; or multiclass, regression")
        predictions.settings["prediction"] = Unused("score", "no field looked like the model's output")
    monitor["window"] = Noted("1h", "the span of each score")
    monitor["grace"] = Unused("5m", "how far out of order predictions may come")
    monitor["timezone"] = Noted(request.timezone, "for days, seasons and times that carry no offset")
    monitor |= _sections(drafts)
    _fit_to_traffic(monitor, drafts, request)
    return monitor


def _drafts(request: Request, shapes: Mapping[Role, Shape], where: Settings) -> Iterator[tuple[Role, Draft]]:
    def draft(role: Role, origin: Role, documents: list[Document], where: Settings) -> tuple[Role, Draft]:
        settings: Settings = shapes[origin].settings | ({"where": Inline(where)} if where else {})
        return role, Draft(request, request.samples[origin], settings, documents, role)

    for role, shape in shapes.items():
        own = where if role == "predictions" else {}
        kinds = split_by(shape.documents, KSERVE_TYPE) if shape.settings.get("envelope") == "kserve" else {}
        if role == "predictions" and len(kinds) == 2:  # requests and responses share the topic
            for kind, documents in kinds.items():
                side: Role = "features" if any(name in documents[0] for name in SIDES[0]) else "predictions"
                yield draft(side, role, documents, own | {KSERVE_TYPE: kind})
        else:
            yield draft(role, role, shape.documents, own)


def _settle_ids(drafts: Mapping[Role, Draft]) -> None:
    predictions = drafts["predictions"]
    others = [draft for draft in drafts.values() if draft is not predictions]
    if parts := predictions.id_parts(others):
        predictions.set_id(parts, "what outcomes are joined on")
    elif others:
        raise InputError(f"{predictions.sample.name} has no field, key or header that looks like an id. {_BY_HAND}")
    for other in others:
        if not other.adopt_id(parts):
            paths = " and ".join(ascii(part.path) for part in parts)
            raise InputError(f"{other.sample.name} has nothing that answers to the id {paths}. {_BY_HAND}")


def _sections(drafts: Mapping[Role, Draft]) -> Settings:
    predictions = drafts["predictions"]
    inputs = drafts.get("features", predictions)
    if version := roles.model_version(predictions.columns):
        predictions.settings["version"] = Noted(version.path, "a new model version is not drift")
    for draft in (predictions, inputs):
        draft.taken += filter(None, [roles.model_version(draft.columns), roles.model_name(draft.columns)])
    features, seasonal = inputs.features()
    if not in_force(features) and isinstance(predictions.settings["prediction"], Unused):
        raise InputError(f"{inputs.sample.name} has no field that looks like a feature or a prediction.")
    predictions.settings["features"] = features
    if inputs is not predictions:
        predictions.settings["features_from"] = _ordered(inputs.settings)
    sections: Settings = {"predictions": _ordered(predictions.settings)}
    if "outcomes" in drafts:
        sections["outcomes"] = _ordered(drafts["outcomes"].settings)
    else:
        example = {"topic": "outcomes", "id": "id", "label": "label", "horizon": "7d"}
        sections["outcomes"] = Unused(example, "labels, to find concept drift")
    few = {column.name for column in inputs.columns if len(column.counts) in _SEGMENT_VALUES and not column.is_numeric}
    if segments := [name for name in in_force(features) if name in few][:1]:
        sections["segments"] = Unused(segments, "also judge each value of these")
    if seasonal:
        sections["ignore"] = Noted(seasonal, "these move with the calendar: scored, but never a page")
    if predictions.is_timed:
        sections["reference"] = Unused(Inline(file="training.parquet"), "compare with this from the first window")
    else:
        sections["reference"] = Noted(Inline(file=predictions.sample.name), "it has no times, so it is a training set")
    sections["labels"] = Unused(Inline(team="ml"), "for routing alerts")
    return sections


def _ordered(settings: Settings) -> Settings:
    return dict(sorted(settings.items(), key=lambda item: _ORDER.index(item[0]) if item[0] in _ORDER else len(_ORDER)))


def _fit_to_traffic(settings: Settings, drafts: Mapping[Role, Draft], request: Request) -> None:
    """Read the sources as the draft says, which also proves that it runs, and set the durations from what is there."""
    monitor, predictions = _parsed(settings, request), drafts["predictions"]
    if not predictions.is_timed:
        return
    selector = identity_selector(monitor, "predictions")
    seen = measure(predictions.sample, selector)
    if rate := seen.rows_per_ms:
        window = next(size for size, needed in _WINDOWS if rate * size >= needed)
        settings["window"] = Noted(str(Duration(window)), f"about {rate * window:,.0f} rows in each")
    if predictions.sample.topic and len(seen.delays) and (delay := np.quantile(seen.delays, 0.995)) > _GRACES[0]:
        settings["grace"] = Noted(_next_up(_GRACES, delay), f"some predictions came {length(delay)} out of order")
    if (outcomes := drafts.get("outcomes")) and outcomes.is_timed:
        found = match(measure(outcomes.sample, Selector(monitor, "outcomes")).rows, predictions.sample, selector)
        section = settings["outcomes"]
        share = f"{'' if found.complete else 'at least '}{found.share:.0%} of the sampled ids match a prediction"
        section["id"] = Noted(section["id"].value, share if len(found.delays) else "a guess: no sampled id matched")
        if len(found.delays):
            delay = max(0, np.quantile(found.delays, 0.99))
            comment = f"{section['horizon'].comment}; 99% came within {length(delay)}"
            section["horizon"] = Noted(_next_up(_HORIZONS, 1.2 * delay), comment)


def _parsed(settings: Settings, request: Request) -> Monitor:
    document: dict[str, Any] = {"monitors": [in_force(settings)], "schema_registry": request.registry}
    return parse_config(document, "The drafted config").monitors[0]


def _next_up(durations: tuple[int, ...], least: float) -> str:
    return str(Duration(next((duration for duration in durations if duration >= least), durations[-1])))
