"""Simulated predictions and labels, played to a ConceptWatch the way the join would."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from stream_drift.arrays import groups
from stream_drift.columns import Coded
from stream_drift.config.monitor import Monitor
from stream_drift.events import Finding
from stream_drift.judge.concept import ConceptWatch
from stream_drift.judge.evidence import Cohort, LabelStep, PredictionRows
from stream_drift.judge.scratch import Scratch
from stream_drift.judge.store import Store
from stream_drift.timeline import DAY, HOUR, NEVER, Duration

START = 19_723 * DAY  # Monday 1 January 2024


def monitor(task="binary", window="1d", horizon="1d", outcomes=(), **settings):
    fields = {
        "name": "model",
        "task": task,
        "window": window,
        "predictions": {"topic": "predictions", "version": settings.pop("version", None)},
        "outcomes": {"topic": "outcomes", "horizon": horizon, **dict(outcomes)},
        **settings,
    }
    return msgspec.convert(fields, Monitor, dec_hook=lambda _, text: Duration.parse(text))


@dataclass
class Traffic:
    """One entry for each prediction. Times are in days from START, and `known` is when its label is sent."""

    day: np.ndarray
    prediction: np.ndarray
    label: np.ndarray
    known: np.ndarray
    segments: dict = field(default_factory=dict)
    scores: np.ndarray | None = None
    versions: tuple = ()  # the days on which a new one starts


def arrivals(rng, days, rows_a_day):
    return np.sort(rng.uniform(0, days, int(days * rows_a_day)))


def sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def labelled(rng, day, prediction, chance, delay=0.01, **more):
    """Binary traffic whose labels are positive by `chance`, and come after `delay` days on average."""
    label = (rng.random(len(day)) < chance).astype(float)
    return Traffic(day, prediction, label, day + rng.exponential(delay, len(day)), **more)


def steps(monitor, traffic):
    calendar, outcomes = monitor.calendar, monitor.outcomes
    time = START + (traffic.day * DAY).astype(np.int64)
    known = np.where(np.isnan(traffic.label), np.inf, START + traffic.known * DAY)
    known[known - time > outcomes.horizon] = np.inf
    if outcomes.if_absent is not None:
        known[traffic.label == outcomes.if_absent] = np.inf
    sent, final = np.sort(known), outcomes.horizon // monitor.window + 1
    ages = sorted({2**power - 1 for power in range(final.bit_length())} | {final - 1, final})
    windows = dict(groups((time - calendar.origin) // monitor.window))
    coded = {name: np.unique(values, return_inverse=True) for name, values in traffic.segments.items()}

    def predictions(rows):
        segments = {name: Coded(codes[rows], list(map(str, names))) for name, (names, codes) in coded.items()}
        return PredictionRows(
            traffic.prediction[rows], segments, None if traffic.scores is None else traffic.scores[rows]
        )

    def cohort(index, age):
        rows, start, end = windows[index], calendar.start(index), calendar.end(index)
        come = known[rows] < calendar.end(index + age)
        labels = np.where(come, traffic.label[rows], np.nan if outcomes.if_absent is None else outcomes.if_absent)
        version = (
            f"v{sum(START + day * DAY <= start for day in traffic.versions)}" if monitor.predictions.version else None
        )
        flags = age == final, False, monitor.is_special(start, end)
        count = int(come.sum())
        return Cohort(
            index, start, end, age, *flags, version, count, count, partial(predictions, rows), labels.copy, None
        )

    ripened = min(windows) - 1
    for index in range(min(windows), max(windows) + 1):
        start, end = calendar.start(index), calendar.end(index)
        before, after = np.searchsorted(sent, [start, end]).tolist()
        cohorts = []
        if after > before:
            due = range(ripened + 1, index + 1)
            cohorts = [cohort(at - age, age) for at in due for age in reversed(ages) if at - age in windows]
            ripened = index
        latest = int(sent[after - 1]) if after else NEVER
        yield LabelStep(index, start, end, False, after - before, 0, 0, latest, cohorts)


class Incident(NamedTuple):
    """Times are in days from START."""

    fired: float
    since: float
    findings: list[Finding]
    resolved: float | None = None


class Player:
    """Turns a watch's verdicts into incidents."""

    def __init__(self, monitor):
        self.monitor, self._scratch = monitor, Scratch()
        self.store = Store(self._scratch)
        self.watch = ConceptWatch(monitor, self.store)
        self.incidents = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._scratch.close()

    def restart(self):
        self.watch.save()
        self.watch = ConceptWatch(self.monitor, self.store)

    def play(self, step, muted=()):
        metrics = self.watch.observe(step, muted)
        verdict, now = self.watch.verdict, (step.end - START) / DAY
        is_open = self.incidents and self.incidents[-1].resolved is None
        if verdict.findings and not is_open:
            self.incidents.append(Incident(now, (verdict.since - START) / DAY, verdict.findings))
        elif is_open and not verdict.findings:
            self.incidents[-1] = self.incidents[-1]._replace(resolved=now)
        return metrics


def incidents(monitor, traffic, muted=(), accept_on=None):
    with Player(monitor) as player:
        for step in steps(monitor, traffic):
            if accept_on is not None and step.start == START + accept_on * 24 * HOUR:
                player.watch.accept()
            player.play(step, muted)
        return player.incidents
