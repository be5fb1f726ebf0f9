"""Feeds an Explainer windows and labels made from arrays, as the judge would."""

import msgspec
import numpy as np

from stream_drift.arrays import hash_texts
from stream_drift.columns import Coded, class_codes
from stream_drift.config.monitor import Monitor
from stream_drift.events import Finding
from stream_drift.judge.evidence import (
    ClosedWindow,
    Cohort,
    LabelledSample,
    LabelStep,
    PredictionRows,
    Seed,
    Verdict,
)
from stream_drift.judge.explain import Explainer
from stream_drift.judge.scratch import Scratch
from stream_drift.judge.store import Store
from stream_drift.sketches.categories import Categories
from stream_drift.sketches.grid import Grid
from stream_drift.sketches.rows import RowSample, sample_size
from stream_drift.sketches.summary import Summary
from stream_drift.timeline import Duration

FEATURES = {"risk": "numeric", "age": "numeric", "noise": "numeric", "twin": "numeric", "region": "categorical"}
REGIONS = np.array(["north", "south", "east", "west"])


def monitor(task="binary", features=FEATURES, outcomes=None, **settings):
    config = {"name": "model", "task": task, "window": "1d", "predictions": {"topic": "in", "features": features}}
    if task:
        config["outcomes"] = {"topic": "out"} | (outcomes or {})
    return msgspec.convert(config | settings, Monitor, dec_hook=lambda _, text: Duration.parse(text))


def sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def inputs(rng, rows, age=0.0, noise=0.0, west=0.25):
    """`twin` follows `noise`, and the model uses neither."""
    table = {"risk": rng.normal(size=rows), "age": rng.normal(age, 1, rows), "noise": rng.normal(noise, 1, rows)}
    table["twin"] = 2 * table["noise"] + rng.normal(0, 0.5, rows)
    return table | {"region": rng.choice(REGIONS, rows, p=[(1 - west) / 3] * 3 + [west])}


def binary(rng, rows, flipped=0.0, only=None, **shift):
    """A model that is calibrated up to an age of 1 and has little skill above it. `chance` is the truth."""
    table = inputs(rng, rows, **shift)
    logit = 2.5 * table["risk"] - 0.5
    chance = sigmoid(np.where(table["age"] > 1, 0.25 * logit, logit))
    flipped = flipped * (only(table) if only else 1)
    chance = chance + flipped * (1 - 2 * chance)
    return table | {"prediction": sigmoid(logit), "label": 1.0 * (rng.random(rows) < chance), "chance": chance}


def regression(rng, rows, bias=0.0, **shift):
    """A model whose errors grow with age."""
    table = inputs(rng, rows, **shift)
    prediction = 50 + 10 * table["risk"]
    return table | {
        "prediction": prediction,
        "label": prediction + bias + rng.normal(size=rows) * 2 * np.exp(0.4 * table["age"]),
    }


def true_loss(make, **change):
    table = make(np.random.default_rng(0), 300_000, **change)
    if make is regression:
        return np.abs(table["label"] - table["prediction"]).mean()
    chance, score = table["chance"], table["prediction"]
    return -(chance * np.log(score) + (1 - chance) * np.log(1 - score)).mean()


def _coded(texts):
    names, codes = np.unique(texts, return_inverse=True)
    return Coded(codes.astype(np.int32), names.tolist())


def _as_label(values):
    return class_codes(hash_texts(values.tolist())) if values.dtype.kind == "U" else values


class Player:
    """Row offsets count from 0 within each window, and the partition is the window's index."""

    def __init__(self, monitor, restarting=False):
        self.monitor, self.restarting, self.index = monitor, restarting, 0
        self.store = Store(Scratch())
        self._explainer = Explainer(monitor, self.store)
        self.drifting = {"data": False, "concept": False}

    @property
    def explainer(self):
        if self.restarting:
            self.restart()
        return self._explainer

    def restart(self, monitor=None):
        self._explainer.save()
        self.monitor = monitor or self.monitor
        self._explainer = Explainer(self.monitor, self.store)

    def _summarise(self, table, size=None):
        watched, rows = self.monitor.watched, len(table["risk"])
        numeric = [name for name in watched if watched[name].type == "numeric"]
        coded = {name: _coded(table[name]) for name in [*watched, *self.monitor.segments] if name not in numeric}
        keys = np.sort(np.random.default_rng(self.index).integers(0, 2**64, rows, np.uint64))
        sample = RowSample(
            numeric,
            list(coded),
            keys,
            np.array([table[name] for name in numeric], float).reshape(len(numeric), rows),
            np.array([column.hashes() for column in coded.values()], np.uint64).reshape(len(coded), rows),
            np.full(rows, self.index, np.int32),
            np.arange(rows),
        )
        sketches = {name: Categories.of(column) for name, column in coded.items()}
        return Summary(
            rows=rows,
            first=0,
            last=0,
            numbers={name: Grid.of(table[name]) for name in numeric},
            categories={name: sketches[name] for name in coded if name in watched},
            segments={name: sketches[name] for name in self.monitor.segments},
            versions=Categories.of(Coded(np.full(rows, -1, np.int32), [])),
            sample=sample[: size or sample_size(len(numeric) + len(coded))],
        )

    def _labelled(self, table, sample, labels):
        scores = table["scores"][: len(sample)] if "scores" in table else None
        return LabelledSample(sample, _as_label(labels)[: len(sample)], scores)

    def seed(self, table):
        whole = self._summarise(table, 50_000).sample
        labelled = self._labelled(table, whole, table["label"]) if "label" in table else None
        self.explainer.seed(Seed(self._summarise(table), list, labelled))

    def play(self, table, labels=True, age=0, final=True, version=None, special=False):
        """One window, and at once its labels: the table's, the given ones, or none. Returns the estimates."""
        summary, index = self._summarise(table), self.index
        start, end = self.monitor.calendar.start(index), self.monitor.calendar.end(index)
        scores = table["scores"][: len(summary.sample)] if "scores" in table else None
        window = ClosedWindow(index, start, end, summary, special=special, version=version, sample_scores=scores)
        estimates = self.explainer.observe_window(window, self.drifting["data"])
        if labels is not False and self.monitor.outcomes:
            labels = table["label"] if labels is True else labels
            predictions = PredictionRows(_as_label(table["prediction"]), {}, table.get("scores"))
            cohort = Cohort(
                *(index, start, end, age, final, False, special, version, len(labels), 0),
                lambda: predictions,
                lambda: _as_label(labels),
                lambda: self._labelled(table, summary.sample, labels),
            )
            step = LabelStep(index, start, end, special, len(labels), 0, 0, end, [cohort])
            self.explainer.observe_labels(step, self.drifting["concept"])
        self.index += 1
        return estimates

    def explain(self, kind, since, *features):
        """As if a watch had found these features, or the outcomes, to have moved since that window."""
        self.drifting[kind] = True
        findings = [
            Finding(feature=name, test="psi", observed=1, expected=0, limit=0.2, text=f"{name} moved")
            for name in features or [None]
        ]
        return self.explainer.explain(kind, Verdict(1.0, findings, self.monitor.calendar.start(since)))
