"""Charts of what a monitor's labels showed, and of what was expected before they came."""

from __future__ import annotations

from operator import attrgetter

import numpy as np

from stream_drift.arrays import Array
from stream_drift.events import CohortScore, Estimate
from stream_drift.report.figures import GREY, PALETTE, Chart, figure, line, numbers, over_time
from stream_drift.report.record import Incident
from stream_drift.report.series import History, Series, Steps
from stream_drift.timeline import Duration

METRICS = {"roc_auc": "ROC AUC", "log_loss": "Log loss", "accuracy": "Accuracy", "mae": "Mean absolute error"}

_AGE_COLOURS = ["#f0b25e", "#59b3a3", "#3f7fd0", "#1c2f66"]
_RECENT_COHORTS = 7


def _mean(cohorts: Series[CohortScore], steps: Steps, name: str) -> Array:
    weights = cohorts.column(lambda cohort: max(cohort.labelled, 1))
    return steps.mean(cohorts.times, cohorts.column(attrgetter(name)), weights)


def _age(history: History, age: int) -> str:
    return f"+{Duration(age * history.window)}" if age else "same window"


def predicted_and_observed(history: History, steps: Steps, incidents: list[Incident]) -> Chart:
    traces = [
        line(steps, "predicted", _mean(history.cohorts, steps, "predicted_mean"), GREY),
        line(steps, "observed", _mean(history.cohorts, steps, "observed_mean"), PALETTE[1]),
    ]
    note = "Means over the same rows, with the labels known so far."
    return Chart("Predicted against observed", note, over_time(steps, incidents, traces))


def by_label_age(history: History, steps: Steps) -> Chart:
    """A multiclass model has no means, so its accuracy is shown."""
    has_means = any(cohort.observed_mean is not None for cohort in history.cohorts.scores)
    lines: dict[int, Array] = {}
    for age, cohorts in history.ages.items():
        values = _mean(cohorts, steps, "observed_mean" if has_means else "accuracy")
        values = values - _mean(cohorts, steps, "predicted_mean") if has_means else values
        if np.isfinite(values).any():
            lines[age] = values
    picks = np.unique(np.linspace(0, len(lines) - 1, min(len(lines), len(_AGE_COLOURS))).round().astype(int))
    ages, colours = [list(lines)[pick] for pick in picks], _AGE_COLOURS[: len(picks) - 1] + _AGE_COLOURS[-1:]
    traces = [  # each narrower than the one beneath, since they often coincide
        line(steps, _age(history, age), lines[age], colour, width=0.9 * (len(ages) - turn))
        for turn, (age, colour) in enumerate(zip(ages, colours, strict=False))
    ]
    return Chart(
        "Observed minus predicted, by label age" if has_means else "Accuracy by label age",
        "Quick labels are not typical, so compare each line with its own past.",
        over_time(steps, history.of_kind("concept"), traces),
    )


def performance(history: History, steps: Steps, incidents: list[Incident], metric: str) -> Chart:
    windows = history.windows
    estimates = [score.estimated.get(metric) for score in windows.scores]
    rows = windows.column(attrgetter("rows"))
    value, low, high = (
        steps.mean(windows.times, np.array([each and getattr(each, name) for each in estimates], np.float64), rows)
        for name in Estimate.__struct_fields__
    )
    edge = {"mode": "lines", "showlegend": False, "hoverinfo": "skip"}
    lower, upper = line(steps, "low", low, GREY, width=0), line(steps, "high", high, GREY, width=0)
    traces = [
        lower and lower | edge,
        upper and upper | edge | {"fill": "tonexty", "fillcolor": "rgba(31, 111, 197, 0.15)"},
        line(steps, "measured on labels", _mean(history.cohorts, steps, metric), PALETTE[1]),
        line(steps, "expected from the inputs", value, PALETTE[0]),
    ]
    note = "If the lines part for long, the concept moved."
    return Chart(METRICS[metric], note, over_time(steps, incidents, traces))


def label_delay(history: History) -> Chart:
    def shares(latest: int | None) -> list[float | None]:
        parts = [cohorts.scores[-latest:] if latest else cohorts.scores for cohorts in history.ages.values()]
        joined = np.array([sum(cohort.rows for cohort in part) for part in parts])
        return numbers(np.array([sum(cohort.labelled for cohort in part) for part in parts]) / np.maximum(joined, 1))

    ages = [_age(history, age) for age in history.ages]
    traces = [
        {"type": "bar", "name": name, "x": ages, "y": shares(latest), "marker": {"color": colour}}
        for name, latest, colour in (("all windows", None, GREY), ("the latest", _RECENT_COHORTS, PALETTE[0]))
    ]
    return Chart(
        "Label delay",
        "The share of predictions that have an outcome, by the time since their window.",
        figure(traces if ages else [], xaxis={"type": "category", "fixedrange": True}, yaxis={"tickformat": ".1~%"}),
    )
