"""Events such as a monitor would publish, made to order."""

from stream_drift.events import (
    Alert,
    AlertFiring,
    AlertResolved,
    CohortScore,
    CohortScored,
    Contribution,
    Estimate,
    Example,
    FeatureScore,
    Finding,
    Histogram,
    Impact,
    Span,
    WindowScore,
    WindowScored,
    attributes,
)
from stream_drift.timeline import DAY, to_datetime

START = 20_000 * DAY


def span(index, size):
    return Span.between(START + index * size, START + (index + 1) * size)


def scores(windows, features=("age", "fare"), onset=None, monitor="model", size=DAY, versions=("1", "2")):
    """From the onset on, the last feature drifts and the model does worse. The version changes halfway."""
    quiet = {name: FeatureScore(psi=0.01 * (place % 7), missing=0.0) for place, name in enumerate(features)}
    drifting = quiet | {features[-1]: FeatureScore(psi=0.45, missing=0.2, level="drift")}
    for index in range(windows):
        moved, stamp = onset is not None and index >= onset, attributes("test", monitor, START + index * size, index)
        window = WindowScore(
            monitor=monitor,
            window=span(index, size),
            rows=1_000,
            rejected=index % 3,
            late=0,
            state="learning" if index < 7 else "watching",
            version=versions[2 * index // windows],
            expected_rows=990.0,
            features=drifting if moved else quiet,
            estimated={"roc_auc": Estimate(0.8, 0.78, 0.82), "log_loss": None},
            evidence={"data": 2.0 if moved else 0.2, "concept": 0.1},
        )
        yield WindowScored(**stamp, data=window)
        for age, labelled in (0, 300), (1, 900):
            means = {"predicted_mean": 0.2, "observed_mean": 0.3 - 0.1 * age, "roc_auc": 0.7 if moved else 0.8}
            cohort = CohortScore(
                monitor=monitor,
                window=window.window,
                age=age,
                final=age == 1,
                rows=1_000,
                sampled=0.5,
                labelled=labelled,
                **means,
            )
            yield CohortScored(**stamp, data=cohort)


def incident(onset, feature="fare", monitor="model", size=DAY, resolved=None, kind="data", text="higher", **fields):
    histogram = Histogram(["low", text], [0.7, 0.3], [0.4, 0.6])
    finding = Finding(
        feature=feature,
        test="psi",
        observed=0.45,
        expected=0.01,
        limit=0.2,
        text=f"{feature} is {text}",
        related=[text],
        histogram=histogram,
    )
    fields = {
        "monitor": monitor,
        "alert_id": f"{monitor}-{kind}-{onset}",
        "severity": "critical",
        "kind": kind,
        "summary": f"The inputs of {monitor} changed: {finding.text}.",
        "since": to_datetime(START + onset * size),
        "window": span(onset, size),
        "findings": [finding],
        "impact": Impact(basis="labels", metric="log_loss", before=0.4, after=0.5, harmful=True),
        "next_step": f"Check what produces {feature}.",
        "where": [Contribution(feature, text, 0.8)],
        "examples": [Example("predictions", 2, 4711)],
    } | fields
    yield AlertFiring(**attributes("test", monitor, START + (onset + 1) * size), data=Alert(status="firing", **fields))
    if resolved:
        ended = Alert(status="resolved", **fields | {"summary": "Back to normal.", "next_step": None})
        yield AlertResolved(**attributes("test", monitor, START + resolved * size), data=ended)
