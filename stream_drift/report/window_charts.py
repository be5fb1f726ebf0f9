"""Charts of what a monitor's predictions showed."""

from __future__ import annotations

import itertools

import numpy as np

from stream_drift.arrays import Array
from stream_drift.events import Finding
from stream_drift.report.figures import (
    GREY,
    INK,
    KIND_COLOURS,
    MOST_BANDS,
    PALETTE,
    RED,
    Chart,
    Spec,
    along,
    band,
    figure,
    label,
    line,
    moment,
    numbers,
    over_time,
    shade,
)
from stream_drift.report.record import Incident
from stream_drift.report.series import History, Steps
from stream_drift.timeline import to_instant
from stream_drift.wording import subject

_EVIDENCE_CAP = 3.0
_HIGHEST_PSI = 0.5
_PSI_COLOURS = [[0, "#f3f6fa"], [0.2, "#fdeec2"], [0.4, "#f6b35c"], [0.7, "#d9532c"], [1, "#8c1616"]]
_MOST_VERSIONS = 12
_MOST_LINES = 5


def timeline(history: History, steps: Steps) -> Chart:
    windows = history.windows
    traces = []
    for kind, colour in KIND_COLOURS.items():
        evidence = np.array([score.evidence.get(kind) for score in windows.scores], np.float64)
        if np.nansum(evidence) or kind == "data":
            traces.append(line(steps, kind, np.minimum(steps.peak(windows.times, evidence), _EVIDENCE_CAP), colour))
    limit = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1}
    shapes, notes = [limit | {"line": {"color": RED, "width": 1, "dash": "dash"}}], []
    notes.append({"text": "limit", "xref": "paper", "x": 0, "y": 1, "yanchor": "bottom", "font": {"color": RED}})

    for incident in history.incidents[:MOST_BANDS]:
        top = -0.06 - 0.17 * list(KIND_COLOURS).index(incident.alert.kind)
        shapes.append(band(incident, steps) | {"yref": "y", "y0": top - 0.14, "y1": top, "opacity": 0.85})
    if learning := list(itertools.takewhile(lambda score: score.state != "watching", windows.scores)):
        shapes.append(shade(steps.start, to_instant(learning[-1].window.end), GREY))
        notes.append(_note("learning", steps.start, 0.75))
    versioned = (score for score in windows.scores if score.version is not None)
    changes = [next(run) for _, run in itertools.groupby(versioned, lambda score: score.version)]
    for turn, score in enumerate(changes[-_MOST_VERSIONS:]):
        start = to_instant(score.window.start)
        shapes.append(shade(start, start, INK) | {"type": "line", "opacity": 0.6, "line": {"width": 1, "dash": "dot"}})
        notes.append(_note(f"version {label(str(score.version), 16)}", start, 1 - turn % 2 * 0.1))
    return Chart(
        "Timeline",
        f"The evidence for each kind of alert as a share of its limit, drawn up to {_EVIDENCE_CAP:g}. "
        "A bar underneath is an incident, from its onset to its end.",
        over_time(
            steps,
            [],
            traces,
            yaxis={"range": [-0.6, _EVIDENCE_CAP * 1.05], "dtick": 1},
            shapes=shapes,
            annotations=[note | {"showarrow": False, "xanchor": "left"} for note in notes],
        ),
    )


def _note(text: str, instant: int, height: float) -> Spec:
    return {"text": text, "x": moment(instant), "yref": "paper", "y": height, "yanchor": "top", "font": {"size": 11}}


def features_by_interest(history: History, steps: Steps) -> list[int]:
    """Those that alerts named first, then the others by their highest PSI."""
    findings = (finding for incident in history.incidents for finding in incident.alert.findings[:3])
    named = {name: rank for rank, name in enumerate(dict.fromkeys(finding.feature for finding in findings))}
    peaks = np.nan_to_num(steps.mean(history.windows.times, history.psi)).max(axis=0)
    return sorted(
        range(len(peaks)), key=lambda column: (named.get(history.features[column], len(named)), -peaks[column])
    )


