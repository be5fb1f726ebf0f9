"""The metrics of a cohort's labelled rows, as scikit-learn and SciPy define them, without their cost."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from stream_drift.arrays import Array
from stream_drift.config.monitor import Monitor
from stream_drift.judge.ranks import mid_ranks
from stream_drift.summarise.values import label_values

Metrics = dict[str, float | None]

NAMES = (
    *("predicted_mean", "observed_mean", "predicted_total", "observed_total"),
    *("roc_auc", "accuracy", "log_loss", "calibration_error", "mae", "rmse", "rank_correlation"),
)
_CALIBRATION_BINS = 10
_EPSILON = float(np.finfo(np.float64).eps)


class Pairs(NamedTuple):
    """Rows that have both a prediction and a label."""

    prediction: Array
    label: Array
    scores: Array | None = None


def codes_of_classes(monitor: Monitor) -> Array:
    """The label that stands for each of Monitor.classes."""
    return label_values(monitor, monitor.classes)


def cohort_metrics(task: str | None, pairs: Pairs, classes: Array) -> Metrics:
    """Every metric of a CohortScore. One that the task lacks, or that these rows leave undefined, is None."""
    found: dict[str, float] = {}
    if len(pairs.label):
        with np.errstate(over="ignore", invalid="ignore"):
            if task == "multiclass":
                found = _multiclass(pairs, classes)
            else:
                found = _totals(pairs) | (_binary(pairs) if task == "binary" else _regression(pairs))
    return {name: float(found[name]) if math.isfinite(found.get(name, math.nan)) else None for name in NAMES}


def roc_auc(score: Array, positive: Array) -> float:
    """The chance that a positive row outscores a negative one, a tie counting half."""
    positives, negatives = score.compress(positive), score.compress(~positive)
    if not (pairs := len(positives) * len(negatives)):
        return math.nan
    positives.sort()
    negatives.sort()
    below = negatives.searchsorted(positives)
    tied = (negatives.take(below, mode="clip") == positives).nonzero()[0]
    ties = negatives.searchsorted(positives.take(tied), "right") - below.take(tied)
    return int(2 * below.sum() + ties.sum()) / (2 * pairs)


def _totals(pairs: Pairs) -> dict[str, float]:
    predicted, observed, rows = pairs.prediction.sum(), pairs.label.sum(), len(pairs.label)
    return {
        "predicted_mean": predicted / rows,
        "observed_mean": observed / rows,
        "predicted_total": predicted,
        "observed_total": observed,
    }


def _binary(pairs: Pairs) -> dict[str, float]:
    score, positive = pairs.prediction, pairs.label > 0
    found = {"roc_auc": roc_auc(score, positive)}
    if score.min() >= 0 and score.max() <= 1:  # other scores only rank
        found["accuracy"] = np.count_nonzero((score >= 0.5) == positive) / len(score)
        found["log_loss"] = _log_loss(np.where(positive, score, 1 - score))
        found["calibration_error"] = _calibration_error(score, positive)
    return found


def _regression(pairs: Pairs) -> dict[str, float]:
    error = np.abs(pairs.label - pairs.prediction)
    predicted, observed = mid_ranks(np.array([pairs.prediction, pairs.label])) - len(error) / 2
    return {
        "mae": error.sum() / len(error),
        "rmse": math.sqrt(_dot(error, error) / len(error)),
        "rank_correlation": _dot(predicted, observed) / np.sqrt(_dot(predicted, predicted) * _dot(observed, observed)),
    }


def _multiclass(pairs: Pairs, classes: Array) -> dict[str, float]:
    found: dict[str, float] = {"accuracy": np.count_nonzero(pairs.prediction == pairs.label) / len(pairs.label)}
    if pairs.scores is None or not len(classes):
        return found
    scored = np.isfinite(pairs.scores).all(axis=1)
    if not scored.any():
        return found
    scores, truth = pairs.scores[scored], pairs.label[scored, None] == classes
    areas = [area for area in map(roc_auc, scores.T, truth.T) if not math.isnan(area)]
    found["roc_auc"] = sum(areas) / len(areas) if areas else math.nan
    if scores.min() >= 0 and scores.max() <= 1:
        top = np.arange(len(scores)), scores.argmax(axis=1)
        found["log_loss"] = _log_loss((scores * truth).sum(axis=1))
        found["calibration_error"] = _calibration_error(scores[top], truth[top])
    return found


def _log_loss(chance_of_truth: Array) -> float:
    return -np.log(chance_of_truth.clip(_EPSILON, 1 - _EPSILON)).sum() / len(chance_of_truth)


def _calibration_error(chance: Array, happened: Array) -> float:
    bins = np.minimum((chance * _CALIBRATION_BINS).astype(np.intp), _CALIBRATION_BINS - 1)
    return np.abs(np.bincount(bins, happened - chance)).sum() / len(chance)


def _dot(first: Array, second: Array) -> np.float64:
    return np.einsum("i,i", first, second)  # unlike BLAS, starts no threads and sums in one fixed order
