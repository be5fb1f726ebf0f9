"""The domain classifier: how well a small tree tells a window's rows from the reference's."""

from __future__ import annotations

import threading
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stream_drift.arrays import Array, run_lengths, run_starts
from stream_drift.config.monitor import Monitor
from stream_drift.judge.ranks import centred_ranks
from stream_drift.sketches.rows import RowSample, hash_rows

FEWEST_ROWS = 100
MOST_FEATURES = 64

_LEVELS = 8  # the commonest categories of a feature that get a column each
_SINGLES, _PAIRS = 4, 3  # how many columns, and pairs of columns, each tree is offered
_LEAVES = 12


class Rows(Struct, eq=False):
    """Distinct rows in random order: a line for each of `numeric` and `categorical`, as in a RowSample."""

    numeric: list[str]
    categorical: list[str]
    numbers: Array
    categories: Array

    @classmethod
    def of(cls, sample: RowSample, monitor: Monitor, most: int) -> Rows:
        """Of a row's copies only the first stays, unless so few rows differ that copies are the norm."""
        names = [name for name in monitor.features if name not in monitor.ignore][:MOST_FEATURES]
        numeric = [name for name in names if monitor.features[name].type == "numeric"]
        sample = sample[: 2 * most].with_columns(numeric, [name for name in names if name not in numeric])
        rows = np.arange(len(sample))
        if len(numeric):
            ordered = np.sort(sample.numbers, axis=1)
            variety = (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1).max()
            if FEWEST_ROWS // 2 <= variety < len(sample) - 1:  # if one feature never repeats, no row does
                rows = np.sort(np.unique(sample.content_hashes(), return_index=True)[1])
        return cls(numeric, sample.categorical, sample.numbers[:, rows[:most]], sample.categories[:, rows[:most]])

    def __len__(self) -> int:
        return int(self.numbers.shape[1])

    def without(self, names: Collection[str]) -> Rows:
        numeric, categorical = (
            [name for name in held if name not in names] for held in (self.numeric, self.categorical)
        )
        return Rows(numeric, categorical, *self.lines(numeric, categorical, len(self)))

    def lines(self, numeric: list[str], categorical: list[str], most: int) -> tuple[Array, Array]:
        numbers = self.numbers[[self.numeric.index(name) for name in numeric], :most]
        return numbers, self.categories[[self.categorical.index(name) for name in categorical], :most]


class Separation(NamedTuple):
    """`noise` is the variance of the AUC by chance. `features` are those that the trees leaned on, most first."""

    auc: float
    noise: float
    features: list[str]

    @property
    def is_real(self) -> bool:
        return bool(self.auc > 0.5 + 3 * self.noise**0.5)


def separate(reference: Rows, current: Rows, muted: Collection[str]) -> Separation | None:
    """The AUC out of fold, over two folds. None if there are too few rows, or no feature that both sides have."""
    numeric = [name for name in current.numeric if name in reference.numeric and name not in muted]
    categorical = [name for name in current.categorical if name in reference.categorical and name not in muted]
    size = min(len(reference), len(current))
    if size < FEWEST_ROWS or not (numeric or categorical):
        return None
    sides = [rows.lines(numeric, categorical, size) for rows in (reference, current)]
    numbers, categories = (np.concatenate(parts, axis=1) for parts in zip(*sides, strict=True))
    columns, owners = _columns(numbers, categories)
    if not len(columns):
        return None
    is_current = np.arange(2 * size) >= size
    fold = _folds(numbers, categories)
    aucs, gains = [], np.zeros(len(numeric) + len(categorical))
    for train in (fold, ~fold):
        if not (train[:size].any() and train[size:].any()):
            return None
        offered, parents = _offer(columns, is_current, train)
        scores, importances = _fit_and_score(offered, is_current, train)
        aucs.append(_auc(scores, is_current[~train]))
        gains += np.bincount(owners[parents].ravel(), np.tile(importances, 2), len(gains))
    names, order = [*numeric, *categorical], np.argsort(-gains, kind="stable")
    leading = [names[i] for i in order[:4].tolist() if gains[i] >= gains.max() / 4]
    return Separation(float(np.mean(aucs)), 1 / (4 * size), leading)


def _folds(numbers: Array, categories: Array) -> Array:
    """Copies of a row go to one fold, or a tree would know them again. With a few kinds of row, each is a category."""
    hashes = hash_rows(list(numbers), list(categories), numbers.shape[1])
    _, kinds, copies = np.unique(hashes, return_inverse=True, return_counts=True)
    common = copies[kinds] > len(hashes) / 100
    return np.where(common & (copies[kinds] > 10), np.arange(len(hashes)), hashes >> np.uint64(63)) % 2 == 1