def heat_map(history: History, steps: Steps, columns: list[int], title: str) -> Chart:
    psi = steps.mean(history.windows.times, history.psi[:, columns]).T.round(2)
    names = [label(history.features[column], 20) for column in columns]
    # Names that are cut short may coincide, and Plotly would merge their lines.
    names = [name + "\u200b" * names[:position].count(name) for position, name in enumerate(names)]
    bar = {"orientation": "h", "thickness": 8, "len": 170, "lenmode": "pixels", "outlinewidth": 0, "ypad": 6}
    trace = along(steps) | {
        "type": "heatmap",
        "y": names,
        "z": list(map(numbers, psi)),
        "zmin": 0,
        "zmax": _HIGHEST_PSI,
        "colorscale": _PSI_COLOURS,
        "colorbar": bar | {"x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom", "tickvals": [0, 0.1, 0.2, 0.5]},
        "ygap": 1,
        "hoverongaps": False,
        "hovertemplate": "%{y}<br>%{x}<br>PSI %{z}<extra></extra>",
    }
    yaxis = {"type": "category", "autorange": "reversed", "showgrid": False, "dtick": 1}
    return Chart(
        title,
        "PSI against the reference. Features that alerts named come first, then those that moved most.",
        over_time(steps, [], [trace], height=70 + 17 * len(columns), yaxis=yaxis, hovermode="closest"),
    )


def volume(history: History, steps: Steps, incidents: list[Incident]) -> Chart:
    windows = history.windows

    def mean(name: str) -> Array:
        return steps.mean(windows.times, windows.column(lambda score: getattr(score, name)))

    traces = [line(steps, "expected", mean("expected_rows"), GREY), line(steps, "accepted", mean("rows"), PALETTE[0])]
    for name, colour in ("rejected", RED), ("late", PALETTE[1]):
        if np.nansum(counts := mean(name)):
            traces.append(line(steps, name, counts, colour))
    return Chart("Volume", "Predictions a window.", over_time(steps, incidents, traces, yaxis={"rangemode": "tozero"}))


def missing_values(history: History, steps: Steps) -> Chart:
    shares = steps.mean(history.windows.times, history.missing)
    highest, lowest = np.fmax.reduce(shares), np.fmin.reduce(shares)
    changing = [column for column in np.lexsort((-highest, lowest - highest)) if highest[column] > 0][:_MOST_LINES]
    traces = [
        line(steps, label(history.features[column]), shares[:, column], colour)
        for column, colour in zip(changing, PALETTE, strict=False)
    ]
    return Chart(
        "Missing values",
        "The share of rows with no usable value, for the features in which it changed most.",
        over_time(
            steps,
            history.of_kind("data"),
            traces or [line(steps, "all features", np.fmax.reduce(shares, axis=1, initial=np.nan), GREY)],
            yaxis={"tickformat": ".1~%", **({"rangemode": "tozero"} if traces else {"range": [-0.02, 1]})},
        ),
    )


def feature_over_time(history: History, steps: Steps, incident: Incident, name: str, test: str) -> Chart:
    if test in ("missing", "invalid"):
        table, measure, note, ticks = history.missing, "missing", "The share of rows with no usable value.", ".1~%"
    else:
        table, measure, note, ticks = history.psi, "PSI", "PSI against the reference.", ""
    trace = line(steps, measure, steps.mean(history.windows.times, table[:, history.features.index(name)]), PALETTE[0])
    return Chart(name, note, over_time(steps, [incident], [trace], yaxis={"rangemode": "tozero", "tickformat": ticks}))


def before_and_after(finding: Finding, colour: str) -> Chart:
    assert finding.histogram
    bins, sides = finding.histogram.bins, (finding.histogram.expected, finding.histogram.observed)
    traces = [
        {"type": "bar", "name": name, "y": numbers(np.array(shares, np.float64)), "marker": {"color": fill}}
        for name, shares, fill in zip(("usual", "now"), sides, (GREY, colour), strict=True)
    ]
    xaxis = {"tickvals": list(range(len(bins))), "ticktext": [label(name, 18) for name in bins], "fixedrange": True}
    xaxis |= {"showgrid": False, "zeroline": False, "autotickangles": [0, -45, -90], "ticklabeloverflow": "allow"}
    return Chart(
        subject(finding) or "Outcomes",
        "Before and after, as shares of rows.",
        figure(traces, height=250, xaxis=xaxis, yaxis={"tickformat": ".1~%"}, bargap=0.25),
    )
