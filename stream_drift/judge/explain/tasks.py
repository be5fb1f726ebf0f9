"""For each kind of model: what is calibrated, and the metrics to expect once it is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from stream_drift.arrays import Array, run_lengths, run_starts
from stream_drift.columns import NO_HASH, class_codes
from stream_drift.config.monitor import Monitor
from stream_drift.judge.concept.metrics import codes_of_classes
from stream_drift.judge.explain.curve import Link
from stream_drift.judge.explain.history import Rows

_EPSILON = float(np.finfo(np.float64).eps)
_LARGEST = 1e100  # squares of it still add up


class Outputs(NamedTuple):
    """What the model said, as PredictionRows has it, but with one line of `scores` for each class."""

    prediction: Array
    scores: Array

    @classmethod
    def of(cls, rows: Rows) -> Outputs:
        prediction = rows.prediction
        return cls(class_codes(prediction) if prediction.dtype == NO_HASH.dtype else prediction, rows.scores)


class Expected(NamedTuple):
    """A metric's expected value. With labels it would differ by the mean of `slopes * (targets - means)`."""

    value: float
    slopes: Array


class Task(ABC):
    """Scores, targets and their calibrated means have one line for each curve that the task needs."""

    link: ClassVar[Link] = "logit"
    loss: ClassVar[str | None] = None

    def __init__(self, classes: Array) -> None:
        self.classes = classes

    def usable(self, outputs: Outputs) -> Array:
        return np.abs(outputs.prediction) < _LARGEST

    @abstractmethod
    def scores(self, outputs: Outputs) -> Array:
        """On the scale of the link."""

    def targets(self, outputs: Outputs, labels: Array) -> Array:
        return (labels > 0)[None].astype(np.float64)

    def losses(self, outputs: Outputs, targets: Array) -> Array:
        """Each row's loss. It is linear in the targets, so their means give the expected loss."""
        return targets[0]

    def gaps(self, outputs: Outputs, labels: Array) -> Array | None:
        """Observed minus predicted, where that has a meaning."""
        return None

    @abstractmethod
    def expect(self, outputs: Outputs, means: Array, weights: Array) -> dict[str, Expected | None]:
        """The weights of the rows add up to 1."""


class Ranking(Task):
    """A binary model whose scores are not probabilities."""

    def scores(self, outputs: Outputs) -> Array:
        return outputs.prediction[None]

    def expect(self, outputs: Outputs, means: Array, weights: Array) -> dict[str, Expected | None]:
        return {"roc_auc": _roc_auc(outputs.prediction[None], means, weights)}


class Binary(Ranking):
    loss = "log_loss"

    def scores(self, outputs: Outputs) -> Array:
        return _logit(outputs.prediction)[None]

    def losses(self, outputs: Outputs, targets: Array) -> Array:
        return targets[0] * _surprise(outputs.prediction) + (1 - targets[0]) * _surprise(1 - outputs.prediction)

    def gaps(self, outputs: Outputs, labels: Array) -> Array:
        return (labels > 0) - outputs.prediction

    def expect(self, outputs: Outputs, means: Array, weights: Array) -> dict[str, Expected | None]:
        said_no = outputs.prediction < 0.5
        if_no = _surprise(1 - outputs.prediction)
        return super().expect(outputs, means, weights) | {
            "accuracy": _linear(said_no, (1 - 2.0 * said_no)[None], means, weights),
            "log_loss": _linear(if_no, (_surprise(outputs.prediction) - if_no)[None], means, weights),
        }


class Choice(Task):
    """A multiclass model that names a class and gives no probabilities. The target is to be wrong."""

    loss = "error_rate"

    def scores(self, outputs: Outputs) -> Array:
        return np.zeros((1, len(outputs.prediction)))

    def targets(self, outputs: Outputs, labels: Array) -> Array:
        return (labels != outputs.prediction)[None].astype(np.float64)

    def expect(self, outputs: Outputs, means: Array, weights: Array) -> dict[str, Expected | None]:
        return {"accuracy": _linear(1.0, -np.ones_like(means), means, weights)}