def _columns(numbers: Array, categories: Array) -> tuple[Array, Array]:
    """Standardised ranks and indicators, with the feature that each comes from."""
    with np.errstate(over="ignore"):
        rounded = numbers.astype(np.float32)
    # The same prices in two precisions must tie, but rounding would flatten values with a large offset.
    finite = np.isfinite(rounded)
    spans = np.ptp(
        np.where(finite, rounded, np.nan_to_num(np.fmax.reduce(rounded, axis=1))[:, None]).astype(float), axis=1
    )
    coarse = spans > 1e-3 * np.abs(np.where(finite, rounded, 0)).max(axis=1)
    parts = [centred_ranks(np.where(coarse[:, None], rounded, numbers)), ~np.isfinite(numbers)] if len(numbers) else []
    owners = [*range(len(numbers))] * 2
    for owner, line in enumerate(categories, len(numbers)):
        ordered = np.sort(line)
        starts = run_starts(ordered)
        commonest = ordered[starts[np.argsort(-run_lengths(starts, len(line)), kind="stable")[:_LEVELS]]]
        indicators = line == commonest[:, None]
        parts.append(indicators)
        owners += [owner] * len(indicators)
    columns = np.concatenate(parts, dtype=np.float32)
    columns -= columns.mean(axis=1, keepdims=True)
    spreads = np.sqrt((columns * columns).mean(axis=1))
    varied = spreads > 1e-3
    return columns[varied] / spreads[varied, None], np.array(owners)[varied]


def _offer(columns: Array, is_current: Array, train: Array) -> tuple[Array, Array]:
    """The columns, and the products of two, that differ most among the training rows; and each one's two parents.

    A tree splits on one column at a time, so by itself it is blind to a changed correlation, and weak on many small
    shifts, which the last column sums.
    """
    before, after = columns[:, train & ~is_current], columns[:, train & is_current]
    means = [side.mean(axis=1) for side in (before, after)]
    centred = [side - mean[:, None] for side, mean in zip((before, after), means, strict=True)]
    covariances = [side @ side.T / side.shape[1] for side in centred]
    squares = np.concatenate(centred, axis=1) ** 2
    changes = np.abs(covariances[1] - covariances[0]) / np.sqrt(squares @ squares.T / squares.shape[1] + 0.1)
    shifts = means[1] - means[0]
    moves, changes = np.maximum(np.abs(shifts), changes.diagonal()), np.triu(changes, 1).ravel()
    least = max(moves.max(), changes.max()) / 2
    singles, pairs = _largest(moves, _SINGLES, least), _largest(changes, _PAIRS, least)
    first, second = np.divmod(pairs, len(columns))
    signs = np.sign((covariances[0] + covariances[1])[first, second])[:, None]
    summed = np.where(np.abs(shifts) > 4 / np.sqrt(squares.shape[1]), shifts, 0) @ columns
    offered = [columns[singles], columns[first] * columns[second], np.abs(columns[first] - signs * columns[second])]
    most = np.abs(shifts).argmax()
    parents = np.array([[*singles, *first, *first, most], [*singles, *second, *second, most]])
    return np.concatenate([*offered, summed[None]], dtype=np.float32), parents


def _largest(sizes: Array, count: int, least: float) -> Array:
    large = np.flatnonzero(sizes > least)
    return large[np.argsort(-sizes[large], kind="stable")[:count]]


def _fit_and_score(offered: Array, is_current: Array, train: Array) -> tuple[Array, Array]:
    """A tree's few steps rank rows coarsely, so a straight-line fit to the same columns has an equal say."""
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    offered = offered - offered[:, train].mean(axis=1, keepdims=True)
    inputs, held_out = (np.ascontiguousarray(offered[:, rows].T) for rows in (train, ~train))
    targets, rows = is_current[train].astype(float), len(inputs)
    tree = DecisionTreeRegressor(
        max_leaf_nodes=_LEAVES,
        min_samples_leaf=max(rows // 25, 10),
        min_impurity_decrease=1 / rows,
        random_state=_TIEBREAKS.restarted(),
    )
    with config_context(skip_parameter_validation=True):
        tree.fit(inputs, targets, check_input=False)
    slopes = np.linalg.solve(inputs.T @ inputs + rows / 50 * np.eye(len(offered)), inputs.T @ targets)
    scores = tree.tree_.predict(held_out).ravel() + held_out @ slopes
    return scores, tree.tree_.compute_feature_importances(normalize=False)


class _Tiebreaks(threading.local):
    """Making a generator takes a fifth as long as fitting the tree, so each thread keeps one."""

    def __init__(self) -> None:
        self._random = np.random.RandomState()

    def restarted(self) -> np.random.RandomState:
        self._random.seed(0)
        return self._random


_TIEBREAKS = _Tiebreaks()


def _auc(scores: Array, is_current: Array) -> float:
    ranks = centred_ranks(scores[None])[0]
    return float(0.5 + ranks[is_current].mean() - ranks[~is_current].mean())