class Multiclass(Task):
    loss = "log_loss"

    def usable(self, outputs: Outputs) -> Array:
        return np.isfinite(outputs.scores.sum(axis=0))

    def scores(self, outputs: Outputs) -> Array:
        return _logit(outputs.scores)

    def targets(self, outputs: Outputs, labels: Array) -> Array:
        return (labels == self.classes[:, None]).astype(np.float64)

    def losses(self, outputs: Outputs, targets: Array) -> Array:
        return (targets * _surprise(outputs.scores)).sum(axis=0)

    def expect(self, outputs: Outputs, means: Array, weights: Array) -> dict[str, Expected | None]:
        return {
            "roc_auc": _roc_auc(outputs.scores, means, weights),
            "accuracy": _linear(0.0, self.targets(outputs, outputs.prediction), means, weights),
            "log_loss": _linear(0.0, _surprise(outputs.scores), means, weights),
        }


class Regression(Task):
    """The target is the absolute error, which the curve takes to be a power of the prediction's size."""

    link = "log"
    loss = "mae"

    def scores(self, outputs: Outputs) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(np.abs(outputs.prediction))[None]

    def targets(self, outputs: Outputs, labels: Array) -> Array:
        return np.abs(self.gaps(outputs, labels))[None]

    def gaps(self, outputs: Outputs, labels: Array) -> Array:
        return labels.clip(-_LARGEST, _LARGEST) - outputs.prediction

    def expect(self, outputs: Outputs, means: Array, weights: Array) -> dict[str, Expected | None]:
        return {"mae": _linear(0.0, np.ones_like(means), means, weights)}


class Tasks:
    """Finds which task a monitor's outputs allow."""

    def __init__(self, monitor: Monitor) -> None:
        kinds: dict[str | None, tuple[type[Task], ...]] = {
            "binary": (Binary, Ranking),
            "multiclass": (Multiclass, Choice),
        }
        classes = codes_of_classes(monitor)
        self._choices = [kind(classes) for kind in kinds.get(monitor.task, (Regression,))]
        self.metrics = ["mae"] if monitor.task == "regression" else ["roc_auc", "accuracy", "log_loss"]

    def of(self, outputs: Outputs) -> Task:
        chances = outputs.scores if isinstance(self._choices[0], Multiclass) else outputs.prediction
        inside = np.count_nonzero((chances >= 0) & (chances <= 1))
        return self._choices[0 if inside > 0.99 * np.count_nonzero(np.isfinite(chances)) else -1]


def _logit(chance: Array) -> Array:
    chance = chance.clip(0, 1)
    with np.errstate(divide="ignore"):
        return np.log(chance / (1 - chance))


def _surprise(chance: Array) -> Array:
    return -np.log(chance.clip(_EPSILON, 1))


def _linear(base: Array | float, slopes: Array, means: Array, weights: Array) -> Expected:
    return Expected(float(weights @ (base + (slopes * means).sum(axis=0))), slopes)


def _roc_auc(scores: Array, means: Array, weights: Array) -> Expected | None:
    """Each class against the rest, averaged. Every row counts as part positive and part negative."""
    if len(weights) < 2:
        return None
    areas, slopes = np.empty(len(scores)), np.empty_like(means)
    for line, (score, mean) in enumerate(zip(scores, means.clip(1e-12, 1 - 1e-12), strict=True)):
        order = score.argsort(kind="stable")
        starts = run_starts(score[order])
        positive, negative = weights * mean, weights * (1 - mean)
        positives, negatives = np.add.reduceat(positive[order], starts), np.add.reduceat(negative[order], starts)
        all_positive, all_negative = positives.sum(), negatives.sum()
        negatives_below = negatives.cumsum() - negatives / 2
        positives_above = all_positive - positives.cumsum() + positives / 2
        with_itself = positive @ negative  # a row makes no pair with itself
        area = (positives @ negatives_below - with_itself / 2) / (all_positive * all_negative - with_itself)
        slope = (negatives_below / all_negative - area) / all_positive
        slope -= (positives_above / all_positive - area) / all_negative
        areas[line], slopes[line, order] = area, slope.repeat(run_lengths(starts, len(order)))
    return Expected(float(areas.mean()), slopes / len(scores))
